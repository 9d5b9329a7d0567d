"""Aggregation over relatives in stock ops."""

from typing import Any

import tensorflow as tf

from tf_graft.exporting.portable.basics import shape_of, widen
from tf_graft.exporting.portable.builder import forest_of
from tf_graft.exporting.portable.relatives import Siblings, along_paths, pull, push
from tf_graft.exporting.portable.stand_ins import stands_for
from tf_graft.ops.tree_aggregate import TRANSPOSED_RELATION


def _sums(rows: tf.Tensor, links: tf.Tensor, over: str) -> tf.Tensor:
    """Padding has no links and none lead to it, so it gets zeros and is never read."""
    if over in ("ancestors", "descendants"):
        return along_paths(rows, links, over)
    return (pull if over in ("parent", "previous_sibling") else push)(rows, links)


@stands_for("graft_tree_aggregate")
def tree_aggregate(nodes: tf.Tensor, over: str, mode: str, **trees: Any) -> tf.Tensor:
    forest = forest_of(nodes, **trees)
    rows = widen(forest.flatten(nodes))
    links = Siblings.of(forest).previous() if over.endswith("sibling") else forest.parents

    def counts(relation: str) -> tf.Tensor:
        return tf.maximum(_sums(tf.ones_like(links, rows.dtype)[:, None], links, relation), 1)

    if mode == "share":
        rows /= counts(TRANSPOSED_RELATION[over])
    rows = _sums(rows, links, over)
    if mode == "mean":
        rows /= counts(over)
    return tf.reshape(tf.cast(rows, nodes.dtype), shape_of(nodes))
