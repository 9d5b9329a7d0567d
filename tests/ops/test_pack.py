import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from support.checks import (
    BAD_INPUT,
    assert_close,
    assert_derivatives,
    assert_same,
    normal,
    op_types,
    rngs,
    traced_shape,
    with_gradients,
)
from support.forests import SHAPES, random_batch
from support.packed_forest import encode
from support.samples import PARENTS
from support.tree_items import items_of, real_rows
from tf_graft import PAD, ROOT, pack, tree_conv, tree_encode, tree_normalize, tree_pool, unpack

FORMATS = ["parents", "edges"]
DTYPES = ["bool", "int8", "uint16", "float16", "int32", "float32", "float64", "complex128", "bytes"]


@given(
    rng=rngs,
    batch=st.integers(0, 4),
    rows=st.integers(0, 40),
    row_shape=st.lists(st.integers(0, 20), max_size=2),
    dtype=st.sampled_from(DTYPES),
    tree_format=st.sampled_from(FORMATS),
    shape=st.sampled_from(SHAPES),
)
def test_matches_boolean_mask(rng, batch, rows, row_shape, dtype, tree_format, shape):
    tree = random_batch(rng, batch, rows, tree_format, shape)
    items = items_of(tree, tree_format, rows)
    real = real_rows(items, rows)
    values = tf.constant(rng.integers(100, size=(batch, rows, *row_shape)).astype(dtype))
    packed, forest = pack(values, tree, tree_format)
    np.testing.assert_array_equal(packed, values.numpy()[real], strict=True)
    np.testing.assert_array_equal(forest["forest"], encode(items))
    expected = np.where(
        real[(..., *[None] * len(row_shape))], values, tf.zeros_like(values).numpy()
    )
    np.testing.assert_array_equal(unpack(packed, forest), expected, strict=True)


@given(
    rng=rngs,
    batch=st.integers(0, 4),
    rows=st.integers(0, 40),
    tree_format=st.sampled_from(FORMATS),
    shape=st.sampled_from(SHAPES),
    mode=st.sampled_from(["max", "mean", "sum"]),
)
def test_matches_padded_calls_with_a_forest(rng, batch, rows, tree_format, shape, mode):
    tree = random_batch(rng, batch, rows, tree_format, shape)
    labels = rng.integers(6, size=(batch, rows))
    weights = [normal(rng, shape) for shape in [(batch, rows, 3), (6, 3), (3, 3, 4)]]
    upstream, options = normal(rng, (batch, 4)), {"tree_format": tree_format}

    def run(nodes, labels, tree, table, filters):
        nodes = tree_conv(nodes, tree, filters, 3, **options)
        nodes = tree_normalize(nodes, tree, scope="tree", **options)
        encoded = tree_encode(labels, tree, table, filters, **options)
        return tree_pool(nodes, tree, mode, **options) + encoded

    def packed(nodes, *weights):
        values, forest = pack([nodes, labels], tree, tree_format)
        return run(*values, forest, *weights)

    assert_close(
        with_gradients(packed, weights, upstream),
        with_gradients(lambda nodes, *rest: run(nodes, labels, tree, *rest), weights, upstream),
    )


def test_winners_count_within_the_padded_item():
    (nodes, labels), forest = pack(
        [np.float32([[9, 1, 9, 2]]), np.int32([[9, 0, 9, 1]])], [[PAD, ROOT] * 2]
    )
    assert tree_pool(nodes, forest, return_winners=True)[1].numpy().tolist() == [3]
    encoded = tree_encode(labels, forest, [[1.0], [2.0]], tf.ones([1, 3, 1]), return_winners=True)
    assert encoded[1].numpy().tolist() == [[3]]


def test_derivatives_reach_the_padding_value_too(rng):
    def run(values, padding):
        packed, forest = pack(values, PARENTS)
        return tf.sin(unpack(tf.sin(packed), forest, padding))

    assert_derivatives(run, [normal(rng, (3, 4, 2)), normal(rng, ())], rng)


def test_gathered_rows_have_a_gradient():
    """`tf.gather` sends back an `IndexedSlices`."""

    def run(values):
        packed, forest = pack(values, [[ROOT, PAD], [ROOT, 0]])
        return tf.gather(packed, [2]) + tf.gather(unpack(packed, forest), 0)[:1]

    assert_same(with_gradients(run, [tf.ones([2, 2])], [1.0])[1], [[1, 0], [0, 1]])


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    ("tree_format", "tree"),
    [("parents", [[ROOT, 0, 0], [], [1, ROOT]]), ("edges", [[[1, 2], [1, 3]], [], [[2, 1]]])],
)
def test_a_ragged_batch_comes_back_padded_to_its_longest_item(tree_format, tree, traced):
    def run(words, numbers, tree):
        (words, numbers), forest = pack([words, numbers], tree, tree_format, numbers != 2)
        return words, unpack(words, forest, "?"), tree_pool(numbers, forest, "sum")

    words = tf.ragged.constant([["a", "b", "c"], [], ["d", "e"]])
    numbers, tree = words.with_values(tf.range(1.0, 6)), tf.ragged.constant(tree)
    packed, padded, sums = (tf.function(run) if traced else run)(words, numbers, tree)
    assert b"".join(packed.numpy()) == b"acde"
    assert list(map(b"".join, padded.numpy())) == [b"a?c", b"???", b"de?"]
    assert_same(sums, [4, 0, 9])


def test_ragged_values_have_a_gradient():
    tree = tf.ragged.constant([[ROOT, PAD], [ROOT]])
    results = with_gradients(lambda x: pack(tree.with_values(x), tree)[0], [tf.ones(3)], [2.0, 3.0])
    assert_same(results[1], [2, 0, 3])


@pytest.mark.parametrize(
    ("tree_format", "tree"), [("parents", [ROOT, 99, 0, 3]), ("edges", [[1, 3], [99, 2], [4, 4]])]
)
def test_masked_nodes_are_padding_whatever_the_tree_holds(tree_format, tree):
    packed, forest = pack(["a", "b", "c", "d"], tree, tree_format, [True, False] * 2)
    assert packed.numpy().tolist() == [b"a", b"c"]
    assert unpack(packed, forest).numpy().tolist() == [b"a", b"", b"c", b""]


@pytest.mark.usefixtures("on_cpu")
def test_a_mask_beside_a_forest_must_hide_nothing():
    nodes, forest = pack([1.0, 2.0], [ROOT, 0])
    pool = tf.function(lambda mask: tree_pool(nodes, forest, mask=mask), jit_compile=True)
    assert_same([tree_pool(nodes, forest, mask=[True, True]), pool(tf.ones(2, bool))], [2, 2])
    with pytest.raises(tf.errors.InvalidArgumentError, match="Give the mask to pack"):
        tree_pool(nodes, forest, mask=[True, False])
    with pytest.raises(tf.errors.InvalidArgumentError, match="forest is damaged"):
        pool(tf.constant([True, False])).numpy()


def test_a_step_builds_its_forest_once():
    def run(nodes, filters):
        (first, second), forest = pack([nodes, 2 * nodes], PARENTS)
        return tree_pool(tree_conv(first, forest, filters) + second, forest)

    types = op_types(
        lambda *inputs: with_gradients(run, inputs, tf.ones([3, 2])),
        tf.ones([3, 4, 2]),
        tf.ones([2, 3, 2]),
    )
    assert types.count("GraftBuildForest") == 1


def test_a_dataset_may_pack_for_a_compiled_step():
    dataset = tf.data.Dataset.from_tensor_slices((tf.ones([3, 4]), PARENTS)).batch(2).map(pack)
    step = tf.function(lambda nodes, forest: tree_pool(nodes, forest, "sum"), jit_compile=True)
    assert [step(*batch).numpy().tolist() for batch in dataset] == [[4, 2], [0]]


@pytest.mark.parametrize("dtype", [tf.float32, tf.string])
@pytest.mark.parametrize(
    ("values", "tree", "packed", "padded"),
    [
        ([None, 7, 4], [2, None], [None, 4], [2, 7, 4]),
        ([None, None], [None], [None, None], [None, None]),
        (None, None, None, None),
    ],
)
def test_partly_known_shapes(values, tree, packed, padded, dtype):
    specs = tf.TensorSpec(values, dtype), tf.TensorSpec(tree, tf.int32)
    assert traced_shape(lambda *inputs: pack(*inputs)[0], *specs) == packed
    assert traced_shape(lambda *inputs: unpack(*pack(*inputs)), *specs) == padded


def ragged(*lengths):
    return tf.RaggedTensor.from_row_lengths(tf.fill([sum(lengths)], ROOT), lengths)


def forest():
    return pack(PARENTS, PARENTS)[1]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pack(tf.ones([3, 5]), PARENTS), BAD_INPUT, r"values must have shape \[3, 4\]"),
        (lambda: pack([PARENTS, tf.ones([4, 3])], PARENTS), BAD_INPUT, r"begins with \[3, 4\]"),
        (lambda: pack([PARENTS, tf.fill([4, 3], "")], PARENTS), BAD_INPUT, r"with \[3, 4\]"),
        (lambda: pack([ragged(1, 2), ragged(2, 1)], ragged(1, 2)), BAD_INPUT, "same row splits"),
        (lambda: pack([ragged(1), tf.ones([1, 1])], ragged(1)), TypeError, "all ragged or all"),
        (lambda: pack(tf.ones(6), forest()), TypeError, "packed already"),
        (lambda: unpack(tf.ones(6), PARENTS), TypeError, "the forest that pack or Pack gave"),
        (lambda: unpack(tf.fill([5], ""), forest()), BAD_INPUT, "a row for each of its real"),
        (lambda: unpack(tf.range(6), forest(), 0.5), TypeError, "padding_value must be int32"),
        (lambda: unpack(tf.ones(6), forest(), [1.0]), ValueError, "must be a scalar"),
        (lambda: tree_pool(ragged(6) / 1, forest()), TypeError, "the nodes are ragged"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
