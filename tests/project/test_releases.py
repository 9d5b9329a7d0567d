"""What earlier releases saved must open whole. Never rewrite a fixture; add a folder."""

import json
import pickle
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from packaging.version import Version

import tf_graft
from support import signatures, small_models
from support.checks import assert_close
from support.paths import TESTS, matching
from support.plain_trees import as_plain, named_fields
from tf_graft import trees


def releases_with(name):
    folders = [path.parent for path in matching(TESTS / "releases", f"*/{name}")]
    return pytest.mark.parametrize("release", folders, ids=lambda path: path.name)


RELEASES = releases_with("ops.pbtxt")


def skip_on_an_older_keras(release):
    with zipfile.ZipFile(release / "model.keras") as archive:
        writer = json.loads(archive.read("metadata.json"))["keras_version"]
    if Version(keras.__version__).release[:2] < Version(writer).release[:2]:
        pytest.skip(f"Keras {keras.__version__} cannot read its own layers as {writer} saves them")


def assert_old_outputs(model, release):
    saved = np.load(release / "outputs.npz")
    assert_close(model([saved["labels"], saved["parents"]]), saved["output"])


@RELEASES
def test_saved_models_give_their_old_outputs(release):
    exported = tf.saved_model.load(release / "saved_model")
    assert_old_outputs(exported.serve, release)


@RELEASES
def test_saved_models_still_give_gradients(release):
    exported, saved = tf.saved_model.load(release / "saved_model"), np.load(release / "outputs.npz")
    with tf.GradientTape() as tape:
        output = exported.serve([saved["labels"], saved["parents"]])
    assert exported.trainable_variables
    for gradient in tape.gradient(output, exported.trainable_variables):
        values = tf.convert_to_tensor(gradient).numpy()
        assert np.isfinite(values).all()
        assert values.any()


@RELEASES
def test_keras_files_give_their_old_outputs(release):
    skip_on_an_older_keras(release)
    assert_old_outputs(keras.saving.load_model(release / "model.keras"), release)


def small_models_in(pattern):
    paths = matching(TESTS / "releases", f"*/small/{pattern}")
    return pytest.mark.parametrize("path", paths, ids=lambda path: "/".join(path.parts[-3:]))


def assert_old_small_outputs(model, path):
    saved = np.load(path.parent / "outputs.npz")[path.stem]
    assert_close(model(small_models.inputs_of(path.stem)), saved)


@small_models_in("*.keras")
def test_small_keras_files_give_their_old_outputs_also_when_saved_again(path, tmp_path):
    skip_on_an_older_keras(path.parents[1])
    model = keras.saving.load_model(path)
    assert_old_small_outputs(model, path)
    model.save(tmp_path / "again.keras")
    assert_old_small_outputs(keras.saving.load_model(tmp_path / "again.keras"), path)


@small_models_in("*/saved_model.pb")
def test_small_saved_models_give_their_old_outputs(path):
    exported = tf.saved_model.load(path.parent)
    assert_old_small_outputs(exported.serve, path.parent)


@releases_with("trees.pickle")
def test_pickled_trees_open_whole(release):
    saved = json.loads((TESTS / "releases/0.2.0/corpus.json").read_text())
    if release.name == "0.1.0":  # Its trees had no spans.
        saved = [tree | {"spans": None} for tree in saved]
    opened = pickle.loads((release / "trees.pickle").read_bytes())
    assert list(map(as_plain, opened)) == saved


@releases_with("model.predictor")
def test_predictors_give_their_old_predictions(release):
    skip_on_an_older_keras(release)
    saved = json.loads((release / "predictions.json").read_text())
    predictor = tf_graft.Predictor.load(release / "model.predictor")
    assert_close(predictor(list(saved)), list(saved.values()))


@releases_with("corpus")
def test_corpora_give_their_old_trees_and_columns(release):
    saved = json.loads((release / "corpus.json").read_text())
    corpus = trees.read_corpus(release / "corpus")
    assert list(map(as_plain, corpus)) == saved
    batches = trees.to_dataset(corpus, "size", vocabulary=trees.vocabulary(corpus), seed=0)
    sizes = np.concatenate([targets for _, targets in batches])
    assert sorted(sizes) == sorted(len(tree["labels"]) for tree in saved)


@releases_with("in_full")
def test_attributes_and_links_open_from_every_kind_of_file(release):
    folder = release / "in_full"
    saved = json.loads((folder / "expected.json").read_text())
    read = map(trees.Reader("python", "full"), saved["sources"])
    unpickled = pickle.loads((folder / "trees.pickle").read_bytes())
    for opened in read, unpickled, trees.read_corpus(folder / "corpus"):
        assert [as_plain(tree) | named_fields(tree) for tree in opened] == saved["trees"]
    assert_close(trees.OnnxPredictor(folder / "model.onnx")(saved["sources"]), saved["predictions"])
    skip_on_an_older_keras(release)
    predictor = tf_graft.Predictor.load(folder / "model.predictor")
    assert_close(predictor(saved["sources"]), saved["predictions"])


def test_this_version_has_its_fixtures():
    assert (TESTS / "releases" / tf_graft.__version__ / "ops.pbtxt").exists()


@RELEASES
def test_op_signatures_stay_compatible(release):
    old_ops = text_format.Parse((release / "ops.pbtxt").read_text(), signatures.OpList()).op
    current = {op.name: op for op in signatures.registered().op}
    assert old_ops
    for old in old_ops:
        assert signatures.breaks(old, current[old.name]) == [], old.name


@releases_with("reader.pickle")
def test_pickled_readers_open(release):
    assert pickle.loads((release / "reader.pickle").read_bytes()) == trees.Reader(
        "python", "tokens"
    )
