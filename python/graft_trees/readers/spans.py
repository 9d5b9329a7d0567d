"""Turns a parser's offsets into lines and columns."""

import re

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Lines:
    """The lines of a text."""

    def __init__(self, text: str) -> None:
        self._starts = np.array([0, *(end.end() for end in re.finditer("\n", text))])

    def spans(self, ranges: ArrayLike) -> NDArray[np.int64]:
        """From `[N, 2]` offsets, as of slices, to the `[N, 4]` of `Tree.spans`."""
        starts, stops = np.asarray(ranges, np.int64).reshape(-1, 2).T
        ends = np.stack([starts, np.maximum(starts, stops - 1)], 1)
        lines = np.searchsorted(self._starts, ends, "right")
        return np.stack([lines, ends - self._starts[lines - 1] + 1], 2).reshape(-1, 4)


def in_characters(utf8: bytes, offsets: ArrayLike) -> NDArray[np.int64]:
    """Counts the characters before each of the byte offsets."""
    offsets = np.asarray(offsets, np.int64)
    if utf8.isascii():
        return offsets
    continuations = np.flatnonzero(np.frombuffer(utf8, np.uint8) & 0xC0 == 0x80)
    return offsets - np.searchsorted(continuations, offsets)
