"""Pads examples into one batch."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from graft_trees.labels import ids_of
from graft_trees.parents import PAD
from graft_trees.tree import Tree

Example: TypeAlias = Tree | tuple[Tree, ...]

SMALLEST_WIDTH = 16
NO_INPUTS = "The trees have no features, so pass a vocabulary for their labels"


def batch(examples: Iterable[Example], vocabulary: Any = None) -> tuple[NDArray[Any], ...]:
    """Returns one batch's inputs as NumPy arrays, exactly as `to_dataset` gives them.

    It takes microseconds, so use it to serve a model.

    Args:
        examples: Trees, or tuples of trees.
        vocabulary: A `StringLookup`, as from `tf_graft.trees.vocabulary`.

    Example:

    >>> tree = graft_trees.from_brackets("(a b c)")
    >>> labels, parents = graft_trees.batch([tree], tf_graft.trees.vocabulary([tree]))
    >>> labels[0, :5].tolist(), parents[0, :5].tolist()
    ([2, 3, 4, 0, 0], [-1, 0, 0, -2, -2])
    """
    inputs: list[NDArray[Any]] = []
    for trees in sides(examples):
        shape = len(trees), padded_width(max(map(len, trees)))
        if vocabulary is not None:
            id_of = ids_of(vocabulary).__getitem__
            inputs.append(_pad([list(map(id_of, t.labels)) for t in trees], shape, np.int32, 0))
        if (width := feature_width(trees)) is not None:
            inputs.append(_pad([tree.features for tree in trees], (*shape, width), np.float32, 0))
        elif vocabulary is None:
            raise ValueError(NO_INPUTS)
        inputs.append(_pad([tree.parents for tree in trees], shape, np.int32, PAD))
    return tuple(inputs)


def _pad(rows: list[Any], shape: tuple[int, ...], dtype: Any, padding: int) -> NDArray[Any]:
    padded = np.empty(shape, dtype)
    padded.fill(padding)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return padded


def padded_width(size: int) -> int:
    """A power of two, so that XLA compiles few shapes."""
    return max(SMALLEST_WIDTH, 1 << (size - 1).bit_length())


def trees_of(example: Any, index: int) -> Sequence[Tree]:
    if isinstance(example, Tree):
        return (example,)
    trees = example if isinstance(example, tuple | list) and example else [example]
    for tree in trees:
        if not isinstance(tree, Tree):
            got = repr(tree) if isinstance(tree, Exception) else type(tree).__name__
            raise TypeError(f"trees[{index}] must be a Tree or a tuple of them, got {got}")
    return trees


def sides(examples: Iterable[Example]) -> list[tuple[Tree, ...]]:
    """Returns every example's first tree, then every example's second, and so on."""
    if isinstance(examples, Tree):
        raise TypeError("expected several trees, but got one; put it in a list")
    rows = [trees_of(example, index) for index, example in enumerate(examples)]
    if not rows:
        raise ValueError("trees is empty")
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(f"trees[0] holds {len(rows[0])} trees, but trees[{index}] {len(row)}")
    return list(zip(*rows, strict=True))


def feature_width(trees: Sequence[Tree]) -> int | None:
    widths = [None if tree.features is None else tree.features.shape[1] for tree in trees]
    for index, width in enumerate(widths):
        if width != widths[0]:
            raise ValueError(f"trees[0] has {widths[0]} features, but trees[{index}] {width}")
    return widths[0]
