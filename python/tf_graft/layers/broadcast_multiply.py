"""The broadcast product layer."""

from typing import Any

import keras
import tensorflow as tf

from tf_graft.layers.base import GraftLayer, Shape, serializable
from tf_graft.layers.masks import mask_pair, mask_rule, output_mask, stretched
from tf_graft.ops.multiply import check_factor_types, multiply
from tf_graft.ops.tree_input import leading_axes


@serializable
class BroadcastMultiply(GraftLayer):
    """Multiplies two tensors with NumPy's broadcasting, which lines shapes up from the right.

    Call arguments:
        inputs: `[x, y]`, of one numeric type. If `x` is a float, `y` may be any float, integer or
            bool.

    Returns:
        The product, with the broadcast shape. Its mask is the AND of the inputs' masks.

    Raises:
        ValueError: If the shapes do not broadcast.

    Example:

    >>> x, gate = keras.Input((None, 8)), keras.Input((None, 1))
    >>> tf_graft.layers.BroadcastMultiply()([x, gate]).shape
    (None, None, 8)
    """

    def call(self, inputs: Any) -> tf.Tensor:
        return multiply(*self._pair(inputs, "[x, y]"))

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        if all(mask is None for mask in mask_pair(previous_mask)):
            return None
        shape = self.compute_output_shape([each.shape for each in inputs])
        return output_mask("multiply", shape[:-1], inputs, previous_mask)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        x, y = map(tf.TensorShape, self._pair(input_shape, "[x, y]"))
        try:
            return tuple(tf.broadcast_static_shape(x, y))
        except ValueError:
            raise ValueError(f"x {x} and y {y} do not broadcast") from None

    def compute_output_spec(self, inputs: Any) -> keras.KerasTensor:
        x, y = self._pair(inputs, "[x, y]")
        check_factor_types(tf.as_dtype(x.dtype), tf.as_dtype(y.dtype))
        return keras.KerasTensor(self.compute_output_shape([x.shape, y.shape]), x.dtype)


@mask_rule("multiply")
def _multiplied(inputs: Any, mask: Any) -> tf.Tensor:
    shape = tf.broadcast_dynamic_shape(tf.shape(inputs[0]), tf.shape(inputs[1]))[:-1]
    result = tf.ones(shape, tf.bool)
    for factor, own in zip(inputs, mask_pair(mask), strict=True):
        if own is not None:
            result &= stretched(leading_axes(own, factor.shape.rank - 1), tf.shape(factor)[:-1])
    return result
