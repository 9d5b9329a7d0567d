"""The value that the readers return."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graft_trees.floats import to_float32
from graft_trees.parents import ROOT

PRINTED_NODES = 200


class Tree:
    """Labelled nodes in the `"parents"` format. Immutable, hashable and picklable.

    Args:
        labels: A string for each node.
        parents: Each node's parent, or `ROOT`. Siblings are ordered by index.
        features: Optional numbers for each node: `[N, F]`, kept as float32. `None`, or a number
            too large for that, is an error. NaN is allowed.
        spans: Optionally, where each node stands in its source: `[N, 4]`, the line and column of
            its first character and of its last. They count from 1, in characters, and are 0 where
            unknown. Spans do not count in `==`.

    Example:

    >>> print(graft_trees.Tree(["+", "1", "*", "2", "3"], [-1, 0, 0, 2, 2]))
    +
      1
      *
        2
        3
    """

    __slots__ = ("_features", "_labels", "_parents", "_spans")

    def __init__(
        self,
        labels: Iterable[str],
        parents: ArrayLike,
        features: ArrayLike | None = None,
        spans: ArrayLike | None = None,
    ) -> None:
        self._labels = tuple(labels)
        if not all(issubclass(kind, str) for kind in set(map(type, self._labels))):
            stranger = next(label for label in self._labels if not isinstance(label, str))
            raise TypeError(f"labels must be strings, got {stranger!r}")
        self._parents = check_parents(np.asarray(parents), len(self._labels))
        self._features = None if features is None else _checked_features(features, self._labels)
        self._spans = None if spans is None else _checked_spans(np.asarray(spans), len(self))
        for array in self._parents, self._features, self._spans:
            if array is not None:
                array.flags.writeable = False

    @property
    def labels(self) -> tuple[str, ...]:
        """The label of each node."""
        return self._labels

    @property
    def parents(self) -> NDArray[np.int32]:
        """The parent of each node: int32 `[N]`."""
        return self._parents

    @property
    def features(self) -> NDArray[np.float32] | None:
        """The features of each node, if any: float32 `[N, F]`."""
        return self._features

    @property
    def spans(self) -> NDArray[np.int32] | None:
        """Each node's first line, first column, last line and last column, if any: `[N, 4]`."""
        return self._spans

    def walk(self) -> Iterator[tuple[int, int]]:
        """Yields `(node, depth)`, each node before its children.

        Example:

        >>> list(graft_trees.Tree(["leaf", "root"], [1, -1]).walk())
        [(1, 0), (0, 1)]
        """
        children: list[list[int]] = [[] for _ in range(len(self) + 1)]
        for node, parent in enumerate(self._parents.tolist()):
            children[parent].append(node)
        pending = [(root, 0) for root in reversed(children[ROOT])]
        while pending:
            node, depth = pending.pop()
            yield node, depth
            pending.extend((child, depth + 1) for child in reversed(children[node]))

    def __len__(self) -> int:
        return len(self._labels)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, (self._labels, self._parents, self._features, self._spans)

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self._labels[:8])) + (", ..." if len(self) > 8 else "")
        return f"<Tree of {len(self)} node{'s' * (len(self) != 1)}: {shown}>"

    def __str__(self) -> str:
        shown = itertools.islice(self.walk(), PRINTED_NODES)
        lines = ["  " * depth + self._labels[node] for node, depth in shown]
        if len(self) > PRINTED_NODES:
            lines.append(f"... and {len(self) - PRINTED_NODES} more nodes")
        return "\n".join(lines)

    def _key(self) -> tuple[Any, ...]:
        features = None if self._features is None else self._features.tobytes()
        return self._labels, self._parents.tobytes(), features


def check_parents(parents: NDArray[Any], count: int) -> NDArray[np.int32]:
    if parents.shape != (count,):
        raise ValueError(f"parents must have shape [{count}] like labels, got {parents.shape}")
    if count and parents.dtype.kind not in "iu":
        raise TypeError(f"parents must hold integers, got {parents.dtype}")
    if (stray := (parents < ROOT) | (parents >= count)).any():
        node = stray.argmax()
        raise ValueError(
            f"Node {node} has the parent {parents[node]}; expected 0..{count - 1} or ROOT (-1)"
        )
    parents = parents.astype(np.int32)
    if (parents >= np.arange(count)).any():
        # Doubling each step leaves every node at ROOT, unless it hangs from a cycle.
        ancestors = np.append(parents, ROOT)
        for _ in range(count.bit_length()):
            ancestors = ancestors[ancestors]
        if ancestors.max() != ROOT:
            raise ValueError(f"Node {ancestors.max()} is its own ancestor (a cycle)")
    return parents


def _checked_features(features: ArrayLike, labels: tuple[str, ...]) -> NDArray[np.float32]:
    def describe(node: int) -> str:
        label = f" ({labels[node]!r:.40})" if node < len(labels) else ""
        return f"the feature row of node {node}{label}"

    rows = to_float32(features, describe)
    if rows.ndim != 2 or len(rows) != len(labels):
        raise ValueError(f"features must have shape [{len(labels)}, F], got {rows.shape}")
    return rows


def _checked_spans(spans: NDArray[Any], count: int) -> NDArray[np.int32]:
    if spans.shape != (count, 4):
        raise ValueError(f"spans must have shape [{count}, 4], got {spans.shape}")
    if count and spans.dtype.kind not in "iu":
        raise TypeError(f"spans must hold integers, got {spans.dtype}")
    if count and not 0 <= spans.min() <= spans.max() < 2**31:
        node = ((spans < 0) | (spans >= 2**31)).any(1).argmax()
        raise ValueError(f"Node {node} has the span {spans[node]}; expected 0..{2**31 - 1}")
    return spans.astype(np.int32)
