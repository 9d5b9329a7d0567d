"""Turns what `fit` is given into trees, with their targets and groups."""

import dataclasses
import heapq
import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from graft_trees import Function, Reader, Tree
from graft_trees.corpus.corpus import Corpus
from graft_trees.readers.fullest import is_empty

# At most so many nodes of a corpus are held in memory, which takes about 3 GB in all.
SAMPLE_NODES = 2**24
_NAMED_FAILURES = 20

Row = tuple[int, Tree]
"""A tree, with its index among the sources."""


@dataclasses.dataclass
class Examples:
    """The trees that are in memory, and a way to those of a corpus that did not fit.

    Attributes:
        trees: Each has nodes.
        indices: Where each stood among the sources.
        targets: One for each source, or `None`.
        groups: One for each source, or `None`.
        corpus: The whole, if `trees` is only a sample of it.
    """

    trees: list[Tree]
    indices: NDArray[np.int64]
    targets: Any
    groups: Any
    corpus: Corpus | None

    def at(self, places: Iterable[int]) -> list[Tree]:
        return [self.trees[place] for place in places]

    def all_but(self, held_out: NDArray[np.int64]) -> Iterator[Row]:
        """Yields the whole corpus, less the held-out trees, their twins and their groups."""
        assert self.corpus is not None
        twins = set(self.at(held_out))
        groups = set() if self.groups is None else set(self.groups[self.indices[held_out]])
        for index, tree in _rows(self.corpus):
            if tree not in twins and not (groups and self.groups[index] in groups):
                yield index, tree


def read_examples(
    sources: Any,
    targets: Any,
    groups: Any,
    *,
    reader: Reader | None,
    verbose: int,
    check_targets: Callable[[Any], NDArray[Any] | None],
    seed: int,
    keep_each_target: bool = False,
    name: str = "X",
) -> Examples:
    """Leaves out, with a warning, the sources that are empty or cannot be read."""
    if not isinstance(sources, Corpus):
        sources = listed(sources, name)
    targets, groups = _column(sources, targets, "y"), _column(sources, groups, "groups")
    targets = None if targets is None else check_targets(targets)
    corpus, failures = None, {}
    if isinstance(sources, Corpus):
        rows, is_whole = _sample(sources, targets if keep_each_target else None, seed)
        corpus = None if is_whole else sources
    else:
        rows = []
        for index, tree in enumerate(read_trees(sources, reader, verbose)):
            if isinstance(tree, Exception):
                failures[index] = str(tree)
            elif is_empty(tree, reader):
                failures[index] = "it is empty"
            else:
                rows.append((index, tree))
    causes = [f"{name}[{index}]: {cause}" for index, cause in failures.items()]
    if not rows:
        raise ValueError(". ".join([f"{name} holds no source that can be read", *causes[:1]]))
    if causes:
        more = [f"and {len(causes) - _NAMED_FAILURES} more"] * (len(causes) > _NAMED_FAILURES)
        heading = f"{len(causes)} of {len(sources)} sources cannot be read, and are left out:"
        warnings.warn("\n  ".join([heading, *causes[:_NAMED_FAILURES], *more]), stacklevel=4)
    indices, trees = zip(*rows, strict=True)
    return Examples(list(trees), np.array(indices), targets, groups, corpus)


def listed(sources: Any, name: str = "X") -> list[Any]:
    if isinstance(sources, str | bytes | os.PathLike | Mapping | Tree | Function):
        raise TypeError(f"{name} must hold several sources; put a single one in a list")
    if not np.iterable(sources) or getattr(sources, "ndim", 1) != 1:
        shape = getattr(sources, "shape", type(sources).__name__)
        raise ValueError(f"{name} must be a list, or one column, of sources; got {shape}")
    return list(sources)


def read_trees(sources: list[Any], reader: Reader | None, verbose: int) -> list[Tree | Exception]:
    found: list[Any] = [each.tree if isinstance(each, Function) else each for each in sources]
    unread = [index for index, each in enumerate(found) if not isinstance(each, Tree | Exception)]
    if not unread:
        return found
    if reader is None:
        raise TypeError(
            f"Source {unread[0]} is no Tree, so the estimator needs a language, as in "
            'Classifier("python")'
        )
    trees = reader.imap([found[index] for index in unread], progress=False)
    bar = tqdm(trees, "reading", len(unread), unit=" sources", disable=not verbose, delay=1)
    for tree, index in zip(bar, unread, strict=True):
        found[index] = tree
    return found


def all_trees(sources: list[Any], reader: Reader | None, verbose: int, first: int = 0) -> list[Any]:
    """Raises for a source that cannot be read. `first` is the index of the first among all."""
    trees = read_trees(sources, reader, verbose)
    for index, tree in enumerate(trees, first):
        if isinstance(tree, Exception):
            raise ValueError(f"cannot read X[{index}]: {tree}") from tree
    return trees


def _column(sources: Any, values: Any, name: str) -> Any:
    if values is None:
        return None
    if isinstance(column := values, str):
        if not isinstance(sources, Corpus):
            raise TypeError(f"{name}={column!r} names a column, but X is not a corpus")
        values = (row[column] for row in sources.rows([column]))
    array = np.asarray(values) if hasattr(values, "__array__") else np.fromiter(values, object)
    if array.shape not in ((len(sources),), (len(sources), 1)):
        raise ValueError(
            f"{name} must have one value for each of {len(sources)} sources, got shape "
            f"{array.shape}"
        )
    return array.ravel()


def _rows(corpus: Corpus) -> Iterator[Row]:
    if len(corpus.tree_columns) > 1:
        raise ValueError(f"An example is one tree, but the corpus has {corpus.tree_columns}")
    return (row for row in enumerate(corpus) if len(row[1]))  # type: ignore[misc]


def _sample(corpus: Corpus, classes: Any, seed: int) -> tuple[list[Row], bool]:
    """Returns random rows that fit into memory, with one of each class; and whether that is all."""
    chance = np.random.default_rng(seed)
    kept: list[tuple[float, int, Tree]] = []
    nodes, lowest, seen = 0, -1.0, set()
    for (index, tree), priority in zip(_rows(corpus), iter(chance.random, None), strict=False):
        if classes is not None and classes[index] not in seen:
            seen.add(classes[index])
            priority += 1
        if priority > lowest:
            heapq.heappush(kept, (priority, index, tree))
            nodes += len(tree)
        while nodes > SAMPLE_NODES and len(kept) > 1:
            lowest, _, dropped = heapq.heappop(kept)
            nodes -= len(dropped)
    return sorted((index, tree) for _, index, tree in kept), lowest < 0


def in_chunks(sources: Any, size: int) -> Iterator[list[Any]]:
    rest = iter(sources if isinstance(sources, Corpus) else listed(sources))
    while chunk := list(itertools.islice(rest, size)):
        yield chunk
