"""Writes rows into a corpus's shards."""

import copy
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from graft_trees.corpus.columns import tree_column
from graft_trees.corpus.folder import Folder
from graft_trees.corpus.publishing import replace_corpus
from graft_trees.schema import Field
from graft_trees.tree import Tree

# A row group is what shuffling moves about.
NODES_PER_GROUP = 2**16
GROUPS_PER_SHARD = 32
_NUMBERS_AS_LARGE_AS_A_NODE = 32
_VALUE_BYTES_PER_GROUP = 2**23
_EMPTY_TREE = "a Tree without nodes"


def write(folder: Folder, rows: Iterable[Mapping[str, Any]]) -> None:
    shards = _shards(_tables(rows))
    replace_corpus(folder, (functools.partial(_write_shard, *shard) for shard in shards))


def _write_shard(schema: pa.Schema, tables: Iterable[pa.Table], file: pa.NativeFile) -> None:
    with pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer:
        for table in tables:
            writer.write_table(table)


def _shards(tables: Iterator[pa.Table]) -> Iterator[tuple[pa.Schema, Iterator[pa.Table]]]:
    """A shard ends when it is full, or when a column needs a wider type."""
    for schema, alike in itertools.groupby(tables, lambda table: table.schema):
        for first in alike:
            yield schema, itertools.chain([first], itertools.islice(alike, GROUPS_PER_SHARD - 1))  # noqa: B031


def _tables(rows: Iterable[Mapping[str, Any]]) -> Iterator[pa.Table]:
    """Yields the row groups. Types only widen, as when 0.5 follows whole numbers."""
    types: dict[str, pa.Schema] = {}
    done = 0
    for group, fields in _groups(rows):
        columns = {}
        for name in group[0]:
            try:
                values = [row[name] for row in group]
                array = tree_column(values, fields[name]) if name in fields else _values(values)
                column = pa.table({name: array})
                seen = [types.get(name, column.schema), column.schema]
                types[name] = pa.unify_schemas(seen, promote_options="permissive")
                columns[name] = column.cast(types[name])[name]
            except (pa.ArrowException, OverflowError, UnicodeError) as error:
                where = f"rows {done} to {done + len(group) - 1}"
                raise ValueError(f"Cannot store the column {name!r} of {where}: {error}") from None
        done += len(group)
        yield pa.table(columns)


def _groups(
    rows: Iterable[Mapping[str, Any]],
) -> Iterator[tuple[list[dict[str, Any]], dict[str, tuple[Field, ...]]]]:
    """Yields each group's rows, and the fields of each column of trees."""
    group: list[dict[str, Any]] = []
    fields: dict[str, tuple[Field, ...]] = {}
    known: dict[str, str] = {}
    size = value_bytes = 0.0
    for index, given in enumerate(rows):
        row = _copy(given, index)
        kinds = {name: _kind(value) for name, value in row.items()}
        if kinds != known or not index:
            if not any(isinstance(value, Tree) for value in row.values()) and not index:
                raise ValueError(f"Row 0 holds no Tree: {given!r:.200}")
            known = _agreed(known or kinds, kinds, row, index)
            for name, value in row.items():
                if isinstance(value, Tree) and (name not in fields or len(value)):
                    fields[name] = value.fields
        group.append({name: row[name] for name in known})
        size += sum(max(len(row[name]) * _weight(fields[name]), 1) for name in fields)
        value_bytes += sum(_bytes_of(each) for name, each in row.items() if name not in fields)
        is_full = size >= NODES_PER_GROUP or value_bytes >= _VALUE_BYTES_PER_GROUP
        # Only a tree with nodes shows which fields its column has.
        if is_full and _EMPTY_TREE not in known.values():
            yield group, fields
            group, size, value_bytes = [], 0, 0
    if group:
        yield group, fields


def _agreed(
    known: dict[str, str], kinds: dict[str, str], row: dict[str, Any], index: int
) -> dict[str, str]:
    """Returns what each column holds, unless this row holds something else."""
    agreed = {}
    for name in known | kinds:
        before, now = known.get(name, "nothing"), kinds.get(name, "nothing")
        are_trees = before.startswith("a Tree") and now.startswith("a Tree")
        if before != now and not (are_trees and _EMPTY_TREE in (before, now)):
            raise ValueError(
                f"Under {name!r}, earlier rows have {before}, but row {index} has {now}: "
                f"{row.get(name)!r:.200}"
            )
        agreed[name] = now if before == _EMPTY_TREE else before
    return agreed


def _copy(row: Any, index: int) -> dict[str, Any]:
    """The caller may reuse its dict and arrays. A tuple with trees gets a column for each item."""
    if not isinstance(row, Mapping):
        raise TypeError(f'Row {index} must be a dict such as {{"tree": tree}}, got {row!r:.80}')
    copied: dict[str, Any] = {}
    for name, value in row.items():
        if not isinstance(name, str) or "." in name:
            raise ValueError(f"A column's name must be a string without a dot, got {name!r}")
        if isinstance(value, Tree):
            copied[name] = value
        elif isinstance(value, tuple | list) and Tree in map(type, value):
            if taken := row.keys() & (named := {f"{name}_{n}": v for n, v in enumerate(value)}):
                raise ValueError(f"The trees under {name!r} need the column {min(taken)!r}")
            copied |= _copy(named, index)
        elif hasattr(value, "__array__"):
            copied[name] = np.array(value)
        else:
            copied[name] = copy.deepcopy(value)
    return copied


def _kind(value: Any) -> str:
    if not isinstance(value, Tree):
        return "a value"
    return _describe(value.fields) if len(value) else _EMPTY_TREE


@functools.lru_cache(64)
def _describe(fields: tuple[Field, ...]) -> str:
    optional = sorted(str(each) for each in fields if each.group or each.name == "features")
    return f"a Tree with {', '.join(optional) or 'no features'}"


@functools.lru_cache(64)
def _weight(fields: tuple[Field, ...]) -> float:
    """How many plain nodes one of these counts for."""
    return max(sum(math.prod(each.row) for each in fields) / _NUMBERS_AS_LARGE_AS_A_NODE, 1)


def _bytes_of(value: Any) -> int:
    """Roughly. A list's first item stands for the others."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, Mapping):
        return sum(map(_bytes_of, value.values()))
    if isinstance(value, list | tuple):
        return len(value) and len(value) * (8 + _bytes_of(value[0]))
    return len(value) if isinstance(value, str | bytes) else 0


def _values(values: list[Any]) -> pa.Array:
    """Arrays of numbers keep their type, or the widest if they differ."""
    arrays = [each for each in values if isinstance(each, np.ndarray)]
    dtypes = {each.dtype for each in [each for each in arrays if each.size] or arrays}
    has_others = len(arrays) < sum(each is not None for each in values)
    if has_others or not arrays or any(dtype.kind not in "biuf" for dtype in dtypes):
        return pa.array([v.tolist() if isinstance(v, np.ndarray) else v for v in values])
    dtype = np.result_type(*dtypes)
    return pa.array([None if v is None else _nested(v.astype(dtype, copy=False)) for v in values])


def _nested(array: NDArray[Any]) -> Any:
    """Arrow takes NumPy's scalars and vectors, but no matrices."""
    return list(map(_nested, array)) if array.ndim > 1 else array[()]
