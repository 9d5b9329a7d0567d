"""The layer that tells where each node stands in its tree."""

from typing import Any

import keras
import tensorflow as tf

from graft_trees.checks import check_choice
from tf_graft.layers.base import GraftLayer, Shape, serializable
from tf_graft.ops.forest import check_forest
from tf_graft.ops.tree_positions import KINDS, tree_positions


@serializable
class TreePositions(GraftLayer):
    """Gives each packed node a position, for `PositionalEncoding` or an `Embedding`.

    Args:
        kind: `"depth"` counts the steps up to the node's root, and `"height"` those down to its
            farthest leaf. `"rank"` counts its earlier siblings, of which a root has none. `"index"`
            is its index within its batch item, as the parents name it.

    Call arguments:
        inputs: The forest that `Pack` gave, or `[nodes, forest]`.

    Returns:
        int32 `[M]`.

    Raises:
        ValueError: If `kind` is unknown, or the forest is shared.

    Example:

    >>> inputs = [keras.Input((None, 16)), keras.Input((None,), dtype="int32")]
    >>> nodes, forest = tf_graft.layers.Pack()(inputs)
    >>> depths = tf_graft.layers.TreePositions("depth")(forest)
    >>> tf_graft.layers.PositionalEncoding()(nodes, positions=depths).shape
    (None, 16)
    """

    _settings = ("kind",)

    def __init__(self, kind: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kind = check_choice("kind", kind, KINDS)

    def call(self, inputs: Any) -> tf.Tensor:
        return tree_positions(_forest_in(inputs), self.kind)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Any) -> Shape:
        check_forest(_forest_in(input_shape))
        return (None,)

    def compute_output_spec(self, inputs: Any, training: Any = None) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(inputs), "int32")


def _forest_in(inputs: Any) -> Any:
    return inputs[-1] if isinstance(inputs, list | tuple) and inputs else inputs
