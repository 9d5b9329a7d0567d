"""The activations that the tree ops apply themselves, in stock ops."""

from collections.abc import Callable

import tensorflow as tf

from tf_graft.ops.activation import FUSED, LEAK


def _leaky_relu(x: tf.Tensor) -> tf.Tensor:
    # tf.nn.leaky_relu is faster, but rounds its slope to float32.
    return tf.where(x > 0, x, LEAK * x) if x.dtype == tf.float64 else tf.nn.leaky_relu(x, LEAK)


ACTIVATIONS: dict[str, Callable[[tf.Tensor], tf.Tensor]] = FUSED | {"leaky_relu": _leaky_relu}
