"""What the stock forms share: sorting, shapes and arithmetic types."""

import tensorflow as tf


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
