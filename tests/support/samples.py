"""Small inputs for the specs' calls."""

import numpy as np

from support.forests import PAD, ROOT
from support.packed_forest import ready_made
from support.shared_forest import Shared
from support.tree_items import items_of

PARENTS = np.int32([[ROOT, 0, 0, 1], [2, PAD, ROOT, PAD], [PAD] * 4])
EDGES = np.int64([[[1, 3], [1, 2], [2, 4]], [[0, 0], [2, 1], [0, 0]], [[0, 0]] * 3])
LABELS = np.int32([[0, 1, 1, 4], [3, 99, 2, -1], [0] * 4])
MASK = np.array([[1, 1, 0, 1]] * 3, bool)
# The words and the layout of packed forests: one of six nodes, and an unbatched one of four.
FOREST = ready_made(PARENTS, (3, 4))
LONE_FOREST = ready_made(EDGES[0], (5,), "edges")
# A shared forest, in which six nodes have three rows.
SHARED = Shared(items_of(PARENTS, "parents", 4), [0] * 6, (3, 4))


def floats(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype("float32") for shape in shapes]
