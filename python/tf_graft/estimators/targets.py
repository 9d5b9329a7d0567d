"""Checks the targets, and names the first that is wrong."""

import decimal
import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LARGEST = float(np.finfo(np.float32).max)


def check_classes(given: NDArray[Any]) -> NDArray[Any]:
    values = [each.item() if isinstance(each, np.generic) else each for each in given.tolist()]
    for index, each in enumerate(values):
        if not isinstance(each, str | int) and not (isinstance(each, float) and each.is_integer()):
            is_fraction = isinstance(each, float) and math.isfinite(each)
            raise ValueError(
                f"y[{index}] is {each!r:.40}, but a class is a string or an integer"
                + ". For continuous targets, use a Regressor." * is_fraction
            )
        if isinstance(each, int) and not -(2**63) <= each < 2**63:
            raise ValueError(
                f"y[{index}] is {each!r:.40}, beyond int64. Give the classes as strings."
            )
        if isinstance(each, str) != isinstance(values[0], str):
            raise ValueError(f"y mixes strings and numbers: {values[0]!r:.40} and {each!r:.40}")
    return np.array(values)


def classes_unless_continuous(given: NDArray[Any]) -> NDArray[Any] | None:
    """A pipeline gives every step its last one's targets, also if those are for a regression."""
    values = given.tolist()
    is_numeric = all(isinstance(each, numbers.Real | decimal.Decimal) for each in values)
    if is_numeric and any(math.isfinite(each) and each % 1 for each in values):
        return None
    return check_classes(given)


def check_numbers(given: NDArray[Any], positive: bool) -> NDArray[np.float64]:
    for index, each in enumerate(given.tolist()):
        if not (isinstance(each, numbers.Real | decimal.Decimal) and abs(float(each)) <= _LARGEST):
            raise ValueError(f"y[{index}] is {each!r:.40}, but must be a finite float32 number")
        if positive and each <= 0:
            raise ValueError(f"y[{index}] is {each!r}, but log=True needs numbers above 0")
    return given.astype(np.float64)
