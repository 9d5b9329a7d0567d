"""What the specs' checks of the native runner share."""

from typing import NamedTuple
from unittest import mock

import numpy as np

from support.forests import SHAPES, random_batch
from support.packed_forest import encode, layout_of
from support.runner import DTYPES, narrow, widen
from support.tree_items import items_of, real_rows

FLOATS = DTYPES[:4]
TOLERANCES = dict(zip(DTYPES, [2**-10, 2**-7, 1e-5, 1e-12, 1e-5, 1e-12, 0, 0, 0, 0], strict=True))


def allowing_tensor_float_32():
    """It rounds both factors by up to 2**-11, so each term of a product is off by up to 2**-10.

    An op's result passes through several products, and this allows for eight.
    """
    return mock.patch.dict(TOLERANCES, {each: TOLERANCES[each] + 8 * 2**-10 for each in FLOATS[:3]})


def expect(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        assert one.shape == np.shape(other), (one.shape, np.shape(other))
        assert np.isfinite(other).all()
        tolerance = TOLERANCES[one.dtype] * np.abs(other).max(initial=1)
        np.testing.assert_allclose(widen(one), other, rtol=0, atol=tolerance, equal_nan=False)


def pick(rng, options):
    return options[rng.integers(len(options))]


def width(rng):
    """Empty, odd, or a multiple of some pack's size."""
    return pick(rng, [0, 1, 3, 6, 12, 16, 24, 37, 72])


def row_width(rng):
    """The same, or more than a tile's 128 columns."""
    return pick(rng, [131, 160, 257]) if rng.random() < 0.2 else width(rng)


def normal(rng, dtype, *shape):
    values = rng.normal(size=shape) * (100 if dtype.kind == "i" else 1)
    return narrow(values + 1j * rng.normal(size=shape) if dtype.kind == "c" else values, dtype)


class Form(NamedTuple):
    """A batch as a tree op takes it, padded or packed. The references work on `[B, N, ...]`."""

    inputs: dict
    real: np.ndarray
    packed: bool

    def expected(self, padded):
        return padded[self.real] if self.packed else padded

    def given(self, padded):
        """Spoils the padding, which nothing may read."""
        spoilt = padded.copy()
        spoilt[~self.real] = narrow(np.nan, padded.dtype) if padded.dtype in FLOATS else -7
        return self.expected(spoilt)

    def padded(self, rows):
        if not self.packed:
            return rows
        padded = np.zeros(self.real.shape + rows.shape[1:], rows.dtype)
        padded[self.real] = rows
        return padded


class Batch:
    """Random trees, and the attributes of a tree op."""

    def __init__(self, rng, shape=None):
        self.shape = shape or (rng.integers(4), pick(rng, [0, 1, 9, 40, 300]))
        tree_format = pick(rng, ["parents", "edges"])
        self.tree = random_batch(rng, *self.shape, tree_format, pick(rng, SHAPES))
        self.items = items_of(self.tree, tree_format, self.shape[1])
        self.real = real_rows(self.items, self.shape[1])
        self.window = pick(rng, [1, 2, 3, 70]), pick(rng, ["paddle", "tbcnn"])
        self.settings = dict(zip(["max_depth", "weighting"], self.window, strict=True))
        self.settings["tree_format"] = tree_format
        self.words, self.layout = encode(self.items), layout_of(self.shape)
        self.forms = [
            Form({"tree": self.tree}, self.real, packed=False),
            Form({"tree": self.layout, "forest": [self.words]}, self.real, packed=True),
        ]
