"""Runs a model on examples, a batch at a time, and takes the padding off its outputs."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from graft_trees.batching import batch, padded_width
from graft_trees.tree import Tree
from tf_graft.predictor.inputs import Layout, arranged, check_model_takes, inputs_for
from tf_graft.predictor.output_axes import OutputAxes, output_axes

Example: TypeAlias = tuple[Tree, ...]


class Runner:
    """A model, traced once for all examples of one layout."""

    def __init__(self, model: Any, vocabulary: Any, layout: Layout) -> None:
        self.model, self.vocabulary, self.layout = model, vocabulary, layout
        self.inputs = inputs_for(layout, vocabulary is not None)
        check_model_takes(model, self.inputs)
        function = tf.function(
            lambda *tensors: self._dense_outputs(tensors),
            input_signature=[each.spec for each in self.inputs],
            autograph=False,
        )
        self._function = function.get_concrete_function()
        self.structure = self._function.structured_outputs
        self.axes = output_axes(self._dense_outputs, self.inputs)

    def call_model(self, tensors: Sequence[tf.Tensor]) -> Any:
        return self.model(arranged(self.model, self.inputs, tensors), training=False)

    def run(self, examples: list[Example], max_nodes: int) -> Any:
        order: list[int] = []
        batches = []
        for chosen in _deal(examples, max_nodes):
            order += chosen
            members = [examples[index] for index in chosen]
            found = zip(self.outputs(batch(members, self.vocabulary)), self.axes, strict=True)
            batches.append([_by_example(i, *each, members) for i, each in enumerate(found)])
        places = np.argsort(order)
        outputs: list[Any] = []
        for parts in zip(*batches, strict=True):
            if isinstance(parts[0], list):
                rows = [row for part in parts for row in part]
                outputs.append([rows[at].copy() for at in places])
            else:
                outputs.append(np.concatenate(parts)[places])
        if not tf.nest.is_nested(self.structure):
            return outputs[0]
        return tf.nest.pack_sequence_as(self.structure, outputs)

    def outputs(self, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        outputs = self._function(*map(tf.constant, arrays))
        return [each.numpy() for each in tf.nest.flatten(outputs)]

    def _dense_outputs(self, tensors: Sequence[tf.Tensor]) -> Any:
        return tf.nest.map_structure(_dense, self.call_model(tensors))


def real_part(axes: OutputAxes, example: Example) -> tuple[slice, ...]:
    """Indexes the later axes of one example's output."""
    sides = axes.padded_sides or ()
    return tuple(slice(None if side is None else len(example[side])) for side in sides)


def _by_example(index: int, output: NDArray[Any], axes: OutputAxes, examples: list[Example]) -> Any:
    """Returns an output for each tree as it is, and one for each node as a list of arrays."""
    if not axes.is_inferred:
        _check_no_axis_is_padded(index, output, examples)
    sizes = [1 if axes.packed_side is None else len(each[axes.packed_side]) for each in examples]
    if output.shape[:1] != (sum(sizes),):
        raise ValueError(
            f"The model's output {index} must have a row for each tree or for each node, but it "
            f"has shape {output.shape} where {sum(sizes)} rows are due. If the model packs only "
            "some of the nodes, end it with Unpack."
        )
    if axes.packed_side is not None:
        parts = zip(np.split(output, np.cumsum(sizes)[:-1]), examples, strict=True)
        return [rows[(slice(None), *real_part(axes, each))] for rows, each in parts]
    if axes.padded_sides is None:
        return output
    return [row[real_part(axes, each)] for row, each in zip(output, examples, strict=True)]


def _check_no_axis_is_padded(index: int, output: NDArray[Any], examples: list[Example]) -> None:
    widths = {padded_width(max(map(len, side))) for side in zip(*examples, strict=True)}
    if widths & set(output.shape[1:]):
        raise ValueError(
            f"TensorFlow cannot infer the shape of the model's output {index}, so it is unclear "
            f"whether {output.shape} holds padding. State the shape with tf.ensure_shape."
        )


def _dense(output: Any) -> tf.Tensor:
    return output.to_tensor() if isinstance(output, tf.RaggedTensor) else output


def _deal(examples: list[Example], max_nodes: int) -> Iterator[list[int]]:
    """Yields the indices of each batch's examples, which are of like size."""
    sizes = [max(map(len, example)) for example in examples]
    chosen: list[int] = []
    for index in sorted(range(len(sizes)), key=sizes.__getitem__):
        if chosen and (len(chosen) + 1) * padded_width(sizes[index]) > max_nodes:
            yield chosen
            chosen = []
        chosen.append(index)
    yield chosen
