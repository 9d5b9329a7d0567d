"""What the stock forms share: run-time checks, shapes and arithmetic types."""

from typing import Any

import tensorflow as tf


def checked(value: Any, condition: tf.Tensor, *message: Any) -> tf.Tensor:
    """Returns `value`, once `condition` has been found to hold everywhere."""
    # tf.Assert would wrap each check in a conditional, with two functions of its own.
    check = tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=message, summarize=8)
    with tf.control_dependencies([check]):
        return tf.identity(value)


def ascending(keys: tf.Tensor) -> tf.Tensor:
    """The indices that sort a vector of integers."""
    return tf.cast(tf.math.top_k(-keys, tf.size(keys)).indices, tf.int64)


def shape_of(tensor: tf.Tensor) -> tf.Tensor:
    return tf.shape(tensor, tf.int64)


def rank_of(name: str, tensor: tf.Tensor) -> int:
    if tensor.shape.rank is None:
        raise ValueError(f"A portable export must know the rank of {name}")
    return tensor.shape.rank


def widen(tensor: tf.Tensor) -> tf.Tensor:
    """The 16-bit floats compute in float32."""
    return tf.cast(tensor, tf.float32) if tensor.dtype in (tf.float16, tf.bfloat16) else tensor
