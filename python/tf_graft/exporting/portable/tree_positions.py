"""The nodes' positions in stock ops."""

from typing import Any

import tensorflow as tf

from tf_graft.exporting.portable.builder import forest_of
from tf_graft.exporting.portable.relatives import along_paths, onwards
from tf_graft.exporting.portable.stand_ins import stands_for


@stands_for("graft_tree_positions")
def tree_positions(nodes: tf.Tensor, kind: str, **trees: Any) -> tf.Tensor:
    forest = forest_of(nodes, **trees)
    parents = forest.parents
    if kind == "index":
        positions = forest.padded_indices
    elif kind == "rank":
        positions = forest.among_siblings()[0] * tf.cast(parents >= 0, tf.int64)
    else:
        positions = along_paths(tf.ones_like(parents)[:, None], parents, "ancestors")[:, 0]
        if kind == "height":
            positions = _deepest_below(positions, parents) - positions
    positions = tf.cast(positions, tf.int32) * tf.cast(forest.real, tf.int32)
    return tf.reshape(positions, forest.node_shape)


def _deepest_below(depths: tf.Tensor, parents: tf.Tensor) -> tf.Tensor:
    """The largest depth in each node's subtree. Each round doubles the distance covered."""

    def climb(deepest: tf.Tensor, links: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # The first segment takes the nodes that link to nothing.
        below = tf.math.unsorted_segment_max(deepest, links + 1, tf.size(links, tf.int64) + 1)
        return tf.maximum(deepest, below[1:]), onwards(links, links)

    shapes = (tf.TensorShape([None]),) * 2
    return tf.while_loop(
        lambda _, links: tf.reduce_any(links >= 0), climb, (depths, parents), shapes
    )[0]
