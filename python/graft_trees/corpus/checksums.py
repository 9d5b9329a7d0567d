"""Finds damage anywhere in a shard. Parquet's own checksums skip its footer and page headers."""

import io
import zlib

import pyarrow as pa

CHUNK_BYTES = 2**16
_DIGITS = 8


def _checksums(data: bytes) -> str:
    chunks = (memoryview(data)[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))
    return "".join(f"{zlib.crc32(each):0{_DIGITS}x}" for each in chunks)


def checksums_of(file: pa.NativeFile) -> str:
    """The CRC-32 of each chunk of the file, in hexadecimal, one after another."""
    size, step = file.size(), 128 * CHUNK_BYTES
    return "".join(_checksums(file.read(min(step, size - at))) for at in range(0, size, step))


class CheckedFile(io.RawIOBase):
    """Gives out no byte of a file before it has checked the chunk that holds it."""

    def __init__(self, file: pa.NativeFile, checksums: str) -> None:
        self._file, self._checksums = file, checksums
        if -(-file.size() // CHUNK_BYTES) * _DIGITS != len(checksums):
            raise ValueError("the file is damaged: it is not as long as when it was written")

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        start, end = self._file.tell(), self._file.size()
        stop = end if size < 0 else min(start + size, end)
        first = self._file.seek(start - start % CHUNK_BYTES)
        chunks = self._file.read(min(stop + -stop % CHUNK_BYTES, end) - first)
        self._check(chunks, first)
        self._file.seek(stop)
        return chunks[start - first : stop - first]

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def _check(self, chunks: bytes, start: int) -> None:
        found, skipped = _checksums(chunks), start // CHUNK_BYTES * _DIGITS
        due = self._checksums[skipped : skipped + len(found)]
        if found != due:
            digit = next(at for at, each in enumerate(found) if each != due[at])
            first = start + digit // _DIGITS * CHUNK_BYTES
            last = min(first + CHUNK_BYTES, start + len(chunks)) - 1
            raise ValueError(f"the file is damaged: bytes {first} to {last} fail their checksum")
