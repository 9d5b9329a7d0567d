"""The layers that drop a batch's padding, and put it back."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_graft.layers.base import GraftLayer, Shape, serializable
from tf_graft.layers.masks import (
    forest_spec,
    mask_pair,
    mask_rule,
    output_mask,
    shapes_of,
    stretched,
)
from tf_graft.layers.tree_layer import TreeLayer, trees_of
from tf_graft.ops.arguments import check_index_dtype
from tf_graft.ops.forest import Forest, check_forest, forest_shapes, is_forest, padded_shape
from tf_graft.ops.pack import check_not_packed, pack, unpack
from tf_graft.ops.pack_links import pack_links
from tf_graft.private_api import carry_logits


@serializable
class Pack(TreeLayer):
    """Drops the padding: `[B, N, ...]` becomes `[M, ...]`, a row for each real node of the batch.

    The layers that follow spend nothing on padding, and need no mask. Tree layers take the forest
    in place of the tree. M depends on the data, so a model with this layer runs without XLA.

    Args:
        tree_format: `"parents"`, or `"edges"` if the tree is `[B, E, 2]` rows of `(parent, child)`,
            counted from 1 and padded with `(0, 0)`.

    Call arguments:
        inputs: `[values, ..., tree]`. Each of the values is `[B, N, ...]` or ragged, and keeps its
            dtype. `tree` is integers `[B, N]`: each node's parent, `ROOT` or `PAD`.
        mask: A node that any input's mask hides is padding.

    Returns:
        `[packed, ..., forest]`, without masks.

    Raises:
        TypeError: If the parents are floats. Declare their `keras.Input` with `dtype="int32"`.
        ValueError: If `tree_format` is unknown, or if the inputs' shapes do not fit.
        tf.errors.InvalidArgumentError: With the item and the node, if the tree has an index out of
            range or a cycle.

    Example:

    >>> inputs = [keras.Input((None,), dtype="int32") for _ in ("labels", "parents")]
    >>> labels, forest = tf_graft.layers.Pack()(inputs)
    >>> nodes = keras.layers.Embedding(100, 16)(labels)
    >>> nodes.shape, tf_graft.layers.TreePool()([nodes, forest]).shape
    ((None, 16), (None, 16))
    """

    _input_names = "[values, ..., tree]"

    def __init__(self, tree_format: str = "parents", **kwargs: Any) -> None:
        super().__init__(tree_format, **kwargs)
        self.supports_jit = False
        # Moving rows needs no cast, and mixed precision would round ids and large features.
        self.autocast = False

    def call(self, inputs: Any, mask: Any = None) -> list[Any]:
        values, _ = self._values_and_tree(inputs)
        packed, forest = pack(values, trees_of(inputs, mask, self.tree_format))
        return [*packed, forest]

    def compute_output_shape(self, input_shape: Any) -> list[Any]:
        values, tree = self._values_and_tree(input_shape)
        nodes, rows = zip(*(self._split_shape([each, tree]) for each in values), strict=True)
        return [*((None, *row) for row in rows), forest_shapes(nodes[0])]

    def compute_output_spec(self, inputs: Any, mask: Any = None, training: Any = None) -> list[Any]:
        values, tree = self._values_and_tree(inputs)
        check_index_dtype("tree", tree.dtype)
        *shapes, forest = self.compute_output_shape(shapes_of(inputs))
        packed = map(keras.KerasTensor, shapes, (each.dtype for each in values))
        return [*packed, forest_spec(padded_shape(forest))]

    def _values_and_tree(self, inputs: Any) -> tuple[list[Any], Any]:
        """Splits tensors, or shapes."""
        if (
            not isinstance(inputs, Sequence)
            or len(inputs) < 2
            or any(each is None or isinstance(each, int) for each in inputs)
        ):
            raise ValueError(f"Pack must be called on a list of two or more: {self._input_names}")
        for each in inputs:
            check_not_packed(each)
        return list(inputs[:-1]), inputs[-1]


@serializable
class PackLinks(GraftLayer):
    """Makes a forest of a link, over the rows that `Pack` gave. Every tree layer works along it.

    Call arguments:
        inputs: `[links, forest]`. `links` is `[B, N]`: for each node, the index of another, `ROOT`
            for none, or `PAD` exactly where the forest has no node.

    Returns:
        A forest with the same rows, in which the links are the parents.

    Raises:
        ValueError: If the links are not padded as the parents were, or the forest is shared.
        tf.errors.InvalidArgumentError: With the item and the node, if an index is out of range or
            in a cycle, or if the two disagree about which nodes are real.

    Example:

    >>> x, parents, links = (keras.Input((None,), dtype="int32") for _ in range(3))
    >>> labels, syntax = tf_graft.layers.Pack()([x, parents])
    >>> uses = tf_graft.layers.PackLinks()([links, syntax])
    >>> nodes = keras.layers.Embedding(100, 16)(labels)
    >>> tf_graft.layers.TreeAggregate("ancestors", "mean")([nodes, uses]).shape
    (None, 16)
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False

    def call(self, inputs: Any) -> Forest:
        return pack_links(*self._pair(inputs, "[links, forest]"))

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Any) -> Any:
        links, forest = self._pair(input_shape, "[links, forest]")
        check_forest(forest)
        if is_forest(links) or len(links) != len(padded := padded_shape(forest)):
            raise ValueError(
                "PackLinks is called on [links, forest], with the links padded as the parents "
                f"were, not packed; got shape {links}"
            )
        return forest_shapes(padded)

    def compute_output_spec(self, inputs: Any, training: Any = None) -> Any:
        forest = self.compute_output_shape(shapes_of(inputs))
        check_index_dtype("links", inputs[0].dtype)
        return forest_spec(padded_shape(forest))


@serializable
class Unpack(GraftLayer):
    """Undoes `Pack`: `[M, ...]` becomes `[B, N, ...]`, with a mask of the real nodes.

    Use it for padded outputs, and before a stock softmax or attention over a tree's
    nodes. The padding holds zeros. After a sigmoid or softmax, losses still find the logits.

    Call arguments:
        inputs: `[packed, forest]`, or `[rows, shared]`. The rows keep their dtype.
        mask: Rows that it hides stay hidden in the output's mask.

    Returns:
        `[B, N, ...]`, with a mask of the real nodes.

    Raises:
        TypeError: If the second input is no forest.
        tf.errors.InvalidArgumentError: If the number of rows is not that of the forest.

    Example:

    >>> inputs = [keras.Input((None, 16)), keras.Input((None,), dtype="int32")]
    >>> nodes, forest = tf_graft.layers.Pack()(inputs)
    >>> tf_graft.layers.Unpack()([keras.layers.Dense(3)(nodes), forest]).shape
    (None, None, 3)
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # A float32 head of a mixed-precision model must stay float32.
        self.autocast = False

    def call(self, inputs: Any, mask: Any = None) -> tf.Tensor:
        packed, forest = self._packed_and_forest(inputs)
        return carry_logits(lambda rows: unpack(rows, forest), packed)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        shape = self.compute_output_shape(shapes_of(inputs))
        shape = shape[:-1] if len(inputs[0].shape) > 1 else shape
        return output_mask("unpack", shape, inputs, mask_pair(previous_mask)[0])

    def compute_output_shape(self, input_shape: Any) -> Shape:
        packed, forest = self._packed_and_forest(input_shape)
        return padded_shape(forest) + tuple(packed)[1:]

    def compute_output_spec(
        self, inputs: Any, mask: Any = None, training: Any = None
    ) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(shapes_of(inputs)), inputs[0].dtype)

    def _packed_and_forest(self, inputs: Any) -> tuple[Any, Any]:
        """Splits tensors, or shapes."""
        packed, forest = self._pair(inputs, "[packed, forest]")
        if not is_forest(forest):
            raise TypeError("Unpack is called on [packed, forest], with the forest that Pack gave")
        check_forest(forest, takes_shared=True)
        return packed, forest


@mask_rule("unpack")
def _unpacked(inputs: Any, mask: Any) -> tf.Tensor:
    packed, forest = inputs
    # Keras expects a mask to have every axis but the last.
    return unpack(stretched(mask, tf.shape(packed)[: max(len(packed.shape) - 1, 1)]), forest)
