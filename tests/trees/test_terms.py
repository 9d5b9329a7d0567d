"""TF-IDF of trees, in NumPy and as a layer."""

import math

import numpy as np
import pytest

from graft_trees import Reader, Tree, batch, from_brackets
from graft_trees.terms import CONSTANTS, IDS, WEIGHTS, Terms
from support.programs import programs
from tf_graft.layers.sum_terms import SumTerms

READER = Reader("python", "full")


def test_the_hashes_are_those_that_saved_models_hold():
    terms = Terms.of([READER("x = f(x, 'é')")])
    assert (len(terms), int(terms.hashes.sum(dtype="u8"))) == (73, 158074072814)


def test_weights_by_hand():
    terms = Terms.of([Tree(["a"], [-1])] * 2 + [Tree(["b"], [-1])])
    ids, weights = terms.vector(Tree(["a", "c"], [-1, -1]))
    # Known: the label a, which counts double, and a as a root. The other ten terms are new.
    known, new = 1 + math.log(4 / 3), 1 + math.log(4)
    expected = np.array([known, 2 * known, *[new] * 9, 2 * new])
    np.testing.assert_allclose(np.sort(weights), np.sort(expected / math.hypot(*expected)), 1e-6)
    assert np.sum(ids < len(terms)) == 2


def test_renamed_variables_keep_their_runs():
    terms = Terms.of([tree := READER("x = f(x)")])
    one, renamed, other = (
        terms.add_to(each).attributes[IDS][:, 3:6].tolist()
        for each in (tree, READER("y = f(y)"), READER("x = g(x)"))
    )
    assert one == renamed != other


def test_constants_leave_out_the_variables():
    tree = READER("x = f(x, 'x')")
    added = Terms.of([tree]).add_to(tree).attributes
    uses = np.flatnonzero(np.array(tree.labels) == "x")
    np.testing.assert_allclose(added[CONSTANTS][uses, 0], added[WEIGHTS][uses, 0] * [0, 0, 3], 1e-6)


@pytest.mark.parametrize("sketch", [False, True])
def test_the_layer_gives_what_numpy_does(sketch, rng):
    trees = [*map(READER, programs(3)[0])]
    terms = Terms.from_config(Terms.of(trees[::2], max_size=90).get_config())
    inputs = batch(map(terms.add_to, trees), inputs=[IDS, WEIGHTS, "parents"])
    layer = SumTerms(terms, 7, sketch)
    layer.build(None)
    if sketch:
        expected = [terms.sketch(each, 7) for each in trees]
    else:
        layer.table.assign(table := rng.normal(size=(90, 7)))
        expected = [w[i < 90] @ table[i[i < 90]] for i, w in map(terms.vector, trees)]
    np.testing.assert_allclose(layer([inputs[IDS], inputs[WEIGHTS]]), expected, atol=1e-5)


def test_a_tree_of_another_reader_is_refused():
    with pytest.raises(ValueError, match=r"attribute 'field'.*another reader"):
        Terms.of([READER("x")]).add_to(from_brackets("(a b)"))
