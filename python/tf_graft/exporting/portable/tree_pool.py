"""Tree pooling in stock ops."""

from typing import Any

import tensorflow as tf

from tf_graft.exporting.portable.basics import shape_of, widen
from tf_graft.exporting.portable.builder import forest_of
from tf_graft.exporting.portable.forest import Forest
from tf_graft.exporting.portable.stand_ins import stands_for


def maxima(forest: Forest, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    items, batch = tf.where(forest.real, forest.rows.items, -1), tf.size(forest.rows.sizes)
    count, width = tf.unstack(shape_of(rows), 2)
    largest = tf.gather(tf.math.unsorted_segment_max(rows, items, batch), forest.rows.items)
    # NaN beats the largest number, which beats the rest, and among equals the first row wins.
    # The rest count because segment_max starts from the lowest finite number, above -inf.
    grades = tf.cast(tf.equal(rows, largest), tf.int64) + 2 * tf.cast(
        tf.math.is_nan(rows), tf.int64
    )
    span = count + 1
    merits = grades * span + (count - tf.range(count))[:, None]
    best = tf.maximum(tf.math.unsorted_segment_max(merits, items, batch), 0)
    # An item with no node gets the extra last row.
    winners = count - best % span
    values = tf.reshape(tf.pad(rows, [[0, 1], [0, 0]]), [-1])
    indices = tf.pad(forest.padded_indices, [[0, 1]], constant_values=-1)
    pooled = tf.gather(values, winners * width + tf.range(width))
    return pooled, tf.cast(tf.gather(indices, winners), tf.int32)


@stands_for("graft_tree_pool")
def tree_pool(nodes: tf.Tensor, mode: str, **trees: Any) -> tuple[tf.Tensor, tf.Tensor]:
    forest = forest_of(nodes, **trees)
    rows = widen(forest.flatten(nodes))
    shape = tf.concat([forest.batch_shape, shape_of(nodes)[forest.node_shape.shape[0] :]], 0)
    if mode == "max":
        pooled, winners = maxima(forest, rows)
        return tf.reshape(tf.cast(pooled, nodes.dtype), shape), tf.reshape(winners, shape)
    if mode == "root":
        forest = forest._replace(real=forest.real & (forest.parents < 0))
    pooled = forest.item_sums(rows)
    if mode == "mean":
        pooled /= tf.cast(tf.maximum(forest.item_counts(), 1), rows.dtype)[:, None]
    return tf.reshape(tf.cast(pooled, nodes.dtype), shape), tf.zeros([0], tf.int32)
