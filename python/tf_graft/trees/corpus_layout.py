"""Makes pools of a corpus's blocks."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from graft_trees.batching import NO_INPUTS
from graft_trees.corpus.blocks import Block, naming
from graft_trees.corpus.corpus import Corpus
from graft_trees.labels import ids_of
from graft_trees.parents import PAD
from tf_graft.trees.pools import Pool, join


class Layout:
    """Which columns of a corpus go where in a pool."""

    def __init__(
        self, corpus: Corpus, lookup: Any, targets: Any, node_targets: Any, sample_weight: Any
    ) -> None:
        self._trees = corpus.shards.trees
        if lookup is None and not all(self._trees.values()):
            raise ValueError(NO_INPUTS)
        self._lookup, self._ids = lookup, None if lookup is None else ids_of(lookup)
        self._per_example = {} if targets is None else {"targets": _names(corpus, targets)}
        self._per_node = {} if node_targets is None else {"targets": _names(corpus, node_targets)}
        if isinstance(sample_weight, Mapping):
            for key, column in sample_weight.items():
                for_nodes = isinstance(node_targets, dict) and key in node_targets
                self._holder(corpus, column, for_nodes).setdefault("weights", {})[key] = column
        elif sample_weight is not None:
            self._holder(corpus, sample_weight, bool(self._per_node))["weights"] = sample_weight
        self.columns = list(dict.fromkeys(tf.nest.flatten([self._per_example, self._per_node])))
        for name, has_features in self._trees.items():
            wanted = {"labels": lookup is not None, "features": has_features, "parents": True}
            self.columns += [f"{name}.{field}" for field in wanted if wanted[field]]
        # Only a block that has nodes shows the shapes of their values.
        for block in corpus.shards.blocks(self.columns):
            with naming(block.path):
                self.sample = self._arrays(block)
            if all(side["sizes"].any() for side in self.sample["sides"]):
                break
        for kind, columns in ("per_example", self._per_example), ("per_node", self._per_node):
            if "weights" in columns:
                weights = self.sample[kind]["weights"]
                tf.nest.map_structure(_check_weights, columns["weights"], weights)
        self._example_bytes = 8 + _row_bytes(self.sample["per_example"])
        self._node_bytes = [
            _row_bytes([side["inputs"], self.sample["per_node"]]) for side in self.sample["sides"]
        ]

    def _holder(self, corpus: Corpus, weights: Any, for_nodes: bool) -> dict[str, Any]:
        holds_lists = corpus.shards.values.field(_name(corpus, weights)).type.num_fields
        return self._per_node if for_nodes and holds_lists else self._per_example

    def bytes_in(self, block: Block) -> int:
        """What the block will take in a pool. Only its parents need to have been read."""
        nodes = [block.sizes(name).sum() for name in self._trees]
        return len(block.rows) * self._example_bytes + int(np.dot(nodes, self._node_bytes))

    def pool(self, blocks: list[Block]) -> Pool:
        parts = []
        for block in blocks:
            with naming(block.path):
                parts.append(self._arrays(block))
                tf.nest.map_structure(_check_rows, self.sample, parts[-1])
        pool = tf.nest.map_structure(lambda like, *each: join(each, like), self.sample, *parts)
        pool["per_example"] = tf.nest.map_structure(lambda each: each[:-1], pool["per_example"])
        for side in pool["sides"]:
            side["sizes"] = side["sizes"][:-1]
            side["inputs"][-1][-1] = PAD
        return pool

    def _arrays(self, block: Block) -> Pool:
        """A pool without its padding."""
        sides = []
        for name, has_features in self._trees.items():
            sizes, parents = block.parents(name)
            inputs: list[Any] = []
            if self._ids is not None:
                distinct, codes = block.labels(name, sizes)
                inputs.append(np.fromiter(map(self._ids.__getitem__, distinct), np.int32)[codes])
            if has_features:
                inputs.append(block.features(name, sizes))
            sides.append({"sizes": sizes, "inputs": (*inputs, parents)})
        return {
            "sides": tuple(sides),
            "per_example": tf.nest.map_structure(block.values, self._per_example),
            "per_node": tf.nest.map_structure(lambda c: block.values(c, sizes), self._per_node),
        }


def _names(corpus: Corpus, columns: Any) -> Any:
    columns = tuple(columns) if isinstance(columns, list) else columns
    return tf.nest.map_structure(lambda column: _name(corpus, column), columns)


def _name(corpus: Corpus, column: Any) -> str:
    if corpus.check_column(column) in corpus.tree_columns:
        raise ValueError(f"The column {column!r} holds trees, so it cannot be a target or weight")
    return column


def _row_bytes(arrays: Any) -> int:
    return sum(each.itemsize * math.prod(each.shape[1:]) for each in tf.nest.flatten(arrays))


def _check_weights(column: str, weights: Any) -> None:
    if weights.ndim > 1 or weights.dtype.kind not in "biuf":
        raise ValueError(f"sample_weight needs a column of numbers, not {column!r}")


def _check_rows(like: Any, array: Any) -> None:
    if len(array) and array.shape[1:] != like.shape[1:]:
        raise ValueError(
            f"a column has rows of shape {array.shape[1:]}, but the corpus began with "
            f"{like.shape[1:]}"
        )
