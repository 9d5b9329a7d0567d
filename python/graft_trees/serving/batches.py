"""Runs a model a batch at a time, and gives each example its part of the outputs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graft_trees.batching import collate, pad, padded_width
from graft_trees.examples import ListedExamples
from graft_trees.layout import InputTables
from graft_trees.serving.signature import OutputAxes, Signature


def predict(
    compute: Callable[[list[NDArray[Any]]], Sequence[NDArray[Any]]],
    signature: Signature,
    examples: ListedExamples,
    tables: InputTables,
    max_nodes: int,
) -> list[Any]:
    """Returns each output: one array if it is for each tree, else an array for each example.

    Args:
        compute: Gives the model's flat outputs for its flat inputs.
        signature: The model's.
        examples: In any number.
        tables: The ids of the strings.
        max_nodes: Bounds B times N in each batch.
    """
    layout = signature.layout
    sizes = np.array([examples.sizes(member) for member in range(layout.members)]).T
    order: list[int] = []
    batches = []
    for chosen in _deal(sizes[:, layout.trees].max(1).tolist(), max_nodes):
        order += chosen
        inputs = collate(examples.chosen(chosen), layout, tables, pad)
        widths = {each.shape[1] for each in inputs if each.ndim > 1}
        outputs = enumerate(zip(compute(inputs), signature.outputs, strict=True))
        batches.append([_by_example(i, *each, sizes[chosen], widths) for i, each in outputs])
    places = np.argsort(order)
    return [_in_order(parts, places) for parts in zip(*batches, strict=True)]


def real_part(axes: OutputAxes, sizes: Sequence[int]) -> tuple[slice, ...]:
    """Indexes the later axes of one example's output, given the sizes of its members."""
    return tuple(slice(None if each is None else sizes[each]) for each in axes.padded or ())


def _deal(sizes: list[int], max_nodes: int) -> Iterator[list[int]]:
    """Yields the indices of each batch's examples, which are of like size."""
    chosen: list[int] = []
    for index in sorted(range(len(sizes)), key=sizes.__getitem__):
        if chosen and (len(chosen) + 1) * padded_width(sizes[index]) > max_nodes:
            yield chosen
            chosen = []
        chosen.append(index)
    yield chosen


def _by_example(
    index: int, output: NDArray[Any], axes: OutputAxes, sizes: NDArray[Any], widths: set[int]
) -> Any:
    """Returns an output for each tree as it is, and one for each node as a list of arrays."""
    if not axes.is_inferred and widths & set(output.shape[1:]):
        raise ValueError(
            f"TensorFlow cannot infer the shape of the model's output {index}, so it is unclear "
            f"whether {output.shape} holds padding. State the shape with tf.ensure_shape."
        )
    due = len(sizes) if axes.packed is None else sizes[:, axes.packed].sum()
    if output.shape[:1] != (due,):
        raise ValueError(
            f"The model's output {index} must have a row for each tree or for each node, but it "
            f"has shape {output.shape} where {due} rows are due. If the model packs only some of "
            "the nodes, end it with Unpack."
        )
    if axes.packed is not None:
        parts = zip(np.split(output, np.cumsum(sizes[:-1, axes.packed])), sizes, strict=True)
        return [rows[(slice(None), *real_part(axes, own))] for rows, own in parts]
    if axes.padded is None:
        return output
    return [row[real_part(axes, own)] for row, own in zip(output, sizes, strict=True)]


def _in_order(parts: Sequence[Any], places: NDArray[Any]) -> Any:
    if not isinstance(parts[0], list):
        return np.concatenate(parts)[places]
    rows = [row for part in parts for row in part]
    return [rows[place].copy() for place in places]
