"""Makes a model's inputs of examples, wherever they are stored."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from graft_trees.examples import Example, ListedExamples
from graft_trees.layout import InputLayout, InputTables
from graft_trees.parents import PAD
from graft_trees.schema import Field

SMALLEST_WIDTH = 16


class Examples(Protocol):
    """Examples in memory, or in a corpus."""

    def sizes(self, member: int) -> Any:
        """The nodes of each example's tree, or the length of its array."""

    def values(self, member: int, field: Field) -> list[Any]:
        """A field's rows, in any number of parts: arrays, tuples of strings or `CodedStrings`."""


def collate(
    examples: Examples,
    layout: InputLayout,
    tables: InputTables,
    join: Callable[[list[Any], Field], NDArray[Any]],
) -> list[NDArray[Any]]:
    """Returns an array of numbers for each of a model's inputs.

    Args:
        examples: Where the values come from.
        layout: Which of them the model takes.
        tables: The ids of the strings.
        join: Makes one array of an input's parts. `pad` makes a batch of examples in memory.
    """
    arrays: list[NDArray[Any]] = []
    for member, field in layout.inputs:
        parts = examples.values(member, field)
        if field.kind == "strings":
            parts = [*map(tables[len(arrays)].of, parts)]
        arrays.append(join(parts, field))
    return arrays


def batch(examples: Iterable[Example], vocabulary: Any = None, inputs: Any = None) -> Any:
    """Returns one batch's inputs as NumPy arrays, as `to_dataset` gives them.

    It takes microseconds, so use it to serve a model.

    Args:
        examples: Trees, or tuples of trees and NumPy arrays.
        vocabulary: A `StringLookup`, as from `tf_graft.trees.vocabulary`, or a list of labels in
            the order of their ids; a dict of those, by the name of each field of strings; or a
            tuple with one of these for each tree of an example.
        inputs: The names of the fields to give, or a list of names for each tree of an example.

    Returns:
        Without `inputs`, a tuple of each tree's labels, features and parents, less what is absent,
        and each array. With `inputs`, a dict for each tree; in a tuple, if the examples are tuples.
        Strings become ids. Parents and links are padded with `PAD`, and all else with 0.

    Raises:
        ValueError: With the tree and the field, if one lacks a field or differs from the others.

    Example:

    >>> tree = graft_trees.from_brackets("(a b c)")
    >>> labels, parents = graft_trees.batch([tree], ["", "[UNK]", "a", "b"])
    >>> labels[0, :5].tolist(), parents[0, :5].tolist()
    ([2, 3, 1, 0, 0], [-1, 0, 0, -2, -2])
    """
    listed = ListedExamples(examples)
    layout, tables = listed.layout(vocabulary, inputs)
    return layout.arrange(collate(listed, layout, tables, pad))


def padded_width(size: int) -> int:
    """A power of two, so that XLA compiles few shapes."""
    return 1 << (size - 1).bit_length() if size > SMALLEST_WIDTH else SMALLEST_WIDTH


def pad(examples: list[Any], field: Field) -> NDArray[Any]:
    """Stacks each example's rows."""
    _, kind, dtype, shape = field
    # For one tree, as a server gets it, these few calls are most of the time.
    longest = len(examples[0]) if len(examples) == 1 else max(map(len, examples))
    size: Any = len(examples), longest if kind == "array" else padded_width(longest)
    padded = np.zeros(size + shape[1:], dtype)
    if kind == "parents":
        padded.fill(PAD)
    for index, rows in enumerate(examples):
        if length := len(rows):
            padded[index, :length] = rows
    return padded if shape else padded[:, 0]
