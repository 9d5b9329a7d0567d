"""The stock forms at sizes and magnitudes where a naive form runs out of memory or accuracy."""

import numpy as np
import pytest
import tensorflow as tf

import tf_graft
from support.checks import assert_close, normal
from support.forests import SHAPES, random_batch
from support.tree_forms import in_stock_ops


def assert_stock_equals_native(function, *inputs):
    inputs = list(map(tf.convert_to_tensor, inputs))
    assert_close(in_stock_ops(function, *inputs)(*inputs), function(*inputs))


@pytest.mark.parametrize(("max_depth", "weighting"), [(1, "tbcnn"), (7, "paddle"), (22, "tbcnn")])
def test_deep_windows(max_depth, weighting):
    rng = np.random.default_rng(max_depth)
    tree = np.concatenate([random_batch(rng, 2, 60, "parents", shape) for shape in SHAPES])
    filters = normal(rng, (2, 3, 3))
    assert_stock_equals_native(
        lambda x, tree: tf_graft.tree_conv(x, tree, filters, max_depth, weighting),
        normal(rng, (*tree.shape, 2)),
        tree,
    )


def test_the_deepest_window_on_a_long_chain():
    """Listed, these windows would have ten million members."""
    rng = np.random.default_rng(0)
    filters = normal(rng, (8, 3, 2), tf.float32)
    assert_stock_equals_native(
        lambda x, tree: tf_graft.tree_conv(x, tree, filters, 1024),
        normal(rng, (1, 10_000, 8), tf.float32),
        tf.range(10_000)[None] - 1,
    )


def test_float32_sums_a_large_item_accurately():
    nodes, star = tf.fill([1, 100_000, 1], 0.1), tf.minimum(tf.range(100_000)[None] - 1, 0)
    assert_stock_equals_native(lambda *x: tf_graft.tree_pool(*x, "mean") * 10, nodes, star)


@pytest.mark.parametrize("scope", ["node", "tree"])
def test_float32_normalises_any_magnitude(scope):
    values = np.random.default_rng(0).normal(size=(4, 5, 6))
    nodes = np.float32([values[0] * 1e25, values[1] * 1e-25, values[2] + 1e5, values[3]])
    tree = np.int32([[-1, 0, 0, 1, -2]] * 4)

    def normalize(*inputs):
        return tf_graft.tree_normalize(*inputs, scope=scope, epsilon=0)

    stock = in_stock_ops(normalize, nodes, tree)(tf.constant(nodes), tf.constant(tree))
    assert_close(stock, normalize(np.float64(nodes), tree))


def test_float32_encodes_far_positions():
    starts = tf.constant([0, 70_000, 2**33], tf.int64)
    assert_stock_equals_native(
        lambda x: tf_graft.positional_encoding(x, start_index=starts), tf.zeros([3, 9, 10])
    )


def test_one_graph_validates_its_trees_once():
    def stack(x, tree):
        x, forest = tf_graft.pack(x, tree)
        for _ in range(3):
            x = tf_graft.tree_conv(x, forest, tf.ones([2, 3, 2]))
        return tf_graft.tree_pool(x, forest)

    graph = in_stock_ops(stack, tf.ones([1, 1, 2]), tf.constant([[-1]])).graph
    # One looks for cycles, and one sorts the siblings.
    assert sum(op.type.endswith("While") for op in graph.get_operations()) == 2
