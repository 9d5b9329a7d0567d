"""The layer that aggregates over relatives."""

from typing import Any

import tensorflow as tf

from tf_graft.layers.base import serializable
from tf_graft.layers.node_layer import NodeLayer
from tf_graft.ops.tree_aggregate import check_aggregation, tree_aggregate
from tf_graft.ops.tree_input import TreeInput


@serializable
class TreeAggregate(NodeLayer):
    """Gives each node the sum or the mean of its relatives' rows, or zeros if it has none.

    The node's own row is not included: add or concatenate the output to the input.

    Args:
        over: `"parent"`, `"children"`, `"ancestors"`, `"descendants"`, `"previous_sibling"` or
            `"next_sibling"`.
        mode: `"sum"` or `"mean"`.
        tree_format: `"parents"` or `"edges"`. A forest needs neither.
        return_tree: Whether to give `[output, tree]`, for the next layer of a `Sequential`.

    Call arguments:
        inputs: `[nodes, tree]`, as in `tf_graft.tree_aggregate`.
        mask: As in `TreeConv`.

    Example:

    >>> inputs = [keras.Input((None, 16)), keras.Input((None,), dtype="int32")]
    >>> nodes, forest = tf_graft.layers.Pack()(inputs)
    >>> above = tf_graft.layers.TreeAggregate("parent")([nodes, forest])
    >>> keras.layers.Concatenate()([nodes, above]).shape
    (None, 32)
    """

    _settings = ("over", "mode")

    def __init__(
        self,
        over: str,
        mode: str = "sum",
        tree_format: str = "parents",
        return_tree: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(tree_format, return_tree, **kwargs)
        check_aggregation(over, mode)
        self.over, self.mode = over, mode

    def _compute(self, nodes: Any, trees: TreeInput) -> tf.Tensor | tf.RaggedTensor:
        return tree_aggregate(nodes, trees, self.over, self.mode)
