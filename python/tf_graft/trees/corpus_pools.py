"""Makes pools of a corpus's blocks."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from graft_trees.corpus.blocks import Block
from graft_trees.corpus.corpus import Corpus
from graft_trees.corpus.examples import BlockExamples, CorpusInputs
from tf_graft.trees.pools import Pool, input_pool, join
from tf_graft.trees.targets import Supervision, add_weights


class CorpusPools:
    """Which columns of a corpus go where in a pool.

    Attributes:
        layout: The model's inputs.
        columns: What a block must hold.
        sample: A pool of one example, which shows the types and shapes.
    """

    def __init__(
        self, corpus: Corpus, vocabulary: Any, inputs: Any, extra_inputs: Any, given: Supervision
    ) -> None:
        given.check(len(corpus.tree_columns))
        self._corpus, self._tree = corpus, corpus.tree_columns[0]
        arrays = tf.nest.flatten(self._names(() if extra_inputs is None else extra_inputs))
        self._inputs = CorpusInputs(corpus, vocabulary, inputs, arrays)
        self.layout = self._inputs.layout
        self._supervised = self._supervised_columns(given)
        self.columns = list(dict.fromkeys(self._inputs.paths + tf.nest.flatten(self._supervised)))
        # Only a tree that has nodes shows the shapes of their targets.
        for block in corpus.shards.blocks(self.columns):
            row = int(block.sizes(self._tree).argmax())
            if (first := block.part(row, row + 1)).sizes(self._tree).any():
                break
        self._like = self._map(lambda column, nodes_of: first.values(column, nodes_of))
        for kind, columns in self._supervised.items():
            if "weights" in columns:
                tf.nest.map_structure(
                    _check_weights, columns["weights"], self._like[kind]["weights"]
                )
        self.sample = self.pool([first])

    def pool(self, blocks: list[Block]) -> Pool:
        def joined(column: str, nodes_of: str | None, like: NDArray[Any]) -> NDArray[Any]:
            row = like.shape[1:]
            return join(
                [b.check_rows(column, b.values(column, nodes_of), row) for b in blocks], like
            )

        inputs = input_pool(BlockExamples(blocks, self._inputs), self.layout, self._inputs.tables)
        return inputs | self._map(joined, self._like)

    def bytes_in(self, block: Block) -> int:
        """About what the block will take in a pool. Only `size_columns` need to have been read."""
        members, total = self._inputs.members, _row_bytes(self._like["per_example"]) * len(block)
        for member, field in self.layout.inputs:
            rows = block.sizes(members[member]).sum() if field.shape else len(block)
            total += 4 * math.prod(field.row) * rows
        total += _row_bytes(self._like["per_node"]) * block.sizes(self._tree).sum()
        return int(total) + 8 * len(members) * len(block)

    @property
    def size_columns(self) -> list[str]:
        trees = self._corpus.tree_columns
        return [f"{each}.parents" if each in trees else each for each in self._inputs.members]

    def _map(self, function: Any, *more: Pool) -> Pool:
        """Calls `function(column, its trees' column if it is for nodes, ...)` for each column."""
        return {
            kind: tf.nest.map_structure(
                lambda column, *rest, nodes_of=nodes_of: function(column, nodes_of, *rest),
                self._supervised[kind],
                *(each[kind] for each in more),
            )
            for kind, nodes_of in (("per_example", None), ("per_node", self._tree))
        }

    def _supervised_columns(self, given: Supervision) -> Pool:
        per_example, per_node = (
            {} if each is None else {"targets": self._names(each)}
            for each in (given.targets, given.node_targets)
        )
        for key, column, for_nodes in given.weights():
            holds_lists = self._corpus.shards.values.field(self._name(column)).type.num_fields
            add_weights(per_node if for_nodes and holds_lists else per_example, key, column)
        return {"per_example": per_example, "per_node": per_node}

    def _names(self, columns: Any) -> Any:
        columns = tuple(columns) if isinstance(columns, list) else columns
        return tf.nest.map_structure(self._name, columns)

    def _name(self, column: Any) -> str:
        if self._corpus.check_column(column) in self._corpus.tree_columns:
            raise ValueError(
                f"The column {column!r} holds trees, so it cannot be a target or an extra input"
            )
        return column


def _row_bytes(arrays: Any) -> int:
    return sum(each.itemsize * math.prod(each.shape[1:]) for each in tf.nest.flatten(arrays))


def _check_weights(column: str, weights: NDArray[np.generic]) -> None:
    if weights.ndim > 1 or weights.dtype.kind not in "biuf":
        raise ValueError(f"sample_weight needs a column of numbers, not {column!r}")
