"""Helpers for what is written in stock ops around the raw ones. `trees` are a raw op's `TREES`."""

from typing import Any

import tensorflow as tf

from tf_graft.ops.dispatch import native
from tf_graft.ops.tree_input import node_axes


def wide_type(dtype: tf.DType) -> tf.DType:
    """The type to compute in: float32 for the 16-bit floats."""
    return tf.float64 if dtype == tf.float64 else tf.float32


def widened(tensor: tf.Tensor) -> tf.Tensor:
    return tf.cast(tensor, wide_type(tensor.dtype))


def node_shape(per_node: tf.Tensor, trees: dict[str, Any]) -> tf.Tensor:
    return tf.shape(per_node, tf.int64)[: node_axes(trees)]


def as_matrix(per_node: tf.Tensor, trees: dict[str, Any]) -> tf.Tensor:
    """`[rows, columns]`, with the padding's rows."""
    shape, axes = tf.shape(per_node, tf.int64), node_axes(trees)
    return tf.reshape(per_node, [tf.reduce_prod(shape[:axes]), tf.reduce_prod(shape[axes:])])


def spread(pooled: tf.Tensor, like: tf.Tensor, trees: dict[str, Any]) -> tf.Tensor:
    """Gives each real node its item's row, in the shape of `like`. This is a sum's gradient."""
    no_winners = tf.zeros([0], tf.int32)
    return native.graft_tree_pool_grad(like, no_winners, pooled, **trees, mode="sum")


def only_rows(per_node: tf.Tensor, kept: tf.Tensor, trees: dict[str, Any]) -> tf.Tensor:
    """Zeroes the rows of the nodes that are not `kept`, even where they hold NaN."""
    zero = tf.zeros((), per_node.dtype)
    matrix = tf.where(tf.reshape(kept, [-1, 1]), as_matrix(per_node, trees), zero)
    return reshape(matrix, tf.shape(per_node, tf.int64), per_node.shape)


def reshape(tensor: tf.Tensor, shape: Any, known: Any) -> tf.Tensor:
    """Keeps the sizes `known` while tracing. `tf.ensure_shape` would break forward mode."""
    tensor = tf.reshape(tensor, shape)
    tensor.set_shape(known)
    return tensor


def only_real_rows(per_node: tf.Tensor, trees: dict[str, Any]) -> tf.Tensor:
    if trees["forest"]:
        return per_node
    ones = tf.ones(node_shape(per_node, trees))
    counts, _ = native.graft_tree_pool(ones, **trees, mode="sum")
    return only_rows(per_node, spread(counts, ones, trees) > 0, trees)


def real_entries(rows: tf.Tensor, trees: dict[str, Any]) -> tf.Tensor:
    """A bool for each entry of a per-node tensor: false on padding."""
    return item_means(tf.ones_like(rows, tf.float32), trees) > 0


def without_padding(rows: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    """Zeroes the padding, even where it holds NaN."""
    return tf.where(real, rows, tf.zeros((), rows.dtype))


def item_means(rows: tf.Tensor, trees: dict[str, Any]) -> tf.Tensor:
    """Gives each real node the mean of its item's rows, and padding zeros."""
    means, winners = native.graft_tree_pool(rows, **trees, mode="mean")
    return native.graft_tree_pool_grad(rows, winners, means, **trees, mode="sum")
