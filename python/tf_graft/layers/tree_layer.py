"""What the tree layers share: the tree input, and its masks."""

from collections.abc import Sequence
from typing import Any

import keras

from tf_graft.layers.base import GraftLayer, Shape
from tf_graft.layers.masks import leading_axes, mask_pair
from tf_graft.ops.arguments import check_index_dtype
from tf_graft.ops.forest import check_forest, is_forest
from tf_graft.ops.tree_input import check_tree_format

PAIRING = "Packed nodes go with the forest from Pack, and padded ones with parents or edges."


def shapes_of(inputs: Any) -> Any:
    return keras.tree.map_structure(lambda each: tuple(each.shape), inputs)


def joined_masks(tree: Any, masks: Sequence[Any], tree_mask: Any, tree_format: str) -> Any:
    """Joins the masks of per-node tensors, and of the tree, into one for the nodes, or `None`."""
    edges = tree_format == "edges"
    joined = None if edges else tree_mask
    for mask in masks:
        if mask is not None:
            mask = leading_axes(mask, len(tree.shape) - edges)
            joined = mask if joined is None else mask & joined
    return joined


def visible_nodes(tree: Any, mask: Any, tree_format: str) -> Any:
    """Joins the masks of `[nodes, tree]`."""
    nodes_mask, tree_mask = mask_pair(mask)
    if is_forest(tree):
        return None if nodes_mask is None else leading_axes(nodes_mask, 1)
    return joined_masks(tree, [nodes_mask], tree_mask, tree_format)


class TreeLayer(GraftLayer):
    """A layer that is called on `[nodes, tree]`. The tree may be a forest."""

    _input_names = "[nodes, tree]"
    _takes_trees = True

    def __init__(self, tree_format: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tree_format = check_tree_format(tree_format)

    def _nodes_and_tree(self, inputs: Any) -> tuple[Any, Any]:
        nodes, tree = self._pair(inputs, self._input_names)
        if not is_forest(tree):
            check_index_dtype("tree", tree.dtype)
        return nodes, tree

    def _split_shape(self, input_shape: Any) -> tuple[Shape, Shape]:
        """Returns the axes of the first input that count nodes, and the rest."""
        nodes, tree = self._pair(input_shape, self._input_names)
        if is_forest(nodes):
            raise ValueError(f"The forest comes last: {self._input_names}")
        nodes = tuple(nodes)
        if is_forest(tree):
            check_forest(tree)
            if not nodes:
                raise ValueError("Packed nodes must have shape [M, ...], got a scalar")
            return nodes[:1], nodes[1:]
        axes = len(tree) - (self.tree_format == "edges")
        if axes not in (1, 2) or len(nodes) < axes:
            expected = "[B, E, 2]" if self.tree_format == "edges" else "[B, N]"
            raise ValueError(
                f"With tree_format={self.tree_format!r}, {self._input_names} must have shapes like "
                f"[B, N, ...] and {expected}, or both lack the batch axis; got {nodes} and "
                f"{tuple(tree)}. {PAIRING}"
            )
        return nodes[:axes], nodes[axes:]

    def _batch_shape(self, input_shape: Any) -> Shape:
        """`(B,)`, or `()` without a batch axis."""
        nodes, tree = self._split_shape(input_shape)[0], input_shape[1]
        return tuple(tree["layout"])[:-2] if is_forest(tree) else nodes[:-1]

    def _features(self, input_shape: Any) -> int:
        nodes, row = self._split_shape(input_shape)
        if len(row) != 1 or row[0] is None:
            raise ValueError(
                f"nodes must end in one axis of features, of known size; got shape {nodes + row}. "
                f"{PAIRING} With tf.ragged.constant, pass ragged_rank=1."
            )
        return row[0]

    def _node_mask(self, inputs: Any, mask: Any) -> Any:
        return visible_nodes(inputs[1], mask, self.tree_format)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "tree_format": self.tree_format}
