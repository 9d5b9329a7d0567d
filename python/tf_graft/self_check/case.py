"""What the check needs to know of one call."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graft_trees.parents import PAD, ROOT

# Three items: a bushy tree, a chain with padding, and a lone root.
NODES = 24
PARENTS = np.array(
    [
        [ROOT, *(child // 3 for child in range(NODES - 1))],
        [ROOT, *range(8), *[PAD] * (NODES - 9)],
        [ROOT, *[PAD] * (NODES - 1)],
    ],
    "int32",
)
WIDTH = 20
PADDED = (*PARENTS.shape, WIDTH)
PACKED = (int((PARENTS != PAD).sum()), WIDTH)


class Case(NamedTuple):
    """`function(tree, *floats)` returns a tensor. The floats are random, and have `shapes`."""

    function: Callable[..., Any]
    shapes: Sequence[Sequence[int]]
    # Whether `tree` is the packed forest of `PARENTS`, and not those themselves.
    packed: bool = False
    compiles: bool = True
