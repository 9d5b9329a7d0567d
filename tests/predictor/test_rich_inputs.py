"""Models on attributes, links and arrays: from a corpus to a saved predictor and both exports."""

import json
import zipfile

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

import tf_graft
from support.batches import rich_trees
from support.checks import assert_close
from support.predictors import LOOKUP, READER, SIZE, SOURCES, TREES, index_inputs, plan
from tf_graft import ROOT, Predictor, layers, trees
from tf_graft.predictor import runner

pytestmark = pytest.mark.slow

K = keras.layers
NAMES = ["labels", "role", "use", "parents"]
FOREST = rich_trees(np.random.default_rng(0), 200)


def follows_a_left_node(tree):
    """Only the attribute and the link together tell this."""
    return np.append(np.array(tree.attributes["role"]) == "left", False)[tree.links["use"]]


def reloaded(predictor, folder):
    predictor.save(folder / "my.predictor")
    return Predictor.load(folder / "my.predictor")


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    trees.write_corpus(folder, ({"tree": t, "y": follows_a_left_node(t)} for t in FOREST[20:]))
    corpus = trees.read_corpus(folder)
    lookups = {name: trees.vocabulary(corpus, attribute=name) for name in NAMES[:2]}
    keras.utils.set_random_seed(0)
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in NAMES}
    labels, roles, syntax = layers.Pack()([inputs["labels"], inputs["role"], inputs["parents"]])
    x = K.Embedding(9, 8)(labels) + K.Embedding(9, 8)(roles)
    earlier = layers.TreeAggregate("parent")([x, layers.PackLinks()([inputs["use"], syntax])])
    model = keras.Model(inputs, K.Dense(1, "sigmoid")(earlier))
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
    data = trees.to_dataset(corpus, node_targets="y", vocabulary=lookups, inputs=NAMES, seed=0)
    model.fit(data, epochs=8, shuffle=False, verbose=0)
    return Predictor(model, lookups, READER)


def test_a_model_learns_from_an_attribute_and_a_link_and_is_shipped(tagger, tmp_path):
    for tree, scores in zip(FOREST[:20], reloaded(tagger, tmp_path)(FOREST[:20]), strict=True):
        assert ((scores[:, 0] > 0.5) == follows_a_left_node(tree)).all()


def test_an_attribute_is_explained(tagger):
    roles = {"role": ["right", "left", "right"]}
    tree = trees.Tree("aaa", [ROOT, 0, 0], attributes=roles, links={"use": [ROOT, ROOT, 1]})
    assert_close(tagger.importance(tree), [0.0, 1.0, 0.0])


@pytest.mark.parametrize("form", ["keras", "native", "portable", "onnx"])
def test_it_is_exported(tagger, tmp_path, form):
    model, batch = tagger.model, trees.batch(FOREST[:5], tagger.vocabulary, NAMES)
    if form == "keras":
        model.save(tmp_path / "m.keras")
        run = keras.saving.load_model(tmp_path / "m.keras")
    elif form == "onnx":
        tf_graft.export(model, tmp_path / "m.onnx", format="onnx")
        session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
        run = lambda inputs: session.run(None, inputs)[0]  # noqa: E731
    else:
        tf_graft.export(model, tmp_path, portable=form == "portable")
        run = (loaded := tf.saved_model.load(tmp_path)).serve
        assert loaded.signatures
    assert_close(run(batch), model(batch))
    with pytest.raises(Exception, match="PAD exactly where"):
        run(batch | {"use": np.full_like(batch["use"], ROOT)})


def test_a_source_that_lacks_a_field_is_named(tagger):
    with pytest.raises(ValueError, match=r"sources\[0\] has .*'role'.* sources\[1\] has no 'role'"):
        tagger([FOREST[0], "pass"])
    with pytest.raises(ValueError, match=r"a dict of .*'role'.*, but each source gives"):
        tagger(["pass"])


def ranker(by_name):
    """Which of two plans is faster, under a query's settings."""
    keras.utils.set_random_seed(0)
    conv, sides, pooled = layers.TreeConv(4, activation="relu"), [], []
    for side in "ab":
        features = keras.Input((None, 12), name=f"features_{side}")
        parents = keras.Input((None,), dtype="int32", name=f"parents_{side}")
        sides += [{"parents": parents, "features": features}] if by_name else [features, parents]
        rows, forest = layers.Pack()([features, parents])
        pooled.append(layers.TreePool()([conv([rows, forest]), forest]))
    settings = keras.Input((2,), name="settings")
    return keras.Model([*sides, settings], K.Dense(1)((pooled[0] - pooled[1]) * settings[:, :1]))


@pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")
@pytest.mark.parametrize("by_name", [False, True])
def test_a_ranker_takes_two_plans_and_a_vector_of_settings(by_name, rng, tmp_path):
    counts, signs = 10 ** rng.permuted(np.tile([1, 2, 3], (96, 1)), axis=1), rng.choice([-1, 1], 96)
    sources = [
        (plan(int(a)), plan(int(b)), np.array([s, 0.5]))
        for (a, b, _), s in zip(counts, signs, strict=True)
    ]
    truth = (counts[:, 0] > counts[:, 1]) == (signs > 0)
    read, model = trees.Reader("explain"), ranker(by_name)
    rows = ({"plans": (read(a), read(b)), "settings": s} for a, b, s in sources)
    trees.write_corpus(tmp_path / "c", (row | {"y": y} for row, y in zip(rows, truth, strict=True)))
    options = {"extra_inputs": ["settings"], "inputs": ["features", "parents"] if by_name else None}
    data = trees.to_dataset(trees.read_corpus(tmp_path / "c"), "y", seed=0, **options)
    model.compile(keras.optimizers.Adam(0.05), keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(data, epochs=10, shuffle=False, verbose=0)
    shipped = reloaded(Predictor(model, None, read), tmp_path)
    assert ((shipped(sources)[:, 0] > 0) == truth).all()
    assert [len(each) for each in shipped.importance(sources[0])] == [1, 1]
    with pytest.raises(ValueError, match=r"'settings' takes float32 \(None, 2\).* shape \(3,\)"):
        shipped([(*sources[0][:2], np.ones(3))])
    tf_graft.export(model, tmp_path / "m.onnx", format="onnx")
    assert len(onnxruntime.InferenceSession(tmp_path / "m.onnx").get_inputs()) == 5


def test_each_tree_has_its_own_reader_and_vocabulary(tmp_path):
    inputs = index_inputs(5)
    words, code, sentence = inputs[0], inputs[1:3], inputs[3:]
    model = keras.Model(inputs, [words + 0, layers.Pack()(code)[0], layers.Pack()(sentence)[0]])
    readers, vocabularies = (READER, trees.Reader("brackets")), (LOOKUP, ["", "[UNK]", "b", "a"])
    shipped = reloaded(Predictor(model, vocabularies, readers), tmp_path)
    assert (shipped.reader, shipped.vocabulary[1]) == (readers, vocabularies[1])
    for ids in [[5, 6, 7], [8]], [[1], [2]]:
        found = shipped([(np.array(each), "pass", "(a b c)") for each in ids])
        assert [each.tolist() for each in found[0]] == ids
        assert found[1][0].tolist() == LOOKUP(["Module", "Pass"]).numpy().tolist()
        assert found[2][1].tolist() == [3, 2, 1]
    with pytest.raises(ValueError, match=r"2 readers, but sources\[0\] holds 1 trees"):
        shipped(["pass"])


@keras.saving.register_keras_serializable("tests")
class ByName(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.encode, self.head = layers.TreeEncoder(SIZE, 4, 3), K.Dense(2)

    def call(self, inputs):
        tree, settings = inputs
        return self.head(tf.concat([self.encode([tree["labels"], tree["parents"]]), settings], 1))


def test_a_subclassed_model_is_told_its_names(tmp_path):
    names, sources = ["labels", "parents"], [(tree, np.ones(2)) for tree in TREES]
    expected = (model := ByName())(trees.batch(sources, LOOKUP, names))
    predictor = Predictor(model, LOOKUP, READER, inputs=names)
    assert_close(predictor(sources), expected)
    assert_close(reloaded(predictor, tmp_path)(sources), expected)


@pytest.mark.parametrize("was_called", [False, True])
def test_the_signature_is_worked_out_once_and_stored(tmp_path, monkeypatch, was_called):
    inputs = index_inputs()
    predictor = Predictor(keras.Model(inputs, layers.Pack()(inputs)[0]), LOOKUP, READER)
    if was_called:
        predictor(SOURCES)
    loaded = reloaded(predictor, tmp_path)
    with zipfile.ZipFile(tmp_path / "my.predictor") as archive:
        signature = json.loads(archive.read("predictor.json"))["signature"]
    assert [each["name"] for each in signature["inputs"]] == ["labels", "parents"]
    monkeypatch.setattr(runner, "output_axes", None)
    assert list(map(len, loaded(SOURCES))) == list(map(len, TREES))
