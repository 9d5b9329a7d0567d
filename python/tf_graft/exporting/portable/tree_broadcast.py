"""Broadcasting from items to nodes, in stock ops."""

from typing import Any

import tensorflow as tf

from tf_graft.exporting.portable.basics import shape_of, widen
from tf_graft.exporting.portable.builder import forest_of
from tf_graft.exporting.portable.relatives import pull
from tf_graft.exporting.portable.stand_ins import stands_for
from tf_graft.ops.arguments import checked


@stands_for("graft_tree_pool_grad")
def spread(
    nodes: tf.Tensor, winners: tf.Tensor, grad: tf.Tensor, mode: str, **trees: Any
) -> tf.Tensor:
    """The gradient of a sum gives each node its item's row, and so serves as a broadcast."""
    if mode != "sum":
        raise ValueError(f"The gradient of tree_pool(mode={mode!r}) has no portable form")
    forest = forest_of(nodes, **trees)
    row = shape_of(nodes)[forest.node_shape.shape[0] :]
    shape = tf.concat([forest.batch_shape, row], 0)
    pooled = checked(grad, tf.equal(shape_of(grad), shape), "pooled must have shape", shape)
    pooled = tf.reshape(pooled, [tf.size(forest.rows.sizes, tf.int64), tf.reduce_prod(row)])
    rows = pull(widen(pooled), tf.where(forest.real, forest.rows.items, -1))
    return tf.reshape(tf.cast(rows, grad.dtype), shape_of(nodes))
