"""Padding to a block size in stock ops."""

import tensorflow as tf

from tf_graft.exporting.portable.basics import rank_of, shape_of
from tf_graft.exporting.portable.stand_ins import stands_for
from tf_graft.ops.arguments import checked


@stands_for("graft_tt_pad")
def tt_pad(x: tf.Tensor, scale: int, axis: int) -> tuple[tf.Tensor, tf.Tensor]:
    sizes = tf.unstack(shape_of(x), rank_of("x", x))
    length = sizes[axis]
    sizes[axis] = -length % scale
    return tf.concat([x, tf.zeros(sizes, x.dtype)], axis), length[None]


@stands_for("graft_tt_unpad")
def tt_unpad(padded: tf.Tensor, length: tf.Tensor, axis: int) -> tf.Tensor:
    length, size = tf.cast(tf.reshape(length, []), tf.int64), shape_of(padded)[axis]
    length = checked(length, (length >= 0) & (length <= size), "length is", length, "of", size)
    return tf.split(padded, tf.stack([length, size - length]), axis, num=2)[0]
