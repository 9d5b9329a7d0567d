"""Converts users' numbers without losing any."""

import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def to_float32(rows: Any, describe: Callable[[int], str]) -> NDArray[np.float32]:
    """Returns a new array. NumPy alone would make NaN of `None`, and infinity of 1e40.

    Args:
        rows: Numbers, or rows of them. NaN and infinity are kept.
        describe: Names a row in an error.
    """
    try:
        given = np.asarray(rows)
    except ValueError:
        shapes = [np.array(row, object).shape for row in rows]
        odd = next((index for index, shape in enumerate(shapes) if shape != shapes[0]), None)
        if odd is not None:
            raise ValueError(
                f"{describe(odd)} has shape {shapes[odd]}, but {describe(0)} has {shapes[0]}"
            ) from None
        given = np.array(rows, object)
    if given.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            converted = given.astype(np.float32)
        if given.dtype == np.float32 or (np.isinf(converted) == np.isinf(given)).all():
            return converted
    for index, value in np.ndenumerate(np.array(rows, object, ndmin=1)):
        if problem := _problem(value):
            raise ValueError(f"{describe(index[0])} holds {problem}")
    return given.astype(np.float32)


def _problem(value: Any) -> str | None:
    too_large = "a number too large for float32"
    try:
        number = float(value)
    except OverflowError:
        return too_large
    except (TypeError, ValueError):
        return f"{value!r:.40}, which is not a real number"
    with np.errstate(over="ignore"):
        overflows = np.isinf(np.float32(number)) and value not in (math.inf, -math.inf)
    return f"{value}, {too_large}" if overflows else None


def to_numbers(rows: Any, describe: Callable[[int], str]) -> NDArray[Any]:
    """Returns a new array: int32 for integers and bools, and otherwise as `to_float32` does."""
    try:
        given = np.asarray(rows)
    except ValueError:
        return to_float32(rows, describe)  # It says which rows differ in shape.
    if given.dtype.kind in "SU":
        raise TypeError(f"{describe(0)} holds strings where numbers are due")
    # NumPy keeps integers beyond 64 bits as objects.
    are_huge = given.dtype == object and all(isinstance(each, int) for each in given.flat)
    if given.dtype.kind not in "biu" and not are_huge:
        return to_float32(given, describe)
    if given.size and not np.can_cast(given.dtype, np.int32):
        flat = np.atleast_1d(given)
        for place in np.argwhere((flat < -(2**31)) | (flat >= 2**31))[:1]:
            raise ValueError(f"{describe(place[0])} holds {flat[tuple(place)]}, beyond int32")
    return given.astype(np.int32)


def int32_array(values: Any) -> NDArray[np.int32]:
    """Takes an array, or a flat list, which `struct` converts three times as fast as NumPy does."""
    if isinstance(values, list):
        return np.frombuffer(struct.pack(f"{len(values)}i", *values), np.int32)
    return np.asarray(values).astype(np.int32)
