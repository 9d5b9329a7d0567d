"""Turns rows of a shard into checked NumPy arrays, with no Python object for each node."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graft_trees.floats import to_float32
from graft_trees.labels import unescape
from graft_trees.parents import ROOT
from graft_trees.tree import Tree, check_parents

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


@contextlib.contextmanager
def naming(path: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, LookupError, OSError, TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error


class Block(NamedTuple):
    """Some rows of a shard, and the types that the whole corpus gives to columns of values."""

    path: str
    rows: pa.RecordBatch
    types: pa.Schema

    def split(self, count: int) -> tuple["Block", "Block"]:
        return self._replace(rows=self.rows[:count]), self._replace(rows=self.rows[count:])

    def sizes(self, column: str) -> NDArray[np.int64]:
        """Returns the number of nodes in each tree."""
        with naming(self.path):
            return _flatten(f"{column}.parents", self._field(column, "parents"))[0]

    def parents(self, column: str) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Returns each tree's size, and each node's parent."""
        sizes, flat = _flatten(f"{column}.parents", self._field(column, "parents"))
        parents = _dense(f"{column}.parents", flat)
        if len(parents) and (parents.ndim != 1 or parents.dtype.kind not in "iu"):
            raise ValueError(f"{column}.parents must hold integers, got {flat.type}")
        # A tree whose parents all come before their children is sound.
        starts = np.cumsum(sizes) - sizes
        indices = np.arange(len(parents)) - np.repeat(starts, sizes)
        doubtful = np.flatnonzero((parents >= indices) | (parents < ROOT))
        for tree in np.unique(np.searchsorted(starts, doubtful, "right") - 1):
            check_parents(parents[starts[tree] :][: sizes[tree]], int(sizes[tree]))
        return sizes, parents.astype(np.int32, copy=False)

    def labels(self, column: str, sizes: Any = None) -> tuple[list[str], NDArray[Any]]:
        """Returns the distinct labels, and each node's index among them."""
        _, flat = _flatten(f"{column}.labels", self._field(column, "labels"), sizes)
        if not len(flat):
            return [], np.empty(0, np.int32)
        flat = pc.dictionary_encode(flat)
        if flat.type.value_type not in (pa.string(), pa.large_string(), pa.string_view()):
            raise ValueError(f"{column}.labels must hold strings, got {flat.type.value_type}")
        distinct = list(map(unescape, flat.dictionary.to_pylist()))
        return distinct, _dense(f"{column}.labels", flat.indices)

    def features(self, column: str, sizes: NDArray[np.int64]) -> NDArray[np.float32]:
        name = f"{column}.features"
        rows = _dense(name, _flatten(name, self._field(column, "features"), sizes)[1])
        if not len(rows):
            return np.empty((0, 0), np.float32)
        if rows.ndim != 2:
            raise ValueError(f"{name} must hold a list of numbers for each node")
        return to_float32(rows, lambda _: name)

    def values(self, column: str, sizes: NDArray[np.int64] | None = None) -> NDArray[Any]:
        """Returns a row for each example; or, given the trees' sizes, one for each node."""
        array = self.rows[column].cast(self.types.field(column).type)
        return _dense(column, array if sizes is None else _flatten(column, array, sizes)[1])

    def label_counts(self, column: str) -> dict[str, int]:
        with naming(self.path):
            distinct, codes = self.labels(column)
            owners = pc.list_parent_indices(self._field(column, "labels")).to_numpy()
        pairs = np.sort(owners * len(distinct) + codes)
        once = pairs[np.diff(pairs, prepend=-1) > 0]
        counts = np.bincount(once % max(len(distinct), 1), minlength=len(distinct)).tolist()
        return {label: count for label, count in zip(distinct, counts, strict=True) if count}

    def objects(self, column: str) -> list[Any]:
        """Returns the column's trees, or its values."""
        with naming(self.path):
            if column in self.types.names:
                return self.rows[column].to_pylist()
            sizes, parents = self.parents(column)
            distinct, codes = self.labels(column, sizes)
            labels = np.array(list(map(sys.intern, distinct)), object)[codes]
            fields = [field.name for field in self.rows[column].type]
            cuts, absent = np.cumsum(sizes)[:-1], [None] * len(sizes)
            features = (
                np.split(self.features(column, sizes), cuts) if "features" in fields else absent
            )
            spans = self._spans(column) if "spans" in fields else absent
            return list(map(Tree, np.split(labels, cuts), np.split(parents, cuts), features, spans))

    def _spans(self, column: str) -> list[Any]:
        name, spans = f"{column}.spans", self._field(column, "spans")
        if spans.null_count == len(spans):
            return [None] * len(spans)
        sizes, rows = _flatten(name, spans.drop_null())
        parts = iter(np.split(_dense(name, rows).reshape(-1, 4), np.cumsum(sizes)))
        return [next(parts) if is_valid else None for is_valid in spans.is_valid().to_pylist()]

    def _field(self, column: str, name: str) -> pa.Array:
        return pc.struct_field(self.rows[column], name)


def _flatten(name: str, lists: pa.Array, sizes: Any = None) -> tuple[NDArray[np.int64], pa.Array]:
    """Returns the lists' lengths, which must be any `sizes`, and their items."""
    if not isinstance(lists.type, _LISTS):
        raise ValueError(f"{name} must hold lists, got {lists.type}")
    lengths = _dense(name, pc.list_value_length(lists)).astype(np.int64)
    if sizes is not None and (odd := lengths != sizes).any():
        row = odd.argmax()
        raise ValueError(f"{name} has {lengths[row]} rows for a tree of {sizes[row]} nodes")
    return lengths, lists.flatten()


def _dense(name: str, array: pa.Array) -> NDArray[Any]:
    if array.null_count:
        raise ValueError(f"{name} holds a null")
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.float64())
    if not isinstance(array.type, _LISTS):
        return array.to_numpy(zero_copy_only=False)
    lengths, flat = _flatten(name, array)
    width = lengths.max(initial=0)
    if (lengths != width).any():
        raise ValueError(f"{name} holds lists of both {lengths.min()} and {width} items")
    items = _dense(name, flat)
    return items.reshape(len(array), width, *items.shape[1:])
