"""Batches large enough for threads to share, in the shapes that schedule differently."""

import numpy as np

from support.forests import PAD, ROOT, random_parents
from support.native_checks import Form
from support.packed_forest import encode, layout_of
from support.tree_items import items_of, real_rows


class GivenBatch:
    """Like `Batch`, for these items' parents. Each item is shuffled among a little padding."""

    def __init__(self, rng, items):
        self.shape = len(items), max(map(len, items)) + 2
        tree = np.full(self.shape, PAD, "int32")
        for row, parents in zip(tree, items, strict=True):
            places = rng.permutation(len(row))[: len(parents)]
            row[places] = np.where(parents == ROOT, ROOT, places[parents])
        self.items = items_of(tree, "parents", self.shape[1])
        self.real = real_rows(self.items, self.shape[1])
        self.settings = {"tree_format": "parents"}
        packed = {"tree": layout_of(self.shape), "forest": [encode(self.items)]}
        self.forms = [
            Form({"tree": tree}, self.real, packed=False),
            Form(packed, self.real, packed=True),
        ]

    def set_window(self, max_depth, weighting):
        self.window = max_depth, weighting
        self.settings |= {"max_depth": max_depth, "weighting": weighting}


def large_batches(rng, nodes):
    """Yields batches of about so many nodes: one tree of each shape, then several trees."""
    for shape in "random", "deep", "chain", "star", "forest":
        yield GivenBatch(rng, [random_parents(rng, nodes, shape)])
    yield GivenBatch(rng, [random_parents(rng, size) for size in (3, nodes, 0, 40)])
    yield GivenBatch(rng, [random_parents(rng, rng.integers(25)) for _ in range(nodes // 12)])
