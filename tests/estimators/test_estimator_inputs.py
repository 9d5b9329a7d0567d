"""What the estimators refuse, and those of their parts that need no training."""

import threading

import numpy as np
import pytest
import scipy.special
import sklearn
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from graft_trees import Reader, Tree, read_corpus, write_corpus
from support.programs import programs
from tf_graft.estimators import Classifier, Embedder, Regressor, examples
from tf_graft.estimators.classifier import _Classes
from tf_graft.estimators.folds import folds_of
from tf_graft.estimators.regressor import _Numbers
from tf_graft.estimators.retrieval import map_at_r

SOURCES, KINDS = programs(2)
ESTIMATORS = Classifier, Regressor, Embedder


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
    ],
)
def test_the_checks_of_scikit_learn_that_need_no_matrix(kind, check):
    getattr(estimator_checks, check)(kind.__name__, kind("python"))


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (Classifier("python"), ("x = 1", [0]), "several sources"),
        (Classifier("python"), (np.array([SOURCES]).T, KINDS), r"one column.*\(6, 1\)"),
        (Classifier("python"), (SOURCES, KINDS[1:]), "one value for each of 6"),
        (Classifier("python"), (SOURCES, None), "y is None"),
        (Classifier("python"), (SOURCES, "label"), "not a corpus"),
        (Classifier("python"), (SOURCES, ["a"] * 6), r"only \['a'\]"),
        (Classifier("python"), (SOURCES, [*"aabb", None, "b"]), r"y\[4\] is None"),
        (Classifier("python"), (SOURCES, [*"aabb", np.nan, "b"]), r"y\[4\] is nan"),
        (Classifier("python"), (SOURCES, [*"aabbb", 1]), "mixes strings and numbers"),
        (Classifier("python"), (SOURCES, np.arange(6) / 4), "use a Regressor"),
        (Classifier("python"), (SOURCES, [1] * 5 + [2**63 + 1]), r"y\[5\] .* beyond int64"),
        (Classifier("c99"), ([*map(Reader("c99"), ["int x = y;"] * 2)], [0, 1]), "Give the Reader"),
        (Classifier("python"), (SOURCES, range(6)), "each class has only one"),
        (Classifier("python"), (SOURCES, KINDS, KINDS), "within one group"),
        (Classifier("python"), (SOURCES, KINDS, [0] * 6), "only 1 separate"),
        (Classifier("python"), (["(", ""], [0, 1]), r"no source that can be read. X\[0\]"),
        (Classifier("python"), ([], []), "no source"),
        (Classifier("python"), ([*map(Reader("python"), SOURCES)], KINDS), "Give the Reader"),
        (Classifier(), (SOURCES, KINDS), "needs a language"),
        (Classifier(3), (SOURCES, KINDS), "language must be"),
        (Classifier("python", epochs=0), (SOURCES, KINDS), "epochs"),
        (Regressor("python"), (SOURCES, [1, 2, np.nan, 4, 5, 6]), r"y\[2\] is nan"),
        (Regressor("python"), (SOURCES, [1, 2, 1e300, 4, 5, 6]), r"y\[2\] is 1e\+300"),
        (Regressor("python"), (SOURCES, KINDS), r"y\[0\] is 'loop'"),
        (Regressor("python", log=True), (SOURCES, range(6)), r"y\[0\] is 0, but log"),
        (Embedder("python"), (["x = 1"] * 3,), "two or more different"),
        (Embedder("python"), (SOURCES, range(6)), "each have two or more"),
    ],
)
def test_bad_input_names_its_cause(estimator, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        estimator.fit(*arguments)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "explain", "export", "save"])
def test_an_estimator_must_be_fitted_first(method):
    with pytest.raises(NotFittedError):
        getattr(Classifier("python"), method)("x")


def test_weighing_calibrates_and_ignores_noise(rng):
    logits = rng.normal(0, 2, (4000, 4))
    targets = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    scores = np.stack([logits / 5, rng.normal(size=logits.shape)], 1)
    weights, _ = _Classes(np.bincount(targets), 0).weigh(scores, targets)
    np.testing.assert_allclose(weights, [5, 0], atol=0.3)


def test_without_a_signal_the_probabilities_are_the_frequencies(rng):
    targets, scores = np.int64(rng.random(2000) < 0.05), rng.normal(size=(2000, 2, 2))
    weights, bias = _Classes(np.bincount(targets), 0).weigh(scores, targets)
    probabilities = scipy.special.softmax(weights @ scores + bias, -1)
    np.testing.assert_allclose(probabilities[:, 1].mean(), targets.mean(), atol=0.005)


def test_few_right_answers_give_no_certainty():
    targets = np.arange(10) % 2
    scores = np.eye(2)[targets, None]
    weights, bias = _Classes(np.array([5, 5]), 0).weigh(scores, targets)
    assert 0.85 < scipy.special.softmax(weights @ scores[0] + bias)[0] < 0.97


def test_numbers_are_weighed_by_the_inverse_of_their_variance(rng):
    targets = rng.normal(size=20_000)
    scores = targets[:, None, None] + rng.normal(size=(20_000, 2, 1)) * [[1], [2]]
    np.testing.assert_allclose(_Numbers(3.0).weigh(scores, targets)[0], [0.8, 0.2], atol=0.02)


def test_each_fold_holds_out_one_of_each_class():
    sources, kinds = programs(5)
    classes = np.unique(kinds, return_inverse=True)[1]
    folds = folds_of(Classifier("python")._examples(sources), classes, 3)
    assert [classes[held_out].tolist() for _, held_out in folds] == [[1, 0, 2]] * 5
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(15))


def test_misleading_held_out_examples_leave_the_trusted_model_its_say():
    targets = np.arange(10) % 2
    weights, _ = _Classes(np.array([5, 5]), 0).weigh(
        -np.eye(2)[targets, None].repeat(2, 1), targets, 1
    )
    assert weights[0] == 0 < weights[1]


@pytest.mark.parametrize("common", [1, 2])
def test_a_class_that_is_never_held_out_is_not_suppressed(common):
    targets, outputs = np.arange(50) % common, common + 1
    task = _Classes(np.r_[np.bincount(targets), 1], 0)
    # The first model has not learned the last class, and the trusted second one has.
    answers = np.stack([np.eye(outputs) * (np.arange(outputs) < common), np.eye(outputs)], 1)
    weights, bias = task.weigh(answers[targets], targets, 1)
    assert (weights @ answers + bias).argmax(1).tolist() == [*range(outputs)]


def test_large_groups_leave_enough_to_hold_out():
    trees = [Tree([str(n)], [-1]) for n in range(3001)]
    found = Regressor()._examples(trees, groups=[0] * 1500 + [1] * 1500 + [2])
    assert [len(held_out) for _, held_out in folds_of(found, None, 0)] == [1500]


def test_a_clone_keeps_the_strategy_and_what_the_estimator_requests():
    strategy = threading.Lock()  # It cannot be copied either.
    with sklearn.config_context(enable_metadata_routing=True):
        copy = sklearn.clone(Classifier(strategy=strategy).set_fit_request(groups=True))
        assert copy.get_metadata_routing().fit.requests["groups"] is True
    assert copy.strategy is strategy


def test_map_at_r():
    angles = np.radians([0, 10, 35, 22, 90, 180])
    # The first three find (hit, miss), (hit, miss) and (miss, hit). The last has no clone.
    found = map_at_r(np.cos(angles - angles[:, None]), np.array([1, 1, 1, 2, 2, 3]))
    assert found == pytest.approx((1 / 2 + 1 / 2 + 1 / 4 + 0 + 0) / 5)


def test_a_large_corpus_is_sampled_and_what_is_held_out_stays_out(tmp_path, monkeypatch):
    sources, kinds = programs(20)
    trees = [*map(Reader("python", "full"), sources * 2)]
    labels = ["rare", *(kinds * 2)[1:]]
    rows = zip(trees, labels, strict=True)
    write_corpus(tmp_path, ({"tree": x, "y": y, "file": n // 2} for n, (x, y) in enumerate(rows)))
    monkeypatch.setattr(examples, "SAMPLE_NODES", 600)
    corpus = read_corpus(tmp_path)
    found = Classifier("python")._examples(corpus, "y", "file", keep_each_target=True)
    assert 500 < sum(map(len, found.trees)) <= 600
    assert found.indices[0] == 0
    _, known = np.unique(found.targets[found.indices], return_inverse=True)
    for _, held_out in folds_of(found, known, 0):
        hidden = found.indices[held_out].tolist()
        gone = {*hidden, *((n + 60) % 120 for n in hidden), *(n ^ 1 for n in hidden)}
        assert 0 not in hidden
        assert [index for index, _ in found.all_but(held_out)] == sorted({*range(120)} - gone)
