"""Lays examples out in flat arrays, from which any batch is a gather.

A dataset in memory is one pool, and a corpus is a stream of them. A pool is a dict:

    sides          for each tree of an example: its `sizes`, and its `inputs` for each node
    per_example    `targets` and `weights`, if any
    per_node       `targets` and `weights`, if any

An array for each node holds one tree after another, and then one row of padding. Weights are one
array for all targets, or a dict by the targets' names.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Pool: TypeAlias = dict[str, Any]

_ALIGNMENT = 64  # With this, TensorFlow can use an array without copying it.


def join(parts: Sequence[Any], like: NDArray[Any], padding: int = 0) -> NDArray[Any]:
    """Concatenates the parts and a row of padding. Rows have the shape and type of `like`'s."""
    shape = sum(map(len, parts)) + 1, *like.shape[1:]
    if like.dtype.kind in "OSU":
        return np.concatenate([*filter(len, parts), np.full((1, *shape[1:]), "")], dtype=object)
    memory = np.empty(math.prod(shape) * like.itemsize + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    joined = memory[start : start - _ALIGNMENT].view(like.dtype).reshape(shape)
    last = np.full((1, *shape[1:]), padding, like.dtype)
    return np.concatenate([*filter(len, parts), last], out=joined)


def sizes_of(pool: Pool) -> list[NDArray[np.int64]]:
    """The number of nodes in each example's first tree, then in each one's second, and so on."""
    return [side["sizes"] for side in pool["sides"]]
