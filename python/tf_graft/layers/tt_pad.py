"""The layers that pad an axis to a block size, and take the padding off."""

from typing import Any

import keras
import tensorflow as tf

from graft_trees.checks import check_integer
from tf_graft.layers.base import GraftLayer, Shape, serializable
from tf_graft.layers.masks import mask_pair, mask_rule, output_mask, stretched
from tf_graft.ops.arguments import check_index_dtype
from tf_graft.ops.tt_pad import tt_pad, tt_unpad


def _axis_in(shape: Shape, axis: int) -> int:
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"axis is {axis}, which is out of range for shape {tuple(shape)}")
    return axis % len(shape)


def _resized(shape: Shape, axis: int, size: int | None) -> Shape:
    axis = _axis_in(shape, axis)
    return (*shape[:axis], size, *shape[axis + 1 :])


@serializable
class TTPad(GraftLayer):
    """Appends zeros along an axis up to the next multiple of `scale`.

    The added steps are masked out, with a new mask if none came in. Padding the last axis, that of
    the features, leaves the mask alone.

    Args:
        scale: The block size, at least 1.
        axis: By default a sample's first axis. Axis 0 changes the batch size, so a `TTUnpad` must
            follow before the model ends.
        return_length: Also return the axis's old size, as int64 `[1]`, for `TTUnpad`.

    Call arguments:
        inputs: A tensor of any numeric type or bool.

    Returns:
        The padded tensor; with `return_length`, `(padded, length)`.

    Raises:
        ValueError: If `scale` is below 1, or `axis` is out of range.

    Example:

    >>> tf_graft.layers.TTPad(8)(keras.Input((5, 3))).shape
    (None, 8, 3)
    """

    _settings = ("scale", "axis", "return_length")

    def __init__(
        self, scale: int, axis: int = 1, return_length: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.axis = check_integer("axis", axis)
        self.scale = check_integer("scale", scale, 1)
        self.return_length = return_length

    def call(self, inputs: tf.Tensor) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
        padded, length = tt_pad(inputs, self.scale, self.axis)
        return (padded, length) if self.return_length else padded

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        shape, mask = self._padded_shape(inputs.shape), previous_mask
        # The last axis holds features, unless these are ids of shape [B, T].
        are_ids = len(shape) == 2 and tf.as_dtype(inputs.dtype).is_integer
        axis, rank = _axis_in(shape, self.axis), len(shape) - (not are_ids)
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

    def _padded_shape(self, shape: Shape) -> Shape:
        size = shape[_axis_in(shape, self.axis)]
        return _resized(shape, self.axis, None if size is None else size + -size % self.scale)


@serializable
class TTUnpad(GraftLayer):
    """Keeps the first `length` entries along an axis, of the tensor and of its mask.

    Args:
        axis: By default a sample's first axis.

    Call arguments:
        inputs: `[padded, length]`, as `TTPad(return_length=True)` gives them.

    Returns:
        `padded`, with `length` entries along that axis.

    Raises:
        ValueError: If `axis` is out of range.
        tf.errors.InvalidArgumentError: If `length` is out of range.

    Example:

    >>> padded, length = tf_graft.layers.TTPad(8, return_length=True)(tf.ones([2, 5, 3]))
    >>> tf_graft.layers.TTUnpad()([padded, length]).shape
    TensorShape([2, 5, 3])
    """

    _settings = ("axis",)

    def __init__(self, axis: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = check_integer("axis", axis)

    def call(self, inputs: Any) -> tf.Tensor:
        return tt_unpad(*self._pair(inputs, "[padded, length]"), self.axis)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        mask, axis = mask_pair(previous_mask)[0], _axis_in(inputs[0].shape, self.axis)
        if mask is None or axis >= len(mask.shape):
            return mask
        shape = _resized(inputs[0].shape, self.axis, None)[: len(mask.shape)]
        return output_mask("tt_unpad", shape, inputs, mask, axis=axis)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return _resized(self._pair(input_shape, "[padded, length]")[0], self.axis, None)

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        padded, length = self._pair(inputs, "[padded, length]")
        check_index_dtype("length", length.dtype)
        return keras.KerasTensor(_resized(padded.shape, self.axis, None), padded.dtype)


@mask_rule("tt_pad")
def _padded(x: tf.Tensor, mask: Any, scale: int, axis: int, rank: int) -> tf.Tensor:
    return tt_pad(stretched(mask, tf.shape(x)[:rank]), scale, axis)[0]


@mask_rule("tt_unpad")
def _unpadded(inputs: Any, mask: Any, axis: int) -> tf.Tensor:
    return tt_unpad(mask_pair(mask)[0], inputs[1], axis)
