"""The sequence merge layer."""

from typing import Any

import keras
import tensorflow as tf

from tf_graft.layers.base import GraftLayer, Shape, serializable
from tf_graft.layers.masks import mask_pair, mask_rule, output_mask, stretched
from tf_graft.merge_parameter import EVERY_STEP, MergeParameter, op_attributes
from tf_graft.ops.aligned_steps import align_steps
from tf_graft.ops.merge import merge
from tf_graft.ops.tree_input import leading_axes

serializable(MergeParameter)

_STEP_FIELDS = [f + j for f in ("copy_dim", "src_start_idx", "dst_start_idx") for j in "12"]


@serializable
class SequenceMerge(GraftLayer):
    """Copies a window of each of two sequences into one, as MyCaffe's `MergeLayer` does.

    Masks are spliced too: a missing one counts as all true, and unwritten steps are false.

    Args:
        params: A `MergeParameter`. Its `copy_count` is kept but unused: Keras owns the batch size.
        time_major: Take and give `[T, B, ...]` instead of `[B, T, ...]`.
        use_mask: Let source indices count each item's unmasked steps only, so that -1 is its last
            real step. Steps that an item lacks are zero, and masked. With `False`, indices count
            the padding too, which is what MyCaffe does.

    Call arguments:
        inputs: `[x1, x2]`: `[B, T1, ...]` and `[B, T2, ...]`, of one type.
        mask: One for each input, or `None`.

    Returns:
        `[B, T, ...]`, where T counts the steps of both windows. What is not written is zero.

    Raises:
        TypeError: If the two inputs differ in type.
        ValueError: If a window is out of range, or the features differ.

    Example:

    >>> layer = tf_graft.layers.SequenceMerge.from_prototxt(
    ...     "src_start_idx1: -1 copy_dim1: 1 dst_start_idx2: 1 copy_dim2: 4")
    >>> layer([keras.Input((None, 8)), keras.Input((4, 8))]).shape
    (None, 5, 8)
    """

    def __init__(
        self,
        params: MergeParameter,
        time_major: bool = False,
        use_mask: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        op_attributes(params, time_major)
        self.params = params
        self.time_major = bool(time_major)
        self.use_mask = bool(use_mask)

    @classmethod
    def from_prototxt(
        cls, text: str | bytes, layer: str | None = None, **kwargs: Any
    ) -> "SequenceMerge":
        """Makes a layer from a `merge_param` block.

        Args:
            text: Text or bytes: bare fields, the block, or a layer or net that holds one.
            layer: The name of the layer whose block to read, if there are several.
            **kwargs: More arguments for the layer.

        Raises:
            ValueError: With the line, if the text is malformed or has an unknown field.

        Example:

        >>> tf_graft.layers.SequenceMerge.from_prototxt("copy_dim1: 1 copy_dim2: 4").params
        MergeParameter(copy_dim1=1, copy_dim2=4)
        """
        return cls(MergeParameter.from_prototxt(text, layer), **kwargs)

    def call(self, inputs: Any, mask: Any = None) -> tf.Tensor:
        x1, x2 = self._pair(inputs, "[x1, x2]")
        if self.use_mask:
            x1, x2 = _aligned([x1, x2], mask, self.params, self.time_major)
        return merge(x1, x2, self.params.replace(copy_count=0), self.time_major)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        if _writes_every_step(self.params) and all(m is None for m in mask_pair(previous_mask)):
            return None
        lengths = [x.shape[1 - self.time_major] for x in inputs]
        counts = [_copied_steps(self.params, j, n) for j, n in zip("12", lengths, strict=True)]
        total = None if None in counts else sum(filter(None, counts))
        shape = (total, inputs[0].shape[1]) if self.time_major else (inputs[0].shape[0], total)
        steps = {name: getattr(self.params, name) for name in _STEP_FIELDS}
        settings = {"steps": steps, "time_major": self.time_major, "use_mask": self.use_mask}
        return output_mask("merge", shape, inputs, previous_mask, **settings)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return self.params.output_shape(*self._pair(input_shape, "[x1, x2]"), self.time_major)

    def compute_output_spec(self, inputs: Any, mask: Any = None) -> keras.KerasTensor:
        x1, x2 = self._pair(inputs, "[x1, x2]")
        if x1.dtype != x2.dtype:
            raise TypeError(f"x2 must be {x1.dtype} like x1, got {x2.dtype}")
        return keras.KerasTensor(self.compute_output_shape([x1.shape, x2.shape]), x1.dtype)

    def get_config(self) -> dict[str, Any]:
        flags = {"time_major": self.time_major, "use_mask": self.use_mask}
        return {**super().get_config(), "params": self.params.get_config(), **flags}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        params = MergeParameter.from_config(config["params"])
        # Version 0.1.0 saved no use_mask, and its indices counted the padding.
        return super().from_config({"use_mask": False, **config, "params": params})


def _copied_steps(params: MergeParameter, j: str, length: int | None) -> int | None:
    count, start = getattr(params, "copy_dim" + j), getattr(params, "src_start_idx" + j)
    if count != EVERY_STEP:
        return count
    if length is None:
        return None
    return -start if start < 0 else length - start


def _writes_every_step(params: MergeParameter) -> bool:
    """Whether one window follows the other, whatever the inputs' lengths."""
    windows = [(params.dst_start_idx1, params.copy_dim1), (params.dst_start_idx2, params.copy_dim2)]
    for (start, count), (next_start, next_count) in windows, windows[::-1]:
        known, next_known = count != EVERY_STEP, next_count != EVERY_STEP
        begins = start == 0 or (known and next_known and start == -count - next_count)
        if begins and (
            (known and next_start == count) or (next_known and next_start == -next_count)
        ):
            return True
    return False


def _step_mask(x: tf.Tensor, mask: Any) -> tf.Tensor:
    own = None if mask is None else leading_axes(tf.cast(mask, tf.bool), 2)
    return stretched(own, tf.shape(x)[:2])


def _aligned(inputs: Any, mask: Any, params: MergeParameter, time_major: bool) -> list[tf.Tensor]:
    """Puts the unmasked steps at the end that the source index counts from."""
    starts = params.src_start_idx1, params.src_start_idx2
    return [
        x if own is None else align_steps(x, _step_mask(x, own), start < 0, time_major)
        for x, own, start in zip(inputs, mask_pair(mask), starts, strict=True)
    ]


@mask_rule("merge")
def _merged(
    inputs: Any, mask: Any, steps: dict[str, int], time_major: bool, use_mask: bool = False
) -> tf.Tensor:
    params, masks = MergeParameter(**steps), list(map(_step_mask, inputs, mask_pair(mask)))
    if use_mask:
        masks = _aligned(masks, mask, params, time_major)
    return merge(masks[0], masks[1], params, time_major)
