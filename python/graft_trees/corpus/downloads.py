"""Fetches a remote shard in a few large requests, since each one costs a round trip and a fee."""

import collections
import io
import mmap
import tempfile
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

EXTENT_BYTES = 2**23
EXTENTS_KEPT = 64
_LARGEST_REQUEST = 2**25
# Arrow reads this far past a column of a file whose writer is known to have miscounted.
_PADDING = 100


class Extent(NamedTuple):
    """The bytes of some row groups that follow one another."""

    shard: str
    start: int
    stop: int


def extents_of(shard: str, metadata: pq.FileMetaData, size: int) -> list[Extent]:
    """Returns the extent that holds each row group."""
    runs: list[list[tuple[int, int]]] = []
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        _, start, stop = _span(shard, map(group.column, range(group.num_columns)), size)
        if not runs or stop - runs[-1][0][0] > EXTENT_BYTES:
            runs.append([])
        runs[-1].append((start, stop))
    extents = []
    for run in runs:
        starts, stops = map(list, zip(*run, strict=True))
        extents += [Extent(shard, min(starts), max(stops))] * len(run)
    return extents


def narrow_extent(
    shard: str, group: pq.RowGroupMetaData, columns: list[str], size: int
) -> Extent | None:
    """The bytes of some columns of a row group, if leaving out the others is worth a request."""
    leaves = list(map(group.column, range(group.num_columns)))
    prefixes = tuple(f"{each}." for each in columns)
    part = _span(shard, (x for x in leaves if f"{x.path_in_schema}.".startswith(prefixes)), size)
    whole, length = sum(x.total_compressed_size for x in leaves), part.stop - part.start
    return part if whole - length > max(length, EXTENT_BYTES / 4) else None


def _span(shard: str, leaves: Iterable[pq.ColumnChunkMetaData], size: int) -> Extent:
    starts, stops = [], []
    for leaf in leaves:
        starts.append(min(leaf.dictionary_page_offset or size, leaf.data_page_offset))
        stops.append(min(starts[-1] + leaf.total_compressed_size + _PADDING, size))
    return Extent(shard, max(min(starts, default=0), 0), max(stops, default=0))


class Downloads:
    """Keeps the latest extents in nameless temporary files, so that they take no memory."""

    def __init__(self) -> None:
        self._kept: collections.OrderedDict[Extent, mmap.mmap] = collections.OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Downloads, ()

    def can_keep(self, extents: int) -> bool:
        return extents <= EXTENTS_KEPT

    def file(
        self, extent: Extent, size: int, opened: Callable[[str], AbstractContextManager[Any]]
    ) -> pa.NativeFile:
        """Returns what looks like the whole shard of `size` bytes, but holds only the extent."""
        with self._lock:
            if extent not in self._kept:
                with opened(extent.shard) as source:
                    self._kept[extent] = _sparse_copy(source, extent, size)
            self._kept.move_to_end(extent)
            if len(self._kept) > EXTENTS_KEPT:
                self._kept.popitem(last=False)
            return pa.BufferReader(pa.py_buffer(self._kept[extent]))


def _sparse_copy(source: io.RawIOBase, extent: Extent, size: int) -> mmap.mmap:
    with tempfile.TemporaryFile() as copy:
        copy.truncate(size)
        copy.seek(source.seek(extent.start))
        for start in range(extent.start, extent.stop, _LARGEST_REQUEST):
            copy.write(source.read(min(_LARGEST_REQUEST, extent.stop - start)) or b"")
        copy.flush()
        return mmap.mmap(copy.fileno(), size, access=mmap.ACCESS_READ)
