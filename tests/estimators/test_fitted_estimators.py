"""The estimators from sources to their files."""

import doctest
import pickle
import random

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import graft_trees
import tf_graft
from support.programs import programs
from tf_graft.estimators import Classifier, Embedder, Regressor, examples
from tf_graft.estimators.retrieval import map_at_r

pytestmark = pytest.mark.slow

SOURCES, KINDS = programs(6)
NEW, NEW_KINDS = programs(4, seed=1)
SIZES = {"loop": 1.0, "call": 30.0, "table": 1000.0}
CASES = {
    "classes": (Classifier("python", verbose=0), KINDS, "predict_proba"),
    "numbers": (Regressor("python", log=True, verbose=0), [*map(SIZES.get, KINDS)], "predict"),
    "vectors": (Embedder("python", verbose=0), None, "transform"),
    "vectors of classes": (Embedder("python", verbose=0), KINDS, "transform"),
}


@pytest.mark.parametrize("name", CASES)
def test_from_sources_to_every_file(name, tmp_path, capfd):
    unfitted, targets, method = CASES[name]
    states = random.getstate(), np.random.get_state()[1].tolist()
    model = clone(unfitted).fit(SOURCES, targets)
    assert states == (random.getstate(), np.random.get_state()[1].tolist())
    assert "steps" not in capfd.readouterr().err

    outputs = getattr(model, method)(NEW)
    if name == "classes":
        assert model.predict(NEW).tolist() == NEW_KINDS
        np.testing.assert_allclose(outputs.sum(1), 1, 1e-5)
        assert model.held_out_scores_["constant"] == pytest.approx(1 / 3)
    elif name == "numbers":
        assert r2_score(np.log([*map(SIZES.get, NEW_KINDS)]), np.log(outputs)) > 0.95
    else:
        np.testing.assert_allclose(np.linalg.norm(outputs, axis=1), 1, 1e-5)
        assert map_at_r(outputs @ outputs.T, np.array(NEW_KINDS)) == 1
    assert getattr(model, method)([]).shape == (0, *outputs.shape[1:])
    assert sum(model.explain(NEW[0]).values()) == pytest.approx(1)
    with pytest.raises(ValueError, match=r"cannot read X\[1\]"):
        getattr(model, method)(["x", "("])

    model.save(tmp_path / "model")
    model.export(tmp_path / "model.onnx")
    loaded = type(model).load(tmp_path / "model")
    assert (loaded.get_params(), loaded.weights_) == (model.get_params(), model.weights_)
    for other in loaded, pickle.loads(pickle.dumps(model)), clone(model).fit(SOURCES, targets):
        np.testing.assert_array_equal(getattr(other, method)(NEW), outputs)
    for served in (
        graft_trees.OnnxPredictor(tmp_path / "model.onnx"),
        tf_graft.Predictor.load(tmp_path / "model"),
    ):
        np.testing.assert_allclose(served(NEW), outputs, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(served([served.reader(NEW[0])]), outputs[:1], 1e-4, 1e-5)
    with pytest.raises(ValueError, match=f"{type(model).__name__}.load opens it"):
        (Embedder if name == "classes" else Classifier).load(tmp_path / "model")


@pytest.mark.parametrize("kind", [Classifier, Regressor, Embedder])
def test_the_example_in_the_docstring(kind):
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {"tf_graft": tf_graft}, "", None, 0)
    assert tuple(doctest.DocTestRunner().run(example)) == (0, 3)


def test_untidy_data_gives_a_sound_model(capfd):
    sources, _ = programs(30)
    sources = ["def (", "# Nothing.", None, *sources[:34], sources[-1]]
    targets = [7, 8, 9, *[0] * 30, *[1] * 4, 2]
    with (
        pytest.warns(UserWarning, match=r"(?s)3 of 38 .*X\[0\]: .*X\[1\]: it is empty.*X\[2\]"),
        pytest.warns(UserWarning, match=r"no example was held out: \[2\]"),
    ):
        model = Classifier("python").fit(sources, targets, unlabeled=programs(20, seed=2)[0])
    assert "training 6 of 6: 100%" in capfd.readouterr().err
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.predict(NEW).tolist() == [0] * 4 + [1] * 4 + [2] * 4


def test_a_class_within_one_group_is_learned():
    sources, kinds = (each[:56] for each in programs(50))
    with pytest.warns(UserWarning, match=r"no example was held out: \['call'\]"):
        model = Classifier("python", verbose=0).fit(sources, kinds, np.arange(56) // 10)
    assert model.predict(NEW[:8]).tolist() == NEW_KINDS[:8]


def test_a_corpus_larger_than_the_sample(tmp_path, monkeypatch):
    reader, (sources, kinds) = graft_trees.Reader("python", "tokens"), programs(40)
    rows = zip(map(reader, sources), kinds, strict=True)
    graft_trees.write_corpus(tmp_path, ({"tree": tree, "kind": kind} for tree, kind in rows))
    monkeypatch.setattr(examples, "SAMPLE_NODES", 600)
    corpus = graft_trees.read_corpus(tmp_path)
    model = Classifier(reader, verbose=0).fit(corpus, "kind")
    assert (model.score(NEW, NEW_KINDS), model.predict(corpus).tolist()) == (1, kinds)


def test_numbers_on_the_nodes_count(rng):
    sizes = rng.uniform(0, 10, 200)
    trees = [graft_trees.Tree("ab", [-1, 0], [[1], [each]]) for each in sizes]
    model = Regressor(verbose=0).fit(trees[:150], 3 * sizes[:150])
    assert model.score(trees[150:], 3 * sizes[150:]) > 0.98
    assert model.held_out_scores_["linear"] < 0.1


def test_an_embedder_holds_out_whole_classes():
    operators = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "|", "^", "&"]
    sources = [f"f(x {each} {n}, y {each} z)" for each in operators for n in range(3)]
    classes = np.repeat(range(12), 3)
    vectors = Embedder("python", verbose=0).fit_transform(iter(sources), classes)
    assert map_at_r(vectors @ vectors.T, classes) > 0.8


def test_in_a_pipeline_under_cross_validation():
    pipeline = make_pipeline(Embedder("python", verbose=0), LogisticRegression())
    assert cross_val_score(pipeline, SOURCES, KINDS, cv=2, error_score="raise").tolist() == [1, 1]


def test_in_a_pipeline_for_regression():
    sizes = {"loop": 0.5, "call": 1.5, "table": 2.5}
    pipeline = make_pipeline(Embedder("python", verbose=0), Ridge(0.01))
    pipeline.fit(SOURCES, [*map(sizes.get, KINDS)])
    assert pipeline.score(NEW, [*map(sizes.get, NEW_KINDS)]) > 0.8
