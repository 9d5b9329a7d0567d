"""The broadcast product in stock ops."""

import tensorflow as tf

from tf_graft.exporting.portable.basics import rank_of, shape_of, widen
from tf_graft.exporting.portable.stand_ins import stands_for
from tf_graft.ops.arguments import checked

_MAX_STOCK_BROADCAST_RANK = 5


def _product(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    dtype = tf.float64 if y.dtype == tf.float64 else widen(x).dtype
    x, y = tf.cast(x, dtype), tf.cast(y, dtype)
    rank = max(rank_of("x", x), rank_of("y", y))
    if rank <= _MAX_STOCK_BROADCAST_RANK:
        return x * y
    shape = tf.broadcast_dynamic_shape(shape_of(x), shape_of(y))
    x, y = (factor[(None,) * (rank - factor.shape.rank)] for factor in (x, y))
    x, y = (tf.tile(each, tf.where(tf.equal(shape_of(each), 1), shape, 1)) for each in (x, y))
    return x * y


@stands_for("graft_multiply")
def multiply(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.cast(_product(x, y), x.dtype)


@stands_for("graft_multiply_backprop")
def multiply_backprop(x: tf.Tensor, y: tf.Tensor, grad: tf.Tensor) -> list[tf.Tensor]:
    shape = tf.broadcast_dynamic_shape(shape_of(x), shape_of(y))
    grad = checked(grad, tf.equal(shape_of(grad), shape), "grad must have shape", shape)
    grad = tf.cast(grad, tf.float64) if y.dtype == tf.float64 else grad
    summed = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(x), s1=tf.shape(y))
    sums = map(tf.reduce_sum, (_product(grad, tf.math.conj(other)) for other in (y, x)), summed)
    return [
        tf.cast(tf.reshape(total, shape_of(own)), own.dtype)
        for total, own in zip(sums, (x, y), strict=True)
    ]
