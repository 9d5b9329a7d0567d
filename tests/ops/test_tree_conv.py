from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from specs.tree_conv import reference
from support.activations import ACTIVATIONS, SLOPES
from support.checks import (
    FLOATS,
    assert_close,
    assert_derivatives,
    assert_same,
    exact,
    finite_bits,
    golden,
    normal,
    op_types,
    rngs,
    traced_shape,
    with_gradients,
)
from support.forests import SHAPES, random_batch, random_parents
from support.tree_items import items_of, real_rows
from tf_graft import PAD, ROOT, pack, tree_conv, unpack

FORMATS = ["parents", "edges"]
WEIGHTINGS = ["paddle", "tbcnn"]


def check(rng, tree, rows, features, units, dtype=tf.float32, *settings):
    depth, weighting, tree_format = settings
    nodes = normal(rng, (len(tree), rows, features), dtype)
    filters = normal(rng, (features, 3, units), dtype)
    grad = normal(rng, (len(tree), rows, units), dtype)
    items = items_of(tree, tree_format, rows)
    assert_close(
        with_gradients(lambda x, w: tree_conv(x, tree, w, *settings), [nodes, filters], grad),
        reference(exact(nodes), items, exact(filters), exact(grad), depth, weighting),
    )


@golden("tree_conv_*")
def test_matches_paddle(case):
    def convolve(nodes, filters):
        return tree_conv(nodes, case["edges"], filters, case["max_depth"], tree_format="edges")

    assert_close(
        with_gradients(convolve, [case["nodes"], case["filter"]], case["out_grad"]),
        [case["out"], case["nodes_grad"], case["filter_grad"]],
    )


@given(
    rng=rngs,
    batch=st.integers(0, 4),
    rows=st.integers(0, 70),
    features=st.integers(0, 70),
    units=st.integers(0, 70),
    dtype=st.sampled_from(FLOATS),
    depth=st.sampled_from([2, 1, 3, 4, 7, 1024]),
    weighting=st.sampled_from(WEIGHTINGS),
    tree_format=st.sampled_from(FORMATS),
    shape=st.sampled_from(SHAPES),
    index_type=st.sampled_from(["int32", "int64"]),
)
def test_matches_reference(
    rng, batch, rows, features, units, dtype, depth, weighting, tree_format, shape, index_type
):
    tree = random_batch(rng, batch, rows, tree_format, shape).astype(index_type)
    check(rng, tree, rows, features, units, dtype, depth, weighting, tree_format)


def fused(packed, tree, activation):
    def run(nodes, filters, bias):
        if not packed:
            return tree_conv(nodes, tree, filters, 3, bias=bias, activation=activation)
        nodes, forest = pack(nodes, tree)
        return unpack(
            tree_conv(nodes, forest, filters, 3, bias=bias, activation=activation), forest
        )

    return run


@given(
    rng=rngs,
    batch=st.integers(0, 4),
    rows=st.integers(0, 70),
    features=st.integers(0, 70),
    units=st.integers(0, 70),
    dtype=st.sampled_from(FLOATS),
    activation=st.sampled_from(list(ACTIVATIONS)),
    packed=st.booleans(),
)
def test_matches_reference_with_bias_and_activation(
    rng, batch, rows, features, units, dtype, activation, packed
):
    tree = random_batch(rng, batch, rows)
    items = items_of(tree, "parents", rows)
    real = real_rows(items, rows)[..., None]
    nodes, grad = (normal(rng, (batch, rows, size), dtype) for size in (features, units))
    # Large sums would saturate tanh, and leave nothing to compare.
    filters, bias = normal(rng, (features, 3, units), dtype) / 32, normal(rng, [units], dtype)
    results = with_gradients(fused(packed, tree, activation), [nodes, filters, bias], grad)
    sums_grad = exact(grad) * SLOPES[activation](exact(results[0])) * real
    sums, *gradients = reference(exact(nodes), items, exact(filters), sums_grad, 3)
    output = ACTIVATIONS[activation](sums + exact(bias)) * real
    assert_close(results, [output, *gradients, sums_grad.sum((0, 1))])


@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "tanh"])
def test_matches_the_activations_of_keras(activation):
    values = np.float32([-np.inf, -90, -3, -1e-5, 0, 1e-20, 0.3, 12, 3e38, np.inf, np.nan])[:, None]
    output = tree_conv(values, [ROOT] * 11, tf.ones([1, 3, 1]), activation=activation)
    expected = keras.activations.get(activation)(values)
    np.testing.assert_allclose(output, expected, rtol=1e-6, equal_nan=True)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("depth", "dtype"), [(2, tf.float32), (3, tf.float16), (90, tf.float64)])
def test_matches_reference_on_trees_that_span_chunks(rng, shape, depth, dtype):
    tree = np.stack([random_parents(rng, 700, shape), random_batch(rng, 1, 700, shape=shape)[0]])
    check(rng, tree, 700, 19, 35, dtype, depth, "paddle", "parents")


@pytest.mark.parametrize(("features", "units"), [(801, 130), (130, 801)])
def test_matches_reference_on_filters_that_outgrow_the_cache(rng, features, units):
    check(rng, random_batch(rng, 3, 60), 60, features, units, tf.float32, 2, "tbcnn", "parents")


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_matches_rounding_of_every_16_bit_value(dtype):
    values = np.arange(2**16, dtype="uint16").view(dtype.as_numpy_dtype)
    with np.errstate(all="ignore"):
        values = values[~(np.abs(values.astype("float32")) < 1e-37)]  # TensorFlow flushes those.
        factors = np.array([1, 0.3, 1.7, -0.001], dtype.as_numpy_dtype)
        products = values.astype("float32")[:, None] * factors.astype("float32")
        expected = np.where(np.abs(products) < 2.0**-126, 0, products).astype(values.dtype)
    filters = np.stack([factors * 0, factors * 0, factors])[None].astype(values.dtype)
    actual = tree_conv(values[:, None], np.full(len(values), ROOT), filters)
    np.testing.assert_array_equal(exact(actual), exact(expected))


@pytest.mark.parametrize("tree_format", FORMATS)
@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_derivatives(rng, tree_format, weighting):
    tree = random_batch(rng, 2, 5, tree_format)
    inputs = [normal(rng, (2, 5, 2)), normal(rng, (2, 3, 1, 2))]
    assert_derivatives(lambda x, w: tree_conv(x, tree, w, 3, weighting, tree_format), inputs, rng)


@pytest.mark.parametrize(
    ("activation", "packed"),
    [(None, True), ("relu", False), ("leaky_relu", True), ("tanh", False), ("tanh", True)],
)
def test_derivatives_with_bias_and_activation(rng, activation, packed):
    inputs = [normal(rng, shape) for shape in [(1, 4, 2), (2, 3, 1, 2), (1, 2)]]
    assert_derivatives(fused(packed, [[2, PAD, ROOT, 0]], activation), inputs, rng)


@pytest.mark.parametrize(
    ("tree_format", "trees"),
    [
        ("parents", [[ROOT, 0, 0, 1], [], [1, ROOT]]),
        ("edges", [[[1, 3], [1, 2], [2, 4]], [], [[2, 1]]]),
    ],
)
@pytest.mark.parametrize("splits_type", [tf.int32, tf.int64])
def test_ragged_items_equal_unbatched_calls(rng, tree_format, trees, splits_type):
    items = [rng.normal(size=(count, 3)) for count in (4, 0, 2)]
    filters = normal(rng, (3, 3, 5))
    nodes = tf.ragged.constant(
        [each.tolist() for each in items], tf.float64, None, None, None, splits_type
    )
    output = tree_conv(nodes, tf.ragged.constant(trees), filters, tree_format=tree_format)
    assert output.row_lengths().numpy().tolist() == [4, 0, 2]
    for item in 0, 2:
        alone = tree_conv(items[item], trees[item], filters, tree_format=tree_format)
        assert_same(output[item], alone)


def test_ragged_edges_may_all_be_empty():
    nodes, edges = tf.ragged.constant([[[2.0]]]), tf.ragged.constant([[]], tf.int32, 2)
    assert tree_conv(nodes, edges, tf.ones([1, 3, 1]), tree_format="edges").to_list() == [[[2.0]]]


def test_an_item_does_not_depend_on_padding_or_on_its_batch(rng):
    tree = random_batch(rng, 40, 90)
    nodes, grad = (np.where(tree[..., None] == PAD, np.nan, rng.normal(size=(40, 90, 33))),) * 2
    filters = normal(rng, (33, 3, 33))
    results = with_gradients(lambda x, w: tree_conv(x, tree, w, 3), [nodes, filters], grad)
    assert all(np.isfinite(each).all() for each in results)
    assert not results[0].numpy()[tree == PAD].any()
    assert not results[1].numpy()[tree == PAD].any()
    np.testing.assert_array_equal(results[0][7], tree_conv(nodes[7], tree[7], filters, 3))


@pytest.mark.parametrize(
    ("tree_format", "tree"),
    [("parents", [ROOT, 99, 0, 3]), ("edges", [[1, 3], [99, 2], [4, 4], [0, 4]])],
)
def test_masked_nodes_are_padding_whatever_the_tree_holds(rng, tree_format, tree):
    nodes, filters = normal(rng, (4, 2)), normal(rng, (2, 3, 2))
    masked = tree_conv(nodes, tree, filters, tree_format=tree_format, mask=[True, False] * 2)
    assert_same(masked, tree_conv(nodes, [ROOT, PAD, 0, PAD], filters))


def test_a_chain_and_a_star_of_two_million_nodes():
    count = 2_000_000
    nodes, filters = tf.fill([count, 1], 0.1), tf.ones([1, 3, 1])
    chain, star = np.arange(count) - 1, np.minimum(np.arange(count) - 1, 0)
    # With these filters a child at position p counts 1 + p / 4, which is 1.125 on average.
    for tree, root in (chain, 0.1 * 2.125), (star, 0.1 * (1 + 1.125 * (count - 1))):
        output, nodes_grad, filters_grad = with_gradients(
            lambda x, w, tree=tree: tree_conv(x, tree, w), [nodes, filters], tf.ones([count, 1])
        )
        total = 0.1 * (count + 1.125 * (count - 1))
        np.testing.assert_allclose(output[0, 0], root, rtol=1e-5)
        np.testing.assert_allclose(0.1 * exact(nodes_grad).sum(), total, rtol=1e-5)
        np.testing.assert_allclose(exact(filters_grad).sum(), total, rtol=1e-3)


def test_results_repeat_bit_for_bit_under_concurrent_calls(rng):
    tree = random_batch(rng, 30, 200)
    *inputs, grad = (
        normal(rng, s, tf.float32) for s in [(30, 200, 40), (40, 3, 40), (30, 200, 40)]
    )

    def run(_):
        return finite_bits(with_gradients(lambda x, w: tree_conv(x, tree, w, 3), inputs, grad))

    with ThreadPoolExecutor(16) as pool:
        assert len(set(pool.map(run, range(32)))) == 1


def test_takes_variables_arrays_and_lists():
    filters = np.ones((1, 3, 1))
    for nodes in tf.Variable([[2.0]]), keras.Variable([[2.0]]), [[2.0]], [[2]]:
        assert tree_conv(nodes, [ROOT], filters.tolist()).numpy().tolist() == [[2.0]]
    assert tree_conv([[2]], np.int8([ROOT]), tf.constant(filters, tf.half)).dtype == tf.half
    assert tree_conv(tf.ones([1, 1]), [ROOT], filters).dtype == tf.float32


@pytest.mark.parametrize(
    ("nodes", "tree", "filters", "expected"),
    [
        ([None, 7, 4], [2, None], [None, 3, 5], [2, 7, 5]),
        (None, [2, 7], [4, 3, None, 6], [2, 7, None, 6]),
        ([7, 4], None, [4, 3, 5], [7, 5]),
        ([2, 7, 4], [2, 7], None, None),
    ],
)
def test_partly_known_shapes(nodes, tree, filters, expected):
    specs = tf.TensorSpec(nodes), tf.TensorSpec(tree, tf.int32), tf.TensorSpec(filters)
    assert traced_shape(tree_conv, *specs) == expected


def test_an_unwanted_gradient_is_not_computed():
    def filters_gradient(nodes, filters):
        return with_gradients(lambda w: tree_conv(nodes, [ROOT], w), [filters], [[1.0]])

    types = op_types(filters_gradient, tf.ones([1, 1]), tf.ones([1, 3, 1]))
    assert "GraftTreeConvWeightsGrad" in types
    assert "GraftTreeConvNodesGrad" not in types
