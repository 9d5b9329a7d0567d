"""Writes a predictor as one ONNX file, which `graft_trees.OnnxPredictor` serves."""

import json
from pathlib import Path
from typing import Any

import tensorflow as tf

from graft_trees.readers.reader import Reader
from graft_trees.serving import onnx_format
from graft_trees.vocabularies import labels_of, tables_of
from tf_graft.exporting.onnx.examples import SIZES, accepted_examples
from tf_graft.exporting.onnx.write import onnx_contents, write_file
from tf_graft.exporting.signatures import FlatModel
from tf_graft.predictor.archive import Contents
from tf_graft.predictor.inputs import tables_by_input
from tf_graft.predictor.made_up import random_batches
from tf_graft.predictor.runner import Runner
from tf_graft.predictor.specs import terms_of


def write(path: Path, runner: Runner, predictor: Contents) -> None:
    layout, structure = runner.layout, runner.structure
    tables = tables_of(predictor.vocabulary, len(layout.trees))
    indices = tf.nest.pack_sequence_as(structure, list(range(len(tf.nest.flatten(structure)))))
    terms = terms_of(predictor.model)
    description = {
        "version": onnx_format.VERSION,
        "readers": _settings(predictor.reader),
        "vocabularies": [{name: labels_of(ids) for name, ids in x.items()} for x in tables],
        "signature": runner.signature.as_json(),
        "outputs": onnx_format.describe_structure(indices),
        "classes": predictor.classes,
        "grammars": predictor.grammars,
        "terms": terms and terms.get_config(),
    }
    metadata = {
        onnx_format.DESCRIPTION_KEY: json.dumps(description),
        onnx_format.CHECKSUM_KEY: onnx_format.BLANK_CHECKSUM,
    }
    specs = [
        tf.TensorSpec([None, *field.shape], field.dtype, f"input_{index}")
        for index, (_, field) in enumerate(layout.inputs)
    ]
    flat = FlatModel(lambda *tensors: tf.nest.flatten(runner.dense_outputs(tensors)), specs)
    batches = random_batches(layout, tables_by_input(layout, predictor.vocabulary), SIZES)
    contents = onnx_contents(flat, lambda model: accepted_examples(model, specs, batches), metadata)
    write_file(path, onnx_format.with_checksum(contents))


def _settings(reader: Any) -> Any:
    if isinstance(reader, tuple):
        return list(map(_settings, reader))
    if reader is None:
        return onnx_format.NO_READER
    return reader.get_config() if type(reader) is Reader else None
