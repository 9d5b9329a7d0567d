"""The value that the readers return."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graft_trees import field_checks, schema
from graft_trees.checks import check_integer
from graft_trees.numbers import int32_array
from graft_trees.parents import ROOT
from graft_trees.schema import Field

_NOTHING: Mapping[str, Any] = MappingProxyType({})
_GETTERS = {name: operator.attrgetter(f"_{name}") for name in ("labels", "parents")}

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
        attributes: More about each node, by name: a string for each, or numbers, `[N]` or `[N, F]`,
            kept as int32 or float32. An edge's label is an attribute of the child.
        links: More parents over the same nodes, by name: for each node, the index of another or
            `ROOT` for none. A link may have no cycle.

    Raises:
        ValueError: With the field's name, if it has the wrong length, an index out of range or a
            cycle, or if it is named `labels`, `parents`, `features` or `spans`.

    Example:

    >>> print(graft_trees.Tree(["+", "1", "*", "2", "3"], [-1, 0, 0, 2, 2]))
    +
      1
      *
        2
        3
    """

    __slots__ = ("_attributes", "_features", "_fields", "_labels", "_links", "_parents", "_spans")

    def __init__(
        self,
        labels: Iterable[str],
        parents: ArrayLike,
        features: ArrayLike | None = None,
        spans: ArrayLike | None = None,
        *,
        attributes: Mapping[str, Any] | None = None,
        links: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self._labels = labels = field_checks.check_labels(labels)
        self._parents = field_checks.check_parents(np.asarray(parents), len(labels))
        self._features = None if features is None else field_checks.check_features(features, labels)
        self._spans = None if spans is None else field_checks.check_spans(spans, len(labels))
        self._attributes = self._links = _NOTHING
        self._fields: tuple[Field, ...] | None = None
        if attributes is not None or links is not None:
            self.__setstate__((attributes, links))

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

    @property
    def attributes(self) -> Mapping[str, Any]:
        """Each attribute by name: a tuple of strings, or an int32 or float32 array."""
        return self._attributes

    @property
    def links(self) -> Mapping[str, NDArray[np.int32]]:
        """Each link by name: int32 `[N]`."""
        return self._links

    @property
    def fields(self) -> tuple[Field, ...]:
        """Describes all that the tree carries. `inputs=` chooses among their names."""
        if self._fields is None:
            features = {} if self._features is None else {"features": self._features}
            self._fields = _one_copy(
                schema.LABELS,
                *itertools.starmap(schema.field_of, features.items()),
                schema.PARENTS,
                *[schema.SPANS] * (self._spans is not None),
                *itertools.starmap(schema.field_of, self._attributes.items()),
                *(Field(name, "parents") for name in self._links),
            )
        return self._fields

    def subtree(self, node: int) -> "Tree":
        """Returns a node and all below it, in their old order. Links that leave it become `ROOT`.

        Args:
            node: The index of the new root.

        Raises:
            ValueError: If the index is out of range.

        Example:

        >>> graft_trees.from_brackets("(+ 1 (* 2 3))").subtree(2)
        <Tree of 3 nodes: '*', '2', '3'>
        """
        return self._keeping(np.flatnonzero(self._at_or_below([node], "node")))

    def without(self, nodes: Iterable[int]) -> tuple["Tree", NDArray[np.int64]]:
        """Prunes the nodes and all below them. Links to a node that is gone become `ROOT`.

        Args:
            nodes: The indices of the nodes to prune.

        Returns:
            The rest of the tree, and the old index of each of its nodes. Index an array of node
            targets with the latter.

        Raises:
            ValueError: If an index is out of range.

        Example:

        >>> graft_trees.from_brackets("(+ (* 2 3) 1)").without([1])
        (<Tree of 2 nodes: '+', '1'>, array([0, 4]))
        """
        if not np.iterable(nodes):
            raise TypeError(f"nodes must hold several indices, got {nodes!r}; put it in a list")
        kept = np.flatnonzero(~self._at_or_below(nodes, "each of nodes"))
        return self._keeping(kept), kept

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
        named = (dict(self._attributes), dict(self._links))
        built_in = self._labels, self._parents, self._features, self._spans
        return Tree, built_in, named if any(named) else None

    def __setstate__(self, named: tuple[Any, Any]) -> None:
        checked = field_checks.check_named(*named, len(self), self.__repr__)
        self._attributes, self._links = map(MappingProxyType, checked)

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
        if not self._labels:
            return ()
        features = None if self._features is None else self._features.tobytes()
        attributes, links = (
            frozenset((name, _hashable(values)) for name, values in named.items())
            for named in (self._attributes, self._links)
        )
        return self._labels, self._parents.tobytes(), features, attributes, links

    def _at_or_below(self, nodes: Iterable[int], name: str) -> NDArray[np.bool_]:
        # The last entry stands for ROOT.
        marked, ancestors = np.zeros(len(self) + 1, bool), np.append(self._parents, ROOT)
        marked[[check_integer(name, node, 0, len(self) - 1) for node in nodes]] = True
        while ancestors.max() != ROOT:  # Each round doubles the distance covered.
            marked |= marked[ancestors]
            ancestors = ancestors[ancestors]
        return marked[:-1]

    def _keeping(self, kept: NDArray[np.int64]) -> "Tree":
        # ROOT indexes the last entry, and so stays ROOT.
        moved = np.full(len(self) + 1, ROOT)
        moved[kept] = np.arange(len(kept))

        def rows(values: Any) -> Any:
            if isinstance(values, tuple):
                return [values[node] for node in kept.tolist()]
            return None if values is None else values[kept]

        return Tree(
            rows(self._labels),
            moved[self._parents[kept]],
            rows(self._features),
            rows(self._spans),
            attributes={name: rows(values) for name, values in self._attributes.items()},
            links={name: moved[link[kept]] for name, link in self._links.items()},
        )


def trusted_tree(
    labels: Iterable[str],
    parents: ArrayLike,
    features: ArrayLike | None = None,
    spans: ArrayLike | None = None,
    attributes: Mapping[str, Iterable[str]] = _NOTHING,
    links: Mapping[str, ArrayLike] = _NOTHING,
) -> Tree:
    """For the readers, whose trees are right by construction. Checking would double their time."""

    def frozen(values: Any, convert: Any = int32_array) -> Any:
        return None if values is None else field_checks.read_only(convert(values))

    tree = Tree.__new__(Tree)
    tree._labels, tree._parents, tree._fields = tuple(labels), frozen(parents), None
    tree._features, tree._spans = frozen(features, np.float32), frozen(spans)
    tree._attributes = tree._links = _NOTHING
    if attributes or links:
        tree._attributes = MappingProxyType({key: tuple(each) for key, each in attributes.items()})
        tree._links = MappingProxyType({key: frozen(each) for key, each in links.items()})
    return tree


def with_attributes(tree: Tree, arrays: Mapping[str, NDArray[Any]]) -> Tree:
    """Adds int32 or float32 arrays that are right by construction."""
    grown = trusted_tree(tree.labels, tree.parents, tree.features, tree.spans, links=tree.links)
    frozen = {name: field_checks.read_only(each) for name, each in arrays.items()}
    grown._attributes = MappingProxyType({**tree.attributes, **frozen})
    return grown


def values_of(trees: Iterable[Tree], field: Field) -> list[Any]:
    """Returns each tree's values of a field. A tree without nodes need not have the field."""
    if every_tree_has := _GETTERS.get(field.name):
        return list(map(every_tree_has, trees))
    if field.group is None:
        return [getattr(tree, field.name) if len(tree) else () for tree in trees]
    return [getattr(tree, field.group)[field.name] if len(tree) else () for tree in trees]


@functools.lru_cache(256)
def _one_copy(*fields: Field) -> tuple[Field, ...]:
    """Millions of trees then share one tuple."""
    return fields


def _hashable(values: Any) -> Any:
    return values if isinstance(values, tuple) else (values.dtype, values.shape, values.tobytes())
