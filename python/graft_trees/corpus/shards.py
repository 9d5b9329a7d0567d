"""Reads a corpus's shards, a block of rows at a time."""

import contextlib
import io
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from graft_trees.corpus.blocks import Block, naming
from graft_trees.corpus.checksums import CheckedFile
from graft_trees.corpus.columns import holds_trees, path_of, stored_fields
from graft_trees.corpus.downloads import Downloads, Extent, extents_of, narrow_extent
from graft_trees.corpus.folder import Folder
from graft_trees.corpus.manifest import Manifest
from graft_trees.corpus.partitions import partition_columns
from graft_trees.schema import Field

VALUES_PER_BLOCK = 2**17
LANES = 32
_REPLACED = "the corpus has been replaced or changed since it was opened; call read_corpus again"


class Group(NamedTuple):
    """Some rows of one row group.

    Attributes:
        first: The index of the row group's first row in its shard.
        extent: What must be downloaded to read it, or `None` if it is local.
    """

    shard: str
    number: int
    first: int
    extent: Extent | None
    start: int
    stop: int
    rows_per_block: int


class Shards:
    """What the shards' footers say. Each is read once.

    Attributes:
        groups: Every row group, whole.
        trees: For each column of trees, its fields by name, but for the widths of their rows.
        values: The other columns, each of a type that holds what any shard has.
        may_have_empty_trees: False if statistics that have a checksum rule out an empty tree.
    """

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self._folder, self._manifest, self._downloads = folder, manifest, Downloads()
        self.groups: list[Group] = []
        self._stored: dict[str, dict[str, Field | None]] = {}
        self._footers: dict[str, pq.FileMetaData] = {}
        self._sizes: dict[str, int] = {}
        self.values = pa.schema([])
        self.may_have_empty_trees = False
        for shard in manifest:
            with (
                naming(folder / shard),
                self._open(shard) as source,
                pq.ParquetFile(source) as file,
            ):
                self._add_schema(file.schema_arrow)
                self._add_groups(shard, file.metadata)
        self._extents = len({each.extent for each in self.groups})
        self.trees = {
            column: {name: field or Field(name, "numbers") for name, field in fields.items()}
            for column, fields in self._stored.items()
        }
        # A column that the files hold themselves is not taken from their folders' names.
        partitions = partition_columns(manifest)
        stored = {*self.trees, *self.values.names}
        self._partitions = partitions.select(
            [x for x in partitions.column_names if x not in stored]
        )
        self._places = {shard: place for place, shard in enumerate(manifest)}
        self.values = pa.schema([*self.values, *self._partitions.schema])

    def blocks(self, columns: list[str], groups: list[Group] | None = None) -> Iterator[Block]:
        """Reads groups in order. A column may be one field, such as `tree.labels`."""
        for group in self.groups if groups is None else groups:
            yield from self._read(group, columns)

    def mixed_blocks(
        self, columns: list[str], groups: list[Group], random: np.random.Generator
    ) -> Iterator[Block]:
        """Reads at many places in turn, since one sorted row group can be larger than a buffer."""
        for wave in _waves(groups, random):
            lanes = _lanes([wave[index] for index in random.permutation(len(wave))])
            readers = (self.blocks(columns, lanes[index]) for index in random.permutation(LANES))
            for turn in itertools.zip_longest(*readers):
                yield from (block for block in turn if block is not None)

    def _add_schema(self, schema: pa.Schema) -> None:
        trees = {each.name: stored_fields(each.type) for each in schema if holds_trees(each.type)}
        values = pa.schema([each for each in schema if each.name not in trees])
        if not trees:
            raise ValueError("no column holds trees, as a struct with labels and parents")
        if not self._stored:
            self._stored, self.values = trees, values
        unlike = f"its columns are not those of {next(iter(self._manifest))}"
        if set(trees) != set(self._stored) or set(values.names) != set(self.values.names):
            raise ValueError(unlike)
        for column, fields in trees.items():
            known = self._stored[column]
            for name in known | fields:
                one, other = known.get(name), fields.get(name)
                joined = one.joined(other) if one and other else one or other
                is_in_both = name == "spans" or (name in known and name in fields)
                if not is_in_both or (one and other and not joined):
                    raise ValueError(f"{unlike}: they differ in the field {name!r} of {column!r}")
                known[name] = joined
        self.values = pa.unify_schemas([self.values, values], promote_options="permissive")

    def _add_groups(self, shard: str, footer: pq.FileMetaData) -> None:
        self._footers[shard], size, first = footer, self._sizes[shard], 0
        if self._manifest[shard] is None:
            _check_footer(footer, size)
            self.may_have_empty_trees = True
        extents = None if self._folder.is_local else extents_of(shard, footer, size)
        for number in range(footer.num_row_groups):
            stored = footer.row_group(number)
            place = shard, number, first, extents[number] if extents else None
            self._add_group(Group(*place, 0, stored.num_rows, 0), stored)
            first += stored.num_rows

    def _add_group(self, group: Group, stored: pq.RowGroupMetaData) -> None:
        if not stored.num_rows:
            return
        # Blocks end at the same rows whichever columns are read. Training never reads the spans.
        values = sum(leaf.num_values for leaf in _leaves(stored, ""))
        values -= sum(leaf.num_values for leaf in self._tree_leaves(stored, "spans"))
        rows_per_block = -(-stored.num_rows // max(round(values / VALUES_PER_BLOCK), 1))
        self.groups.append(group._replace(rows_per_block=rows_per_block))
        # Parquet counts an empty list among the nulls.
        self.may_have_empty_trees = self.may_have_empty_trees or any(
            not leaf.is_stats_set or leaf.statistics.null_count != 0
            for leaf in self._tree_leaves(stored, "parents")
        )

    def _tree_leaves(self, stored: pq.RowGroupMetaData, field: str) -> list[Any]:
        return _leaves(stored, *(f"{name}.{field}." for name in self._stored))

    @contextlib.contextmanager
    def _open(self, shard: str) -> Iterator[Any]:
        try:
            file = self._folder.open(shard)
        except FileNotFoundError:
            if shard in self._sizes:
                raise ValueError(_REPLACED) from None
            raise
        with file:
            if self._sizes.setdefault(shard, file.size()) != file.size():
                raise ValueError(_REPLACED)
            checksums = self._manifest[shard]
            yield file if checksums is None else CheckedFile(file, checksums)

    def _source(self, group: Group, columns: list[str]) -> Any:
        if group.extent is None:
            return self._open(group.shard)
        extent, size = group.extent, self._sizes[group.shard]
        # A small corpus is fetched whole, so that a later pass over other columns fetches nothing.
        if not self._downloads.can_keep(self._extents):
            stored = self._footers[group.shard].row_group(group.number)
            extent = narrow_extent(group.shard, stored, columns, size) or extent
        return self._downloads.file(extent, size, self._open)

    def _read(self, group: Group, columns: list[str]) -> Iterator[Block]:
        path, footer = self._folder / group.shard, self._footers[group.shard]
        strings = [
            f"{path_of(column, field)}."
            for column, fields in self.trees.items()
            for field in fields.values()
            if field.kind == "strings"
        ]
        leaves = _leaves(footer.row_group(group.number), *strings)
        named = [each for each in self._partitions.column_names if each in columns]
        stored = [each for each in columns if each not in named]
        with naming(path), self._source(group, stored) as source:
            file = pq.ParquetFile(
                source,
                metadata=footer,
                read_dictionary=[leaf.path_in_schema for leaf in leaves if _is_plain(leaf)],
                buffer_size=2**16,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            done, size = 0, group.rows_per_block
            for batch in file.iter_batches(size, [group.number], stored, use_threads=False):
                start, stop = max(group.start - done, 0), min(group.stop - done, len(batch))
                for name in named:
                    value = self._partitions[name][self._places[group.shard]]
                    batch = batch.append_column(name, pa.repeat(value, len(batch)))
                if start < stop:
                    yield Block(path, group.first + done, batch, self.values).part(start, stop)
                done += len(batch)
                if done >= group.stop:
                    return
            raise ValueError(f"row group {group.number} ends after {done} of {group.stop} rows")


class _Unreadable(io.RawIOBase):
    """A file of which only the size is known."""

    def __init__(self, size: int) -> None:
        self._size = size

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._size

    def read(self, size: int = -1) -> bytes:
        raise EOFError


def _check_footer(footer: pq.FileMetaData, size: int) -> None:
    """pyarrow aborts if Python asks for a column's damaged metadata, but its reader raises.

    Before it reads a byte, the reader plans ahead from the metadata of every column and row group.
    """
    with contextlib.suppress(EOFError):
        file = pq.ParquetFile(_Unreadable(size), metadata=footer, pre_buffer=True)
        next(file.iter_batches(1, use_threads=False), None)


def _waves(groups: list[Group], random: np.random.Generator) -> Iterator[list[Group]]:
    """Remote groups are mixed a few extents at a time, so that none is downloaded twice."""
    by_extent: dict[Extent | None, list[Group]] = {}
    for group in groups:
        by_extent.setdefault(group.extent, []).append(group)
    runs = list(by_extent.values())
    for some in np.array_split(random.permutation(len(runs)), -(-len(runs) // LANES) or 1):
        yield [group for index in some for group in runs[index]]


def _leaves(stored: pq.RowGroupMetaData, *prefixes: str) -> list[Any]:
    leaves = map(stored.column, range(stored.num_columns))
    return [leaf for leaf in leaves if leaf.path_in_schema.startswith(prefixes)]


def _is_plain(leaf: pq.ColumnChunkMetaData) -> bool:
    """Arrow cannot read strings in Parquet's delta encodings straight into a dictionary."""
    return not any(encoding.startswith("DELTA") for encoding in leaf.encodings)


def _lanes(groups: list[Group]) -> list[list[Group]]:
    """Cuts the groups, between blocks, into `LANES` runs of equally many blocks."""
    firsts = [
        range(each.start - each.start % each.rows_per_block, each.stop, each.rows_per_block)
        for each in groups
    ]
    total, done = sum(map(len, firsts)), itertools.count()
    lanes: list[list[Group]] = [[] for _ in range(LANES)]
    for group, rows in zip(groups, firsts, strict=True):
        for lane, run in itertools.groupby(rows, lambda _: next(done) * LANES // total):
            own = list(run)
            start, stop = max(own[0], group.start), min(own[-1] + group.rows_per_block, group.stop)
            lanes[lane].append(group._replace(start=start, stop=stop))
    return lanes
