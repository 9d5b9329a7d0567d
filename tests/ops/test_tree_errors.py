import numpy as np
import pytest
import tensorflow as tf

from specs import SPECS
from support.checks import BAD_INPUT
from support.packed_forest import as_forest, damaged, layout_of
from support.samples import FOREST
from tf_graft import PAD, ROOT, tree_conv, tree_pool

ON_TREE = {family: spec.on_tree for family, spec in SPECS.items() if spec.on_tree}


@pytest.mark.parametrize("family", ON_TREE)
@pytest.mark.parametrize(
    ("item", "message"),
    [
        ([ROOT, 0, 4, 0], "node 2 has the parent 4, which is out of range"),
        ([ROOT, 0, -3, 0], "node 2 has the parent -3, which is out of range"),
        ([ROOT, 0, 2**32, 0], "node 2 has the parent 4294967296, which is out of range"),
        ([ROOT, 2, 3, 2], r"node [23] is its own ancestor \(a cycle"),
        ([0, 0, 0, 0], r"node 0 is its own parent \(a self-loop"),
        ([ROOT, PAD, 1, 2], "node 2 has the parent 1, which is padding"),
        ([ROOT, 3, PAD, PAD], "node 1 has the parent 3, which is padding"),
        ([[1, 2], [1, 5]], "edge row 1 names node 5, which is out of range"),
        ([[1, 2], [-1, 3]], "edge row 1 names node -1, which is out of range"),
        ([[1, 3], [2, 3]], "node 3 has two parents, 1 and 2"),
        ([[1, 2], [2, 1]], r"node [12] is its own ancestor \(a cycle"),
        ([[1, 2], [3, 3]], r"node 3 is its own parent \(a self-loop"),
        ([[0, 1], [1, 2]], r"edge row 0 is \(0, 1\), but node ids start at 1"),
        ([[1, 2], [2, 0]], r"edge row 1 is \(2, 0\), but node ids start at 1"),
    ],
)
def test_a_bad_tree_names_the_item_and_the_node(family, item, message):
    edges = np.ndim(item) == 2
    tree = np.array([[[0, 0]] * 2 if edges else [ROOT] * 4, item])
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"batch item 1: {message}"):
        ON_TREE[family](tf.ones([2, 4, 1]), tree, tree_format="edges" if edges else "parents")


@pytest.mark.parametrize("family", ON_TREE)
@pytest.mark.usefixtures("on_cpu")
def test_damage_to_any_field_of_a_forest_is_an_error(family):
    words, layout = FOREST
    assert np.isfinite(ON_TREE[family](tf.ones([6, 1]), as_forest(words, layout))).all()
    for half in range(2 * len(words)):
        with pytest.raises(tf.errors.InvalidArgumentError, match="forest is damaged"):
            ON_TREE[family](tf.ones([6, 1]), as_forest(damaged(words, half, 2**30), layout))


@pytest.mark.parametrize("family", ON_TREE)
@pytest.mark.parametrize(
    ("shape", "change", "error", "message"),
    [
        ([5, 1], {}, BAD_INPUT, "a row for each of its real nodes"),
        ([3, 4, 1], {}, BAD_INPUT, "a row for each of its real nodes"),
        ([6, 1], {"forest": FOREST[0][:-1]}, BAD_INPUT, "forest is damaged"),
        ([6, 1], {"layout": layout_of((2, 4))}, BAD_INPUT, "forest is damaged"),
        ([6, 1], {"layout": layout_of((3, 3))}, BAD_INPUT, "forest is damaged"),
        ([6, 1], {"forest": tf.cast(FOREST[0], tf.int32)}, TypeError, "forest must be int64"),
        ([6, 1], {"more": 0}, TypeError, "the forest that pack or Pack gave, unchanged"),
    ],
)
@pytest.mark.usefixtures("on_cpu")
def test_a_forest_must_be_whole_and_fit_the_nodes(family, shape, change, error, message):
    with pytest.raises(error, match=message):
        ON_TREE[family](tf.ones(shape), as_forest(*FOREST) | change)


def test_a_masked_parent_is_padding():
    with pytest.raises(tf.errors.InvalidArgumentError, match="parent 1, which is padding"):
        tree_pool([1.0, 2.0], [[1, 2]], tree_format="edges", mask=[False, True])


def test_the_first_bad_item_is_reported_whatever_the_threads_do():
    tree = np.tile(np.arange(500) - 1, (64, 1))
    tree[20:, 0] = 0
    with pytest.raises(tf.errors.InvalidArgumentError, match="batch item 20:"):
        tree_pool(tf.ones([64, 500]), tree)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"max_depth": 0}, ValueError, "max_depth must be at least 1, got 0"),
        ({"max_depth": 1025}, ValueError, "max_depth must be at most 1024"),
        ({"max_depth": 2.0}, TypeError, "max_depth must be an integer"),
        ({"weighting": "mou"}, ValueError, "weighting must be one of 'paddle', 'tbcnn'; got 'mou'"),
        ({"tree_format": "pairs"}, ValueError, "tree_format must be one of"),
        ({"tree": tf.zeros([2, 4])}, TypeError, r'tree must hold integers.*dtype="int32"'),
        ({"tree": tf.ragged.constant([[ROOT]])}, TypeError, "only tree is ragged"),
        ({"nodes": tf.ones([2, 4, 5], tf.int32)}, TypeError, "nodes must be float16, .*got int32"),
        ({"filters": tf.ones([5, 3, 1], tf.half)}, TypeError, "filters must be float32"),
        ({"filters": tf.ones([5, 2, 1])}, ValueError, r"filters must have shape \[F, 3, U\]"),
        ({"filters": tf.ones([6, 3, 1])}, ValueError, "takes 6 features, but nodes has 5"),
        ({"nodes": tf.ones([2, 3, 5])}, ValueError, r"nodes must have shape \[2, 4, \?\]"),
        ({"nodes": tf.ones([4, 5])}, ValueError, r"nodes must have shape \[2, 4, \?\]"),
        ({"bias": tf.ones([2])}, ValueError, r"bias must have shape \[1\]"),
        ({"bias": tf.ones([1], tf.half)}, TypeError, "bias must be float32"),
        ({"activation": "gelu"}, ValueError, "activation must be None or one of .*got 'gelu'"),
        ({"tree_format": "edges"}, ValueError, r"tree must have shape \[B, E, 2\]"),
        ({"mask": tf.ones([2, 3], tf.bool)}, ValueError, r"mask must have shape \[2, 4\]"),
    ],
)
def test_bad_arguments_fail_when_tracing_and_when_running(change, error, message):
    good = {
        "nodes": tf.ones([2, 4, 5]),
        "tree": tf.fill([2, 4], ROOT),
        "filters": tf.ones([5, 3, 1]),
    }
    with pytest.raises(error, match=message):
        tf.function(tree_conv, autograph=False).get_concrete_function(**good | change)
    with pytest.raises((error, tf.errors.InvalidArgumentError), match=message):
        tree_conv(**good | change)


def test_bad_pooling_modes():
    with pytest.raises(
        ValueError, match="mode must be one of 'max', 'mean', 'sum', 'root'; got 'avg'"
    ):
        tree_pool([1.0], [ROOT], "avg")
    with pytest.raises(ValueError, match='return_winners needs mode="max"'):
        tree_pool([1.0], [ROOT], "sum", return_winners=True)


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ([0, 1, 3], "batch item 0: it has 1 parents for 2 nodes"),
        ([0, 3], "tree has 1 batch items, but the nodes have 2"),
        ([0, 4, 3], "row_splits of tree must not decrease, got 4 then 3"),
        ([0, 2, 9], "row_splits of tree must run from 0 to 3, got 0 to 9"),
    ],
)
def test_bad_row_splits(splits, message):
    tree = tf.RaggedTensor.from_row_splits([ROOT] * 3, splits, validate=False)
    with pytest.raises(BAD_INPUT, match=message):
        tree_pool(tf.ragged.constant([[1.0, 2.0], [3.0]]), tree)


def test_rows_of_different_lengths_are_not_padded_silently():
    with pytest.raises(BAD_INPUT, match="nodes may be ragged only in its second axis"):
        tree_pool(tf.ragged.constant([[[1.0], [2.0, 3.0]]]), tf.ragged.constant([[ROOT, 0]]))
