"""Measures how well similarities find the other examples of a class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def map_at_r(similarities: NDArray[Any], classes: NDArray[Any]) -> float:
    """Each example ranks all others. R is how many of them are of its class.

    Returns the mean average precision of the first R, or 0 if no class has two examples.
    """
    precisions = []
    for each in np.unique(classes):
        members = np.flatnonzero(classes == each)
        if r := len(members) - 1:
            distances = -similarities[members]
            distances[np.arange(r + 1), members] = np.inf
            nearest = np.argpartition(distances, r - 1)[:, :r]
            order = np.take_along_axis(distances, nearest, 1).argsort()
            hits = classes[np.take_along_axis(nearest, order, 1)] == each
            precisions += (hits * hits.cumsum(1) / np.arange(1, r + 1)).mean(1).tolist()
    return float(np.mean(precisions)) if precisions else 0.0
