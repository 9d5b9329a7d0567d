"""Writes a predictor as one ONNX file, which `graft_trees.OnnxPredictor` serves."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from graft_trees.layout import InputLayout
from graft_trees.parents import PAD, ROOT
from graft_trees.readers.reader import Reader
from graft_trees.serving import onnx_format
from graft_trees.vocabularies import Ids, Tables, labels_of
from tf_graft.exporting.onnx.examples import SIZES, accepted_examples
from tf_graft.exporting.onnx.write import onnx_contents, write_file
from tf_graft.exporting.signatures import FlatModel
from tf_graft.predictor.runner import Runner


def write(path: Path, runner: Runner, reader: Any, tables: list[Tables]) -> None:
    layout, structure = runner.layout, runner.structure
    indices = tf.nest.pack_sequence_as(structure, list(range(len(tf.nest.flatten(structure)))))
    description = {
        "version": onnx_format.VERSION,
        "readers": _settings(reader),
        "vocabularies": [{name: labels_of(ids) for name, ids in x.items()} for x in tables],
        "signature": runner.signature.as_json(),
        "outputs": onnx_format.describe_structure(indices),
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
    by_member = dict(zip(layout.trees, tables, strict=True))
    contents = onnx_contents(
        flat, lambda model: accepted_examples(model, specs, _batches(layout, by_member)), metadata
    )
    write_file(path, onnx_format.with_checksum(contents))


def _settings(reader: Any) -> Any:
    if isinstance(reader, tuple):
        return list(map(_settings, reader))
    return reader.get_config() if type(reader) is Reader else None


def _batches(layout: InputLayout, tables: dict[int, Tables]) -> Iterator[Sequence[NDArray[Any]]]:
    """Random trees. A model alone does not show if integers are a link, so both are tried."""
    rng = np.random.default_rng(0)
    for batch, nodes in SIZES:
        own = np.broadcast_to(np.arange(nodes), (batch, nodes))
        parents = np.where(own > 0, rng.integers(np.maximum(own, 1)), ROOT)
        parents[0, -2:] = PAD
        for as_links in False, True:
            arrays = []
            for member, field in layout.inputs:
                shape = [batch, *(size or nodes for size in field.shape)]
                ids: Ids | None = tables.get(member, {}).get(field.name)
                if field.name == "parents":
                    values: Any = parents
                elif ids is not None:
                    values = rng.integers(1, ids.size, shape) * (parents != PAD)
                elif field.dtype == "float32":
                    values = rng.uniform(0.1, 1, shape)
                else:
                    is_link = field.kind == "parents" or (as_links and field.shape == (None,))
                    values = np.minimum(parents, ROOT) if is_link else np.ones(shape)
                arrays.append(values.astype(field.dtype))
            yield arrays
