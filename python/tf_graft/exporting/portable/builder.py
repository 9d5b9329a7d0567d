"""Validates trees in either format, and makes a forest of them, in stock ops."""

from typing import Any

import tensorflow as tf

from graft_trees.parents import PAD, ROOT
from tf_graft.exporting.portable.basics import rank_of, shape_of
from tf_graft.exporting.portable.forest import Axis, Forest, never_ends
from tf_graft.exporting.portable.graph_cache import cached
from tf_graft.exporting.portable.packed_forest import decode
from tf_graft.ops.arguments import checked

_ONE_EACH = "tree must have one parent for each node"
_SAME_BATCH = "tree and the nodes differ in batch size"


def forest_of(
    per_node: tf.Tensor, tree: tf.Tensor, forest: list[tf.Tensor], **unpacked: Any
) -> Forest:
    """Takes a tree op's arguments, packed or not."""
    if not forest:
        return build_forest(per_node, tree, **unpacked)
    return decode(forest[0], tree, shape_of(per_node)[0])


def build_forest(
    per_node: tf.Tensor,
    tree: tf.Tensor,
    row_splits: list[tf.Tensor],
    mask: list[tf.Tensor],
    tree_format: str,
) -> Forest:
    edges = tree_format == "edges"
    node_shape = shape_of(per_node)[: rank_of("tree", tree) - edges]
    if edges:
        return _build(node_shape, tree, row_splits, mask, edges)
    # Parents say how many nodes there are, so one forest serves every op on them.
    key = "parents", tree, row_splits, mask
    forest = cached(lambda: _build(shape_of(tree), tree, row_splits, mask, edges), *key)
    return forest.requiring(tf.equal(node_shape, forest.node_shape), _ONE_EACH)


def _build(
    node_shape: tf.Tensor,
    tree: tf.Tensor,
    row_splits: list[tf.Tensor],
    mask: list[tf.Tensor],
    edges: bool,
) -> Forest:
    node_splits, tree_splits = row_splits or (None, None)
    rows = entries = Axis.of(node_shape, node_splits)
    tree = tf.cast(tree, tf.int64)
    if edges or row_splits:
        entries = Axis.of(shape_of(tree)[: node_shape.shape[0]], tree_splits)
        agree = tf.equal(tf.size(rows.sizes), tf.size(entries.sizes))
        starts, sizes, items, indices = entries
        sizes, items = (checked(each, agree, _SAME_BATCH) for each in (sizes, items))
        entries = Axis(starts, sizes, items, indices)
    if row_splits and not edges:
        tree = checked(tree, tf.equal(rows.sizes, entries.sizes), _ONE_EACH)
    visible = tf.ones_like(rows.items, tf.bool)
    if mask:
        same = tf.equal(shape_of(mask[0]), node_shape)
        visible = tf.reshape(checked(mask[0], same, "mask must have shape", node_shape), [-1])
    if edges:
        real, parents, *keys = _from_edges(tree, rows, entries, visible)
    else:
        (real, parents), keys = _from_parents(tree, rows, visible), []

    node = "node index" if edges else "node"
    orphaned = (parents >= 0) & ~tf.gather(real, tf.maximum(parents, 0))
    parents = rows.reject(parents, orphaned, node, "has a parent which is padding")
    parents = rows.reject(parents, never_ends(parents), node, "hangs from a cycle or a self-loop")
    # Always true, but an op which reads nothing else now waits for the checks.
    real &= parents >= -1
    batch_shape = shape_of(rows.sizes) if row_splits else node_shape[:-1]
    return Forest(rows, node_shape, batch_shape, real, parents, rows.indices, tuple(keys))


def _from_parents(tree: tf.Tensor, rows: Axis, visible: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    local = tf.reshape(tree, [-1])
    real = visible & tf.not_equal(local, PAD)
    stray = real & ((local < ROOT) | (local >= tf.gather(rows.sizes, rows.items)))
    local = rows.reject(local, stray, "node", "has a parent which is out of range")
    return real, tf.where(real & (local >= 0), local + tf.gather(rows.starts, rows.items), -1)


def _from_edges(
    tree: tf.Tensor, rows: Axis, entries: Axis, visible: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    tree = checked(tree, tf.equal(tf.shape(tree)[-1], 2), "tree must hold pairs")
    parent, child = tf.unstack(tf.reshape(tree, [-1, 2]), axis=1)
    start, size = tf.gather(rows.starts, entries.items), tf.gather(rows.sizes, entries.items)
    known = (child >= 1) & (child <= size)
    shown = tf.gather(tf.concat([[True], visible], 0), tf.where(known, start + child, 0))
    used = shown & (tf.not_equal(parent, 0) | tf.not_equal(child, 0))
    stray = used & ~(known & (parent >= 1) & (parent <= size))
    used = entries.reject(used, stray, "edge row", "is out of range; node ids start at 1")

    def by_child(values: tf.Tensor) -> tf.Tensor:
        targets = tf.where(used, start + child - 1, -1)
        return tf.math.unsorted_segment_sum(values, targets, tf.size(visible, tf.int64))

    twice = by_child(tf.ones_like(child)) > 1
    parents = rows.reject(by_child(start + parent) - 1, twice, "node index", "has two parents")
    largest = tf.math.unsorted_segment_max(
        tf.maximum(parent, child), entries.items, tf.size(rows.sizes, tf.int64)
    )
    real = visible & (rows.indices < tf.gather(tf.maximum(largest, 1), rows.items))
    return real, parents, by_child(entries.indices)
