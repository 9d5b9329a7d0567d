import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from specs.tree_normalize import SCOPES, reference
from support.activations import ACTIVATIONS
from support.checks import (
    BAD_INPUT,
    FLOATS,
    assert_close,
    assert_derivatives,
    assert_same,
    exact,
    normal,
    rngs,
    traced_shape,
    with_gradients,
)
from support.forests import random_batch
from support.samples import PARENTS
from support.tree_items import items_of, real_rows
from tf_graft import PAD, ROOT, pack, tree_normalize, unpack


def normalize(packed, nodes, tree, *options, tree_format="parents"):
    if not packed:
        return tree_normalize(nodes, tree, *options, tree_format=tree_format)
    nodes, forest = pack(nodes, tree, tree_format)
    return unpack(tree_normalize(nodes, forest, *options), forest)


@given(
    rng=rngs,
    batch=st.integers(0, 4),
    rows=st.integers(0, 40),
    width=st.integers(0, 70),
    dtype=st.sampled_from(FLOATS),
    scope=st.sampled_from(SCOPES),
    activation=st.sampled_from(list(ACTIVATIONS)),
    tree_format=st.sampled_from(["parents", "edges"]),
    packed=st.booleans(),
)
def test_matches_reference(rng, batch, rows, width, dtype, scope, activation, tree_format, packed):
    tree = random_batch(rng, batch, rows, tree_format)
    real = real_rows(items_of(tree, tree_format, rows), rows)
    nodes, grad = (normal(rng, (batch, rows, width), dtype) for _ in range(2))
    weights, options = [normal(rng, [width], dtype) for _ in range(2)], (0.1, scope, activation)

    def expected(grad):
        return reference(exact(nodes), real, exact(grad), *map(exact, weights), *options)

    def run(nodes, *weights):
        settings = *weights, scope, 0.1, activation
        return normalize(packed, nodes, tree, *settings, tree_format=tree_format)

    # At a kink, rounding decides the slope.
    grad = tf.where(np.abs(expected(grad)[-1]) < 1e-4, tf.zeros_like(grad), grad)
    assert_close(with_gradients(run, [nodes, *weights], grad), expected(grad)[:-1])


def test_matches_layer_normalization_by_default(rng):
    nodes = normal(rng, (5, 33), tf.float32)
    assert_close(tree_normalize(nodes, [ROOT] * 5), keras.layers.LayerNormalization()(nodes))


@pytest.mark.parametrize("scope", SCOPES)
def test_matches_itself_under_a_large_mean(rng, scope):
    # In eighths, so that adding the mean is exact.
    nodes, grad = (tf.round(8 * normal(rng, (3, 4, 37), tf.float32)) / 8 for _ in range(2))

    def results(mean):
        return with_gradients(
            lambda x: tree_normalize(x, PARENTS, scope=scope), [nodes + mean], grad
        )

    assert_close(results(1e6), results(0))


@pytest.mark.parametrize(
    ("scope", "activation", "packed"),
    [
        ("node", None, False),
        ("node", "tanh", True),
        ("tree", "relu", True),
        ("tree", "leaky_relu", False),
    ],
)
@pytest.mark.slow
def test_derivatives(rng, scope, activation, packed):
    tree = [[1, ROOT, PAD], [PAD] * 3]
    inputs = [normal(rng, shape) for shape in [(2, 3, 3), [3], [3]]]
    assert_derivatives(
        lambda x, *weights: normalize(packed, x, tree, *weights, scope, 0.1, activation),
        inputs,
        rng,
    )


@pytest.mark.parametrize("scope", SCOPES)
def test_padding_leaks_into_no_derivative(rng, scope):
    values, weights = rng.normal(size=(2, 3, 4, 5)), [normal(rng, [5]) for _ in range(2)]

    def results(padding):
        nodes, grad = tf.unstack(np.where(PARENTS[..., None] == PAD, padding, values))
        with tf.GradientTape() as tape:
            tape.watch([nodes, *weights])
            first = with_gradients(
                lambda x, *w: tree_normalize(x, PARENTS, *w, scope, 0, "tanh"),
                [nodes, *weights],
                grad,
            )
        return [*first, *tape.gradient(first[1:], [nodes, *weights], first[1:])]

    with_nan = results(np.nan)
    assert_close(with_nan, results(0))
    assert not any(with_nan[index].numpy()[PARENTS == PAD].any() for index in (0, 1, 4))


def test_ragged_unbatched_and_masked():
    nodes = tf.ragged.constant([[[1.0], [5.0]], [], [[3.0], [7.0], [1.0]]], ragged_rank=1)
    tree = tf.ragged.constant([[ROOT, 0], [], [ROOT, 99, 0]])
    output = tree_normalize(nodes, tree, [2.0], [1.0], "tree", 0, mask=tree != 99)
    assert output.to_list() == [[[-1], [3]], [], [[3], [0], [-1]]]
    assert_same(tree_normalize(nodes[0], tree[0], [2.0], [1.0], "tree", 0), output[0])


def test_partly_known_shapes():
    specs = tf.TensorSpec([None, 7, None]), tf.TensorSpec([2, None], tf.int32), tf.TensorSpec([4])
    assert traced_shape(tree_normalize, *specs) == [2, 7, 4]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"scope": "batch"}, ValueError, "scope must be one of 'node', 'tree'; got 'batch'"),
        ({"epsilon": -1}, ValueError, "epsilon must be finite and at least 0, got -1"),
        ({"epsilon": np.nan}, ValueError, "epsilon must be finite"),
        ({"epsilon": "0.1"}, TypeError, "epsilon must be a number"),
        ({"activation": "gelu"}, ValueError, "activation must be None or one of .*got 'gelu'"),
        ({"gamma": [1.0]}, BAD_INPUT, r"gamma must have shape \[2\]"),
        ({"beta": tf.ones([2], tf.half)}, TypeError, "beta must be float32"),
    ],
)
def test_errors(change, error, message):
    with pytest.raises(error, match=message):
        tree_normalize(tf.ones([1, 2]), [ROOT], **change)
