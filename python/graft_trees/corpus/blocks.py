"""Turns rows of a shard into checked NumPy arrays, with no Python object for each node."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graft_trees.corpus.columns import LISTS, STRINGS, path_of
from graft_trees.field_checks import check_parents
from graft_trees.numbers import to_float32, to_numbers
from graft_trees.parents import ROOT
from graft_trees.schema import PARENTS, Field
from graft_trees.text import one_copy
from graft_trees.tree import Tree
from graft_trees.vocabularies import CodedStrings, unescape


@contextlib.contextmanager
def naming(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, LookupError, OSError, TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error


class Block:
    """Some rows of a shard. Errors name the shard, and count rows within it.

    Args:
        path: The shard's.
        first: The index of the first row in the shard.
        rows: Of the columns that were read.
        types: Those that the whole corpus gives to its columns of values.
    """

    def __init__(self, path: str, first: int, rows: pa.RecordBatch, types: pa.Schema) -> None:
        self._path, self._first, self._rows, self._types = path, first, rows, types
        self._sizes: dict[str, NDArray[np.int64]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def part(self, start: int, stop: int) -> "Block":
        return Block(self._path, self._first + start, self._rows[start:stop], self._types)

    def sizes(self, column: str) -> NDArray[np.int64]:
        """Returns the number of nodes in each tree, or the length of each list."""
        if column not in self._sizes:
            is_tree = column not in self._types.names
            with naming(self._path):
                lists = self._lists(column, PARENTS) if is_tree else self._rows[column]
                self._sizes[column] = _lengths(column + ".parents" * is_tree, lists)
        return self._sizes[column]

    def field(self, column: str, field: Field) -> Any:
        """Returns a row for each node of a column of trees; for strings, `CodedStrings`."""
        sizes, name = self.sizes(column), path_of(column, field)
        with naming(self._path):
            items = self._flatten(name, self._lists(column, field), sizes)
            if field.kind == "strings":
                return _coded(name, items)
            if field.kind == "parents":
                return self._parents(name, items, sizes)
            return _numbers(name, _dense(name, items), field)

    def values(self, column: str, nodes_of: str | None = None) -> NDArray[Any]:
        """Returns a row for each example; or one for each node of the trees in `nodes_of`."""
        sizes = None if nodes_of is None else self.sizes(nodes_of)
        with naming(self._path):
            array = self._rows[column].cast(self._types.field(column).type)
            return _dense(column, array if sizes is None else self._flatten(column, array, sizes))

    def array_rows(self, column: str, field: Field) -> NDArray[Any]:
        """Returns the rows of arrays that stand beside the trees, one array after another."""
        rows = self.values(column, column if field.shape else None)
        with naming(self._path):
            return _numbers(column, rows, field)

    def check_rows(self, column: str, rows: NDArray[Any], row: tuple[int, ...]) -> NDArray[Any]:
        """Returns the rows, if they have the shape with which the corpus began."""
        if len(rows) and rows.shape[1:] != row:
            raise ValueError(
                f"{self._path}: {column} has rows of shape {rows.shape[1:]}, but the corpus began "
                f"with {row}"
            )
        return rows

    def string_counts(self, column: str, field: Field) -> dict[str, int]:
        """Counts the trees that hold each string."""
        (distinct, codes), sizes = self.field(column, field), self.sizes(column)
        pairs = np.sort(np.repeat(np.arange(len(sizes)), sizes) * len(distinct) + codes)
        once = pairs[np.diff(pairs, prepend=-1) > 0]
        counts = np.bincount(once % max(len(distinct), 1), minlength=len(distinct)).tolist()
        return {label: count for label, count in zip(distinct, counts, strict=True) if count}

    def objects(self, column: str) -> list[Any]:
        with naming(self._path):
            return self._rows[column].to_pylist()

    def trees(self, column: str, fields: Mapping[str, Field]) -> list[Tree]:
        by_tree = {name: self._by_tree(column, field) for name, field in fields.items()}
        group_of, trees = {name: field.group for name, field in fields.items()}, []
        with naming(self._path):
            for row in range(len(self)):
                groups: dict[Any, Any] = {None: {}}
                for name, values in by_tree.items():
                    groups.setdefault(group_of[name], {})[name] = values[row]
                trees.append(Tree(**groups.pop(None), **groups))
        return trees

    def _by_tree(self, column: str, field: Field) -> list[Any]:
        if field.name == "spans":
            if self._rows[column].type.get_field_index("spans") < 0:  # Another shard has them.
                return [None] * len(self)
            with naming(self._path):
                return _spans(path_of(column, field), self._lists(column, field))
        rows = self.field(column, field)
        if field.kind == "strings":
            rows = np.array(list(map(one_copy, rows.distinct)), object)[rows.codes].tolist()
        bounds = itertools.pairwise([0, *np.cumsum(self.sizes(column)).tolist()])
        return [rows[start:stop] for start, stop in bounds]

    def _lists(self, column: str, field: Field) -> pa.Array:
        return pc.struct_field(self._rows[column], [*filter(None, [field.group]), field.name])

    def _flatten(self, name: str, lists: pa.Array, sizes: NDArray[np.int64]) -> pa.Array:
        if (odd := (lengths := _lengths(name, lists)) != sizes).any():
            row = odd.argmax()
            raise ValueError(
                f"{name} has {lengths[row]} rows for a tree of {sizes[row]} nodes, in row "
                f"{self._first + row}"
            )
        return lists.flatten()

    def _parents(self, name: str, items: pa.Array, sizes: NDArray[np.int64]) -> NDArray[np.int32]:
        parents = _dense(name, items)
        if not len(parents):
            return np.empty(0, np.int32)
        if parents.ndim != 1 or parents.dtype.kind not in "iu":
            raise ValueError(f"{name} must hold integers, got {items.type}")
        # A tree whose parents all come before their children is sound.
        starts = (np.cumsum(sizes) - sizes).astype(np.int32)
        indices = np.arange(len(parents), dtype=np.int32) - np.repeat(starts, sizes)
        doubtful = np.flatnonzero((parents >= indices) | (parents < ROOT))
        for row in np.unique(np.searchsorted(starts, doubtful, "right") - 1):
            try:
                check_parents(parents[starts[row] :][: sizes[row]], int(sizes[row]))
            except ValueError as error:
                raise ValueError(f"{name} of row {self._first + row}: {error}") from None
        return parents.astype(np.int32, copy=False)


def _coded(name: str, items: pa.Array) -> CodedStrings:
    if not len(items):
        return CodedStrings([], np.empty(0, np.int32))
    items = pc.dictionary_encode(items)
    if items.type.value_type not in STRINGS:
        raise ValueError(f"{name} must hold strings, got {items.type.value_type}")
    dictionary, codes = items.dictionary, _dense(name, items.indices)
    if len(dictionary) > len(codes):  # It is that of a whole row group.
        used, codes = np.unique(codes, return_inverse=True)
        dictionary = dictionary.take(used)
    return CodedStrings(list(map(unescape, dictionary.to_pylist())), codes)


def _numbers(name: str, rows: NDArray[Any], field: Field) -> NDArray[Any]:
    if not len(rows):
        return np.empty((0, 0) if field.name == "features" else 0, field.dtype)
    if rows.dtype == object:
        raise ValueError(f"{name} must hold numbers, got {rows.flat[0]!r:.40}")
    if field.name == "features" and rows.ndim != 2:
        raise ValueError(f"{name} must hold a list of numbers for each node")
    return (to_float32 if field.dtype == "float32" else to_numbers)(rows, lambda _: name)


def _spans(name: str, spans: pa.Array) -> list[Any]:
    if spans.null_count == len(spans):
        return [None] * len(spans)
    ends = np.cumsum(_lengths(name, present := spans.drop_null()))
    parts = iter(np.split(_dense(name, present.flatten()).reshape(-1, 4), ends))
    return [next(parts) if is_valid else None for is_valid in spans.is_valid().to_pylist()]


def _lengths(name: str, lists: pa.Array) -> NDArray[np.int64]:
    if not isinstance(lists.type, LISTS):
        raise ValueError(f"{name} must hold lists, got {lists.type}")
    return _dense(name, pc.list_value_length(lists)).astype(np.int64)


def _dense(name: str, array: pa.Array) -> NDArray[Any]:
    if array.null_count:
        raise ValueError(f"{name} holds a null")
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.float64())
    if not isinstance(array.type, LISTS):
        return array.to_numpy(zero_copy_only=False)
    lengths = _lengths(name, array)
    width = lengths.max(initial=0)
    if (lengths != width).any():
        raise ValueError(f"{name} holds lists of both {lengths.min()} and {width} items")
    items = _dense(name, array.flatten())
    return items.reshape(len(array), width, *items.shape[1:])
