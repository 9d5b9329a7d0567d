"""Writes a new release's fixtures: `python tests/write_release.py tests/releases/VERSION`."""

import json
import pickle
import sys
from pathlib import Path

import keras
import numpy as np

import tf_graft
from support import signatures, small_models
from support.plain_trees import as_plain, named_fields
from support.whole_model import batch, build, packed_parts, padded_parts
from tf_graft import layers, trees

# Labels that a file must escape are among them.
SOURCES = ["while n:\n    n -= 1", "é = '\\ud800'", "print('', 'a\\0')"]


def write_models(folder, model):
    labels, parents = batch(5, 7)
    model.save(folder / "model.keras")
    tf_graft.export(model, folder / "saved_model")
    np.savez(
        folder / "outputs.npz", labels=labels, parents=parents, output=model([labels, parents])
    )
    (folder / "ops.pbtxt").write_text(str(signatures.registered()))


def write_small_models(folder):
    folder.mkdir()
    outputs = {}
    for make in small_models.BUILDERS:
        name, model = make.__name__, make()
        outputs[name] = model(small_models.inputs_of(name))
        model.save(folder / f"{name}.keras")
        if name in ("edges", "ragged", "shared"):
            tf_graft.export(model, folder / name)
    np.savez(folder / "outputs.npz", **outputs)


def write_predictor(folder, model, reader):
    lookup = trees.vocabulary(map(reader, SOURCES), max_tokens=9)
    predictor = tf_graft.Predictor(model, lookup, reader)
    predictor.save(folder / "model.predictor")
    predictions = dict(zip(SOURCES, predictor(SOURCES).tolist(), strict=True))
    (folder / "predictions.json").write_text(json.dumps(predictions))


def write_corpus(folder, reader):
    examples = [
        trees.Tree(tree.labels, tree.parents, np.c_[: len(tree)] / 4, tree.spans)
        for tree in map(reader, SOURCES)
    ]
    trees.write_corpus(folder / "corpus", ({"tree": tree, "size": len(tree)} for tree in examples))
    (folder / "corpus.json").write_text(json.dumps(list(map(as_plain, examples))))
    (folder / "trees.pickle").write_bytes(pickle.dumps(examples))


def write_in_full(folder):
    """Trees with an attribute and a link, and a model that takes them, in each kind of file."""
    folder.mkdir()
    reader = trees.Reader("python", "full")
    examples = list(map(reader, SOURCES))
    lookups = {name: trees.vocabulary(examples, attribute=name) for name in ("labels", "field")}
    names = [*lookups, "parents", "previous_use"]
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in names}
    *ids, syntax = layers.Pack()([inputs[name] for name in names[:3]])
    uses = layers.PackLinks()([inputs["previous_use"], syntax])
    x = keras.layers.Add()([keras.layers.Embedding(32, 3)(each) for each in ids])
    pooled = layers.TreePool("sum")([layers.TreeConv(3)([x, uses]), syntax])
    predictor = tf_graft.Predictor(keras.Model(inputs, pooled), lookups, reader)
    predictor.save(folder / "model.predictor")
    predictor.export(folder / "model.onnx")
    trees.write_corpus(folder / "corpus", ({"tree": tree} for tree in examples))
    (folder / "trees.pickle").write_bytes(pickle.dumps(examples))
    saved = {"sources": SOURCES, "predictions": predictor(SOURCES).tolist()}
    saved["trees"] = [as_plain(tree) | named_fields(tree) for tree in examples]
    (folder / "expected.json").write_text(json.dumps(saved))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True)
    model, reader = build(padded_parts, packed_parts), trees.Reader("python", "tokens")
    write_models(folder, model)
    write_small_models(folder / "small")
    write_predictor(folder, model, reader)
    (folder / "reader.pickle").write_bytes(pickle.dumps(reader))
    write_corpus(folder, reader)
    write_in_full(folder / "in_full")
