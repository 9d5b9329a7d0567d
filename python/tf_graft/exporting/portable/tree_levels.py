"""The level order in stock ops."""

from typing import Any

import tensorflow as tf

from tf_graft.exporting.portable.basics import ascending
from tf_graft.exporting.portable.builder import forest_of
from tf_graft.exporting.portable.forest import Forest
from tf_graft.exporting.portable.relatives import Siblings, along_paths, pull, push
from tf_graft.exporting.portable.stand_ins import stands_for
from tf_graft.ops.levels import LevelOrder
from tf_graft.ops.node_rows import wide_type


def level_order(forest: Forest, dtype: tf.DType) -> LevelOrder:
    """`dtype` is that of the positions."""
    parents, siblings = forest.parents, Siblings.of(forest)
    ones, count = tf.ones_like(parents), tf.size(parents, tf.int64)
    # In preorder, a node follows its parent and the subtrees of its earlier siblings.
    sizes = 1 + along_paths(ones[:, None], parents, "descendants")[:, 0]
    offsets = 1 + siblings.sums_before(sizes)
    above = along_paths(tf.stack([ones, offsets], 1), parents, "ancestors")
    depths, preorder = above[:, 0], above[:, 1] + offsets - 1
    rows = ascending(tf.where(forest.real, depths, count), preorder)

    places = push(tf.range(count), rows)
    of_parents = pull(tf.stack([places + 1, push(ones, parents)], 1), parents)
    parent_places, family = of_parents[:, 0] - 1, of_parents[:, 1]
    ranks, last = tf.cast(siblings.sums_before(ones), dtype), tf.cast(family - 1, dtype)
    lone = tf.cast(parents >= 0, dtype) / 2
    positions = tf.where(last > 0, ranks / tf.maximum(last, 1), lone)
    by_row = parent_places, tf.cast(tf.where(forest.real, depths, -1), tf.int32), positions
    return LevelOrder(rows, *(tf.gather(each, rows) for each in by_row))


@stands_for("graft_tree_levels")
def tree_levels(nodes: tf.Tensor, **trees: Any) -> LevelOrder:
    return level_order(forest_of(nodes, **trees), wide_type(nodes.dtype))
