"""Finds damage anywhere in a shard. Parquet's own checksums skip its footer and page headers."""

import io
import zlib

import pyarrow as pa

CHUNK_BYTES = 2**16
_DIGITS = 8


def _checksum(chunk: bytes) -> str:
    return f"{zlib.crc32(chunk):0{_DIGITS}x}"


def checksums_of(file: pa.NativeFile) -> str:
    """The CRC-32 of each chunk of the file, in hexadecimal, one after another."""
    return "".join(map(_checksum, iter(lambda: file.read(CHUNK_BYTES), b"")))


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
        first = start // CHUNK_BYTES
        chunks = b"".join(map(self._chunk, range(first, -(-stop // CHUNK_BYTES))))
        self._file.seek(stop)
        return chunks[start - first * CHUNK_BYTES : stop - first * CHUNK_BYTES]

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def _chunk(self, number: int) -> bytes:
        start = self._file.seek(number * CHUNK_BYTES)
        chunk = self._file.read(min(CHUNK_BYTES, self._file.size() - start))
        if _checksum(chunk) != self._checksums[number * _DIGITS : (number + 1) * _DIGITS]:
            last = start + len(chunk) - 1
            raise ValueError(f"the file is damaged: bytes {start} to {last} fail their checksum")
        return chunk
