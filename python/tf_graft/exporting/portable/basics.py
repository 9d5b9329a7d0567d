"""What the stock forms share: sorting, shapes and arithmetic types."""

import numpy as np
import tensorflow as tf

_LARGEST_KEY = np.int64(2**30)


def ascending(*keys: tf.Tensor) -> tf.Tensor:
    """The indices that sort vectors of natural numbers: by the first, the second, then the index.

    Some runtimes break ties at random, and compute int64 in 32 bits. So this is a radix sort, whose
    digits are as large as leaves room to join each with its place. Most batches take one pass.
    """
    ones = keys[0] * 0 + 1
    places, count = tf.cumsum(ones, exclusive=True), tf.reduce_sum(ones) + 1
    base = tf.truncatediv(_LARGEST_KEY, count)

    def by_last_digit(key: tf.Tensor, order: tf.Tensor | None) -> tuple[tf.Tensor, tf.Tensor]:
        rest = tf.truncatediv(key, base)
        negative_digits = rest * base - key
        if order is not None:
            negative_digits = tf.gather(negative_digits, order)
        moves = tf.math.top_k(negative_digits * count - places, tf.size(key), index_type=tf.int64)
        return rest, moves.indices if order is None else tf.gather(order, moves.indices)

    order, vectors = None, (tf.TensorShape([None]),) * 2
    for key in reversed(keys):
        start = by_last_digit(key, order)
        _, order = tf.while_loop(
            lambda rest, _: tf.reduce_any(rest > 0), by_last_digit, start, vectors
        )
    return order


def shape_of(tensor: tf.Tensor) -> tf.Tensor:
    return tf.shape(tensor, tf.int64)


def rank_of(name: str, tensor: tf.Tensor) -> int:
    if tensor.shape.rank is None:
        raise ValueError(f"A portable export must know the rank of {name}")
    return tensor.shape.rank


def widen(tensor: tf.Tensor) -> tf.Tensor:
    """The 16-bit floats compute in float32."""
    return tf.cast(tensor, tf.float32) if tensor.dtype in (tf.float16, tf.bfloat16) else tensor
