"""The arguments that every tree op shares: the tree, ragged row splits, a mask or a forest."""

from typing import Any

import tensorflow as tf

from graft_trees.checks import check_choice, check_integer
from graft_trees.parents import PAD
from tf_graft.ops.arguments import TensorLike, index_tensor
from tf_graft.ops.forest import forest_tensors, is_forest, unless_masked
from tf_graft.private_api import with_ndim

MAX_DEPTH = 1024

# The raw ops' arguments that describe the trees, and a convolution's window.
TREES = ("tree", "row_splits", "mask", "forest", "tree_format")
WINDOW = ("max_depth", "weighting")


def check_tree_format(tree_format: str) -> str:
    return check_choice("tree_format", tree_format, ("parents", "edges"))


def check_window(max_depth: int, weighting: str) -> dict[str, Any]:
    return {
        "max_depth": check_integer("max_depth", max_depth, 1, MAX_DEPTH),
        "weighting": check_choice("weighting", weighting, ("paddle", "tbcnn")),
    }


def is_ragged(value: TensorLike) -> bool:
    return isinstance(value, tf.RaggedTensor)


def flat_rows(name: str, value: TensorLike) -> TensorLike:
    """Returns the rows of a ragged batch one after another. Anything else stays as it is."""
    if not is_ragged(value):
        return value
    if not is_ragged(value.values):
        return value.values
    # tf.ragged.constant makes every axis ragged, also those that do not vary.
    rows = value.values.to_tensor()
    message = f"{name} may be ragged only in its second axis, but its rows differ in length"
    sizes = tf.size(rows, tf.int64), tf.size(value.flat_values, tf.int64)
    with tf.control_dependencies([tf.debugging.assert_equal(*sizes, message)]):
        return tf.identity(rows)


def like_nodes(nodes: TensorLike, rows: tf.Tensor) -> tf.Tensor | tf.RaggedTensor:
    """Undoes `flat_rows`."""
    if not is_ragged(nodes):
        return rows
    return with_ndim(tf.RaggedTensor.from_row_splits(rows, nodes.row_splits, validate=False))


def tree_arguments(
    nodes: TensorLike, tree: TensorLike, tree_format: str, mask: TensorLike | None
) -> dict[str, Any]:
    """Returns the raw op's keyword arguments for the trees of `nodes`."""
    if not is_forest(tree):
        return unpacked_tree_arguments(nodes, tree, tree_format, mask) | {"forest": []}
    if is_ragged(nodes):
        raise TypeError("A forest goes with the rows that pack gave, but the nodes are ragged")
    forest = forest_tensors(tree)
    if mask is not None:
        forest = unless_masked(forest, flat_rows("mask", mask))
    return {
        "tree": forest["layout"],
        "row_splits": [],
        "mask": [],
        "forest": [forest["forest"]],
        "tree_format": check_tree_format(tree_format),
    }


def unpacked_tree_arguments(
    nodes: TensorLike, tree: TensorLike, tree_format: str, mask: TensorLike | None
) -> dict[str, Any]:
    """As `tree_arguments`, for parents or edges."""
    check_tree_format(tree_format)
    if is_ragged(nodes) != is_ragged(tree):
        raise TypeError(
            "The nodes and tree must be both ragged or both dense, but only "
            f"{'tree is' if is_ragged(tree) else 'the nodes are'} ragged"
        )
    if mask is not None and is_ragged(mask) != is_ragged(tree):
        raise TypeError("mask must be ragged if the nodes are, and dense if they are dense")
    entries = index_tensor("tree", flat_rows("tree", tree))
    if is_ragged(tree) and is_ragged(tree.values) and tree_format == "edges":
        # With no edge at all, nothing showed that a row has two entries.
        width = tf.where(tf.shape(entries)[0] == 0, 2, tf.shape(entries)[-1])
        entries = tf.reshape(entries, [tf.shape(entries)[0], width])
    splits = [nodes.row_splits, tree.row_splits] if is_ragged(tree) else []
    return {
        "tree": entries,
        "row_splits": [tf.cast(each, tf.int64) for each in splits],
        "mask": [] if mask is None else [tf.cast(flat_rows("mask", mask), tf.bool)],
        "tree_format": tree_format,
    }


def real_nodes(
    nodes: tf.Tensor | tf.RaggedTensor,
    tree: tf.Tensor | tf.RaggedTensor,
    tree_format: str,
    mask: tf.Tensor | tf.RaggedTensor | None = None,
) -> tf.Tensor | tf.RaggedTensor:
    """Returns a bool for each row of `nodes`: false for padding."""
    entries = unpacked_tree_arguments(nodes, tree, tree_format, None)["tree"]
    if tree_format == "parents":
        real = tf.not_equal(entries, PAD)
    elif is_ragged(tree):
        largest = tf.reduce_max(like_nodes(tree, tf.reduce_max(entries, -1)), 1)
        items = nodes.value_rowids()
        indices = tf.range(tf.size(items, items.dtype)) - tf.gather(nodes.row_splits, items)
        real = indices < tf.gather(tf.cast(tf.maximum(largest, 1), items.dtype), items)
    else:
        largest = tf.maximum(tf.reduce_max(entries, [-2, -1]), 1)
        real = tf.sequence_mask(largest, tf.shape(nodes)[tf.rank(largest)])
    if mask is not None:
        real &= tf.cast(flat_rows("mask", mask), tf.bool)
    return like_nodes(nodes, real)
