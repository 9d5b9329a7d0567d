"""TF-IDF of trees, for the estimators' linear models and for finding alike functions.

A tree's terms are its labels, each label with the next node's and with its parent's, runs of two,
three and five labels that leave out the names of variables, and the strings of its attributes. A
term is known by a hash. Saved models hold those hashes, so the way of making them is permanent.
"""

import base64
import dataclasses
import functools
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graft_trees.parents import ROOT
from graft_trees.tree import Tree, with_attributes

IDS, WEIGHTS, CONSTANTS = "term_ids", "term_weights", "constant_weights"
"""The attributes that `Terms.add_to` gives. The first column is for the node's own label, and
`CONSTANTS` is that column of the weights as if the tree had no names of variables."""

_RUNS = 2, 3, 5
_IDS_FOR_THE_UNKNOWN = 2**20


@dataclasses.dataclass(frozen=True, eq=False)
class Terms:
    """The commonest terms of some trees. Any other term counts as one that none of them holds.

    Attributes:
        attributes: The names of the trees' attributes of strings.
        hashes: Those of the known terms, in ascending order. A term's id is its index here.
        counts: How many trees hold each.
        total: How many trees there were.
    """

    attributes: tuple[str, ...]
    hashes: NDArray[np.uint32]
    counts: NDArray[np.uint32]
    total: int

    @classmethod
    def of(cls, trees: Sequence[Tree], max_size: int = 2**18) -> "Terms":
        """Counts the terms of trees that have nodes."""
        names = tuple(x.name for x in trees[0].fields if x.kind == "strings" and x.group)
        held = np.concatenate([_distinct(_hashes(tree, names)) for tree in trees])
        hashes, counts = np.unique(held, return_counts=True)
        kept = np.sort(np.argsort(-counts, kind="stable")[:max_size])
        return cls(names, hashes[kept], counts[kept].astype(np.uint32), len(trees))

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def per_node(self) -> int:
        return 3 + len(_RUNS) + len(self.attributes)

    def vector(self, tree: Tree) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Returns a sparse unit vector: ids and weights. Unknown terms' ids follow the known."""
        return self._weighed(_distinct(_hashes(tree, self.attributes)))

    def sketch(self, tree: Tree, size: int) -> NDArray[Any]:
        """Folds the vector into `size` numbers with mixed signs, which nearly keeps cosines."""
        ids, weights = self.vector(tree)
        return np.bincount(ids % size, weights * (1 - 2 * (ids // size % 2)), size)

    def add_to(self, tree: Tree) -> Tree:
        """Gives each node its terms' ids and weights. The uses of a term divide its weight."""
        hashes = _hashes(tree, self.attributes)
        distinct, places, uses = np.unique(hashes.ravel(), return_inverse=True, return_counts=True)
        ids, weights = self._weighed(distinct)
        places = places.reshape(hashes.shape)
        labels, is_kept = places[:, :1], ~_are_variables_names(tree)[:, None]
        kept_uses = np.maximum(np.bincount(labels[is_kept], minlength=len(distinct)), 1)
        added = {
            IDS: ids[places],
            WEIGHTS: (weights / uses).astype(np.float32)[places],
            CONSTANTS: (weights / kept_uses).astype(np.float32)[labels] * is_kept,
        }
        return with_attributes(tree, added)

    def get_config(self) -> dict[str, Any]:
        table = np.array([self.hashes, self.counts], "<u4").tobytes()
        encoded = base64.b64encode(table).decode()
        return {"attributes": list(self.attributes), "table": encoded, "total": self.total}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Terms":
        hashes, counts = np.frombuffer(base64.b64decode(config["table"]), "<u4").reshape(2, -1)
        return cls(tuple(config["attributes"]), hashes, counts, config["total"])

    def _weighed(self, hashes: NDArray[np.uint32]) -> tuple[NDArray[Any], NDArray[Any]]:
        places = np.minimum(np.searchsorted(self.hashes, hashes), len(self) - 1)
        is_known = self.hashes[places] == hashes
        rarities = 1 + np.log((self.total + 1) / (self.counts[places] * is_known + 1))
        # A single label counts double, since longer terms are so many more.
        weights = rarities * (1 + (hashes & 1))
        ids = np.where(is_known, places, len(self) + (hashes >> 1) % _IDS_FOR_THE_UNKNOWN)
        return ids.astype(np.int32), (weights / np.sqrt(weights @ weights)).astype(np.float32)


def _hashes(tree: Tree, attributes: tuple[str, ...]) -> NDArray[np.uint32]:
    """Returns each node's terms: `[N, K]`. Only those that are a single label are odd."""
    # The zero stands past the last node, and above a root, whose parent indexes the last entry.
    labels = np.append(_codes(tree.labels), np.uint64(0))
    own = labels[:-1]
    kinds = [own, _joined(own, labels[1:]), _joined(~own, labels[tree.parents])]
    kinds += _runs(own, ~_are_variables_names(tree))
    for name in attributes:
        strings = tree.attributes.get(name) if len(tree) else ()
        if not isinstance(strings, tuple):
            raise ValueError(
                f"The model takes trees with the attribute {name!r} of strings, but {tree!r} has "
                "none. Was it read with another reader or detail?"
            )
        kinds.append(_joined(_codes([f"attribute {name}"]), _codes(strings)))
    hashes = (_joined(np.stack(kinds, 1), np.uint64(0)) >> 33 << 1).astype(np.uint32)
    hashes[:, 0] += 1
    return hashes


def _are_variables_names(tree: Tree) -> NDArray[np.bool_]:
    """Marks the leaves of the nodes that a link joins, as `previous_use` joins a variable's uses.

    Such names say more about who wrote a program than about what it does.
    """
    is_linked, is_leaf = np.zeros(len(tree) + 1, bool), np.ones(len(tree) + 1, bool)
    for link in tree.links.values():
        is_linked[:-1] |= link != ROOT
        is_linked[link] = True
    is_linked[ROOT] = is_leaf[tree.parents] = False
    return is_leaf[:-1] & is_linked[tree.parents]


def _runs(labels: NDArray[np.uint64], kept: NDArray[np.bool_]) -> list[NDArray[np.uint64]]:
    """The runs of kept labels that begin at each node, or at the last kept one before it."""
    sequence = np.append(labels[kept], np.zeros(max(_RUNS), np.uint64))
    count, starts = len(sequence) - max(_RUNS), np.cumsum(kept) - 1
    runs: list[NDArray[Any]] = [sequence[:count] << 32]
    for step in range(1, max(_RUNS)):
        runs.append(_joined(runs[-1], sequence[step : step + count]))
    return [runs[length - 1][starts] for length in _RUNS]


def _codes(strings: Sequence[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(_code, strings), np.uint64, len(strings))


@functools.lru_cache(2**16)
def _code(string: str) -> int:
    return zlib.crc32(string.encode(errors="surrogatepass")) + 1


def _joined(first: NDArray[np.uint64], second: Any) -> NDArray[np.uint64]:
    """Multiplying by an odd number near 2^64 over the golden ratio mixes the bits upwards."""
    return (first ^ (first >> 29)) * np.uint64(0x9E3779B97F4A7C15) + second


def _distinct(hashes: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """On arrays this small, sorting is several times as fast as `np.unique`."""
    ordered = np.sort(hashes, None)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])
