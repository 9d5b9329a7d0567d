"""Normalisation over a node or a tree, in stock ops."""

from typing import Any

import tensorflow as tf

from tf_graft.exporting.portable.activation import ACTIVATIONS
from tf_graft.exporting.portable.basics import shape_of, widen
from tf_graft.exporting.portable.builder import forest_of
from tf_graft.exporting.portable.forest import Forest
from tf_graft.exporting.portable.stand_ins import stands_for
from tf_graft.ops.arguments import checked


def _means(forest: Forest, rows: tf.Tensor, scope: str) -> tf.Tensor:
    """`[rows, 1]`: the mean over each row's scope."""
    means = tf.reduce_sum(rows, 1, True) / tf.cast(tf.maximum(tf.shape(rows)[1], 1), rows.dtype)
    if scope == "node":
        return means
    counts = tf.cast(tf.maximum(forest.item_counts(), 1), rows.dtype)
    return tf.gather(forest.item_sums(means) / counts[:, None], forest.rows.items)


def _standardize(forest: Forest, rows: tf.Tensor, epsilon: tf.Tensor, scope: str) -> tf.Tensor:
    rows = forest.without_padding(rows)
    # The second round removes what rounding left of a large mean.
    for _ in range(2):
        rows = forest.without_padding(rows - _means(forest, rows, scope))
    # In units of a typical deviation, the squares neither overflow nor vanish.
    root = tf.cast(tf.sqrt(epsilon), rows.dtype)
    unit = tf.stop_gradient(_means(forest, tf.abs(rows), scope) + root)
    unit = tf.where(unit > 0, unit, 1)
    rows /= unit
    variances = _means(forest, rows * rows, scope) + tf.square(root / unit)
    # With an epsilon of zero, the padding would put NaN into the gradients.
    return rows / tf.sqrt(tf.where(forest.real[:, None], variances, 1))


@stands_for("graft_tree_normalize")
def tree_normalize(
    nodes: tf.Tensor,
    gamma: list[tf.Tensor],
    beta: list[tf.Tensor],
    epsilon: tf.Tensor,
    scope: str = "node",
    activation: str = "linear",
    **trees: Any,
) -> tf.Tensor:
    def per_channel(name: str, weights: tf.Tensor) -> tf.Tensor:
        row = shape_of(nodes)[-1:]
        return widen(checked(weights, tf.equal(shape_of(weights), row), name, "must be", row))

    forest, epsilon = forest_of(nodes, **trees), tf.convert_to_tensor(epsilon, tf.float64)
    valid = tf.math.is_finite(epsilon) & (epsilon >= 0)
    epsilon = checked(epsilon, valid, "epsilon must be finite and not negative, got", epsilon)
    rows = _standardize(forest, widen(forest.flatten(nodes)), epsilon, scope)
    if gamma:
        rows *= per_channel("gamma", gamma[0])
    if beta:
        rows += per_channel("beta", beta[0])
    rows = forest.without_padding(ACTIVATIONS[activation](rows))
    return tf.reshape(tf.cast(rows, nodes.dtype), shape_of(nodes))
