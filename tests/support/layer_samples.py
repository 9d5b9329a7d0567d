"""A small batch for the layers: two items of three steps, or nodes."""

import numpy as np

from support.forests import PAD, ROOT
from support.packed_forest import as_forest, ready_made
from support.shared_forest import Shared
from support.tree_items import items_of

X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")
LABELS = np.int32([[1, 2, 3], [4, 1, 0]])
PARENTS = np.int32([[ROOT, 0, 0], [ROOT, 0, PAD]])
EDGES = np.int32([[[1, 2], [1, 3]], [[0, 0], [1, 2]]])
MASK = [[True, True, False], [True, False, True]]
# The nodes that are not padding, and those of them that MASK keeps.
REAL, BOTH = [[1, 1, 1], [1, 1, 0]], [[1, 1, 0], [1, 0, 0]]
PACKED_X, FOREST = X[PARENTS != PAD], as_forest(*ready_made(PARENTS, (2, 3)))
SHARED = Shared(items_of(PARENTS, "parents", 3), [0] * 5, (2, 3)).as_dict()
PACKED_MASK = [True] * len(PACKED_X)
OPTIONS = {"kernel_regularizer": "l2", "bias_initializer": "ones", "kernel_constraint": "max_norm"}
