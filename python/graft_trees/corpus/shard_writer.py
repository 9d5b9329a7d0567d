"""Writes rows into a corpus's shards."""

import copy
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from graft_trees.corpus.folder import Folder
from graft_trees.corpus.publishing import replace_corpus
from graft_trees.labels import escape
from graft_trees.tree import Tree

# A row group is what shuffling moves about, and each read of one parses its shard's footer.
NODES_PER_GROUP = 2**16
GROUPS_PER_SHARD = 32
_FEATURES_AS_LARGE_AS_A_NODE = 32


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
    for group in _groups(rows):
        columns = {}
        for name in group[0]:
            try:
                column = pa.table({name: _column([row[name] for row in group])})
                seen = [types.get(name, column.schema), column.schema]
                types[name] = pa.unify_schemas(seen, promote_options="permissive")
                columns[name] = column.cast(types[name])[name]
            except (pa.ArrowException, OverflowError, UnicodeError) as error:
                where = f"rows {done} to {done + len(group) - 1}"
                raise ValueError(f"Cannot store the column {name!r} of {where}: {error}") from None
        done += len(group)
        yield pa.table(columns)


def _groups(rows: Iterable[Mapping[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    group: list[dict[str, Any]] = []
    nodes = 0
    for index, given in enumerate(rows):
        row = _copy(given, index)
        kinds = {name: _kind(value) for name, value in row.items()}
        trees = [value for value in row.values() if isinstance(value, Tree)]
        if index == 0:
            first_kinds = kinds
            if not trees:
                raise ValueError(f"Row 0 holds no Tree: {given!r:.200}")
        if kinds != first_kinds:
            name = next(n for n in kinds | first_kinds if kinds.get(n) != first_kinds.get(n))
            raise ValueError(
                f"Under {name!r}, row 0 has {first_kinds.get(name, 'nothing')}, but row {index} "
                f"has {kinds.get(name, 'nothing')}: {row.get(name)!r:.200}"
            )
        group.append({name: row[name] for name in first_kinds})
        for tree in trees:
            features = 0 if tree.features is None else tree.features.size
            nodes += max(len(tree), features // _FEATURES_AS_LARGE_AS_A_NODE, 1)
        if nodes >= NODES_PER_GROUP:
            yield group
            group, nodes = [], 0
    if group:
        yield group


def _copy(row: Any, index: int) -> dict[str, Any]:
    """The caller may reuse its dict and arrays. A tuple of trees gets a column for each."""
    if not isinstance(row, Mapping):
        raise TypeError(f'Row {index} must be a dict such as {{"tree": tree}}, got {row!r:.80}')
    copied: dict[str, Any] = {}
    for name, value in row.items():
        if not isinstance(name, str) or "." in name:
            raise ValueError(f"A column's name must be a string without a dot, got {name!r}")
        if isinstance(value, Tree):
            copied[name] = value
        elif isinstance(value, tuple | list) and value and isinstance(value[0], Tree):
            if taken := row.keys() & (named := {f"{name}_{n}": v for n, v in enumerate(value)}):
                raise ValueError(f"The trees under {name!r} need the column {min(taken)!r}")
            copied |= named
        elif hasattr(value, "__array__"):
            copied[name] = np.array(value)
        else:
            copied[name] = copy.deepcopy(value)
    return copied


def _kind(value: Any) -> str:
    if not isinstance(value, Tree):
        return "a value"
    return f"a Tree with {'no' if value.features is None else value.features.shape[1]} features"


def _column(values: list[Any]) -> pa.Array:
    if not isinstance(values[0], Tree):
        return _values(values)
    ends = np.cumsum([0, *map(len, values)], dtype=np.int32)
    labels = list(itertools.chain.from_iterable(tree.labels for tree in values))
    if any(escape(label) is not label for label in set(labels)):
        labels = list(map(escape, labels))
    fields = {
        "labels": pa.ListArray.from_arrays(ends, pa.array(labels, pa.string())),
        "parents": pa.array([tree.parents for tree in values], pa.list_(pa.int32())),
    }
    if values[0].features is not None:
        fields["features"] = _matrices([tree.features for tree in values], pa.float32())
    fields["spans"] = _matrices([tree.spans for tree in values], pa.int32())
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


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


def _matrices(matrices: list[Any], number: pa.DataType) -> pa.Array:
    present = [each for each in matrices if each is not None]
    rows = np.concatenate(present) if present else np.empty((0, 0))
    row_ends = np.arange(len(rows) + 1, dtype=np.int32) * rows.shape[1]
    ends = np.cumsum([0, *(0 if each is None else len(each) for each in matrices)], dtype=np.int32)
    return pa.ListArray.from_arrays(
        ends,
        pa.ListArray.from_arrays(row_ends, pa.array(rows.ravel(), number)),
        mask=pa.array([each is None for each in matrices]),
    )
