"""The layers that pad an axis to a block size, and take the padding off."""

from typing import Any

import keras
import tensorflow as tf

from graft_trees.checks import check_integer
from tf_graft.layers.base import GraftLayer, Shape, serializable
from tf_graft.layers.masks import (
    mask_pair,
    mask_rule,
    output_mask,
    stretched,
)
from tf_graft.ops.arguments import check_index_dtype
from tf_graft.ops.tt_pad import tt_pad, tt_unpad


class _AxisLayer(GraftLayer):
    def __init__(self, axis: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = check_integer("axis", axis)

    def build(self, input_shape: Any) -> None:
        self.compute_output_shape(input_shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "axis": self.axis}

    def _axis_in(self, shape: Shape) -> int:
        if not -len(shape) <= self.axis < len(shape):
            raise ValueError(f"axis is {self.axis}, which is out of range for shape {tuple(shape)}")
        return self.axis % len(shape)

    def _resized(self, shape: Shape, size: int | None) -> Shape:
        axis = self._axis_in(shape)
        return (*shape[:axis], size, *shape[axis + 1 :])


@serializable
class TTPad(_AxisLayer):
    """Appends zeros along an axis up to the next multiple of `scale`.

    The added steps are masked out, with a new mask if none came in. Padding the last axis, that of
    the features, leaves the mask alone.

    Args:
        scale: The block size, at least 1.
        axis: By default a sample's first axis. Axis 0 changes the batch size, so a `TTUnpad` must
            follow before the model ends.
        return_length: Also return the axis's old size, as int64 `[1]`, for `TTUnpad`.

    Example:

    >>> tf_graft.layers.TTPad(8)(keras.Input((5, 3))).shape
    (None, 8, 3)
    """

    def __init__(
        self, scale: int, axis: int = 1, return_length: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(axis, **kwargs)
        self.scale = check_integer("scale", scale, 1)
        self.return_length = return_length

    def call(self, inputs: tf.Tensor) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
        padded, length = tt_pad(inputs, self.scale, self.axis)
        return (padded, length) if self.return_length else padded

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        shape, mask = self._padded_shape(inputs.shape), previous_mask
        # The last axis holds features, unless these are ids of shape [B, T].
        are_ids = len(shape) == 2 and tf.as_dtype(inputs.dtype).is_integer
        axis, rank = self._axis_in(shape), len(shape) - (not are_ids)
        if mask is not None and axis < len(mask.shape):
            rank = len(mask.shape)
        if axis < rank:
            settings = {"scale": self.scale, "axis": axis, "rank": rank}
            mask = output_mask("tt_pad", shape[:rank], inputs, mask, **settings)
        return (mask, None) if self.return_length else mask

    def compute_output_shape(self, input_shape: Shape) -> Shape | tuple[Shape, Shape]:
        shape = self._padded_shape(input_shape)
        return (shape, (1,)) if self.return_length else shape

    def compute_output_spec(self, inputs: Any) -> Any:
        padded = keras.KerasTensor(self._padded_shape(inputs.shape), inputs.dtype)
        return (padded, keras.KerasTensor((1,), "int64")) if self.return_length else padded

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale": self.scale, "return_length": self.return_length}

    def _padded_shape(self, shape: Shape) -> Shape:
        size = shape[self._axis_in(shape)]
        return self._resized(shape, None if size is None else size + -size % self.scale)


@serializable
class TTUnpad(_AxisLayer):
    """Keeps the first `length` entries along an axis, of the tensor and of its mask.

    Args:
        axis: By default a sample's first axis.

    Call arguments:
        inputs: `[padded, length]`, as `TTPad(return_length=True)` gives them.

    Example:

    >>> padded, length = tf_graft.layers.TTPad(8, return_length=True)(tf.ones([2, 5, 3]))
    >>> tf_graft.layers.TTUnpad()([padded, length]).shape
    TensorShape([2, 5, 3])
    """

    def __init__(self, axis: int = 1, **kwargs: Any) -> None:
        super().__init__(axis, **kwargs)

    def call(self, inputs: Any) -> tf.Tensor:
        return tt_unpad(*self._pair(inputs, "[padded, length]"), self.axis)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        mask, axis = mask_pair(previous_mask)[0], self._axis_in(inputs[0].shape)
        if mask is None or axis >= len(mask.shape):
            return mask
        shape = self._resized(inputs[0].shape, None)[: len(mask.shape)]
        return output_mask("tt_unpad", shape, inputs, mask, axis=axis)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return self._resized(self._pair(input_shape, "[padded, length]")[0], None)

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        padded, length = self._pair(inputs, "[padded, length]")
        check_index_dtype("length", length.dtype)
        return keras.KerasTensor(self._resized(padded.shape, None), padded.dtype)


@mask_rule("tt_pad")
def _padded(x: tf.Tensor, mask: Any, scale: int, axis: int, rank: int) -> tf.Tensor:
    return tt_pad(stretched(mask, tf.shape(x)[:rank]), scale, axis)[0]


@mask_rule("tt_unpad")
def _unpadded(inputs: Any, mask: Any, axis: int) -> tf.Tensor:
    return tt_unpad(mask_pair(mask)[0], inputs[1], axis)
