"""The layers that keep one row for each distinct subtree, and give each node its row back."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_graft.layers.base import GraftLayer, serializable
from tf_graft.layers.masks import forest_spec, mask_pair, mask_rule, output_mask, shapes_of
from tf_graft.layers.tree_layer import trees_of
from tf_graft.ops.forest import (
    check_forest,
    forest_shapes,
    is_forest,
    is_shared,
    padded_shape,
    unless_masked,
    unshared,
)
from tf_graft.ops.share import check_shared, share, unshare
from tf_graft.private_api import carry_logits


@serializable
class Share(GraftLayer):
    """Keeps one row for each distinct subtree of the batch: `[M, ...]` becomes `[S, ...]`.

    Put it right after `Pack`. The model then gives the same outputs and gradients, and loads the
    same weights, but computes each distinct subtree once. `TreeConv`, `TreeLSTM`, `PerNode`,
    `TreeNormalization` over nodes, `TreePool`, `TreeAttentionPool` and `Unpack` take the shared
    forest. Any other tree layer needs `Unshare` first.

    In training, `Dropout` drops alike in all copies of a subtree, and `BatchNormalization` counts
    each distinct subtree once.

    Call arguments:
        inputs: `[values, ..., forest]`, from `Pack`. The values are integers, bools or floats, keep
            their dtypes, and have no gradient. Give everything that the model reads of a node.
        mask: It must hide nothing.

    Returns:
        `[rows, ..., shared]`, without masks.

    Raises:
        ValueError: If the last input is no forest, or is shared already.
        tf.errors.InvalidArgumentError: If the values lack a row for each node.

    Example:

    >>> layers = tf_graft.layers
    >>> inputs = [keras.Input((None,), dtype="int32") for _ in ("labels", "parents")]
    >>> labels, shared = layers.Share()(layers.Pack()(inputs))
    >>> rows = layers.TreeConv(32)([keras.layers.Embedding(100, 16)(labels), shared])
    >>> layers.TreePool()([rows, shared]).shape
    (None, 32)
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False
        # Mixed precision would round the features, and so make different ones equal.
        self.autocast = False

    def call(self, inputs: Any, mask: Any = None) -> list[Any]:
        values, forest = _values_and_forest(inputs)
        if (hidden := trees_of(inputs, mask, "parents").mask) is not None:
            forest = unless_masked(forest, hidden)
        rows, shared = share(values, forest)
        return [*rows, shared]

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Any) -> list[Any]:
        values, forest = _values_and_forest(input_shape)
        rows = [(None, *tuple(each)[1:]) for each in values]
        return [*rows, forest_shapes(padded_shape(forest), shared=True)]

    def compute_output_spec(self, inputs: Any, mask: Any = None, training: Any = None) -> list[Any]:
        *shapes, forest = self.compute_output_shape(shapes_of(inputs))
        rows = map(keras.KerasTensor, shapes, (each.dtype for each in inputs[:-1]))
        return [*rows, forest_spec(padded_shape(forest), shared=True)]


def _values_and_forest(inputs: Any) -> tuple[list[Any], Any]:
    """Splits tensors, or shapes."""
    is_list = isinstance(inputs, Sequence) and len(inputs) >= 2
    if not is_list or not is_forest(inputs[-1]) or any(map(is_forest, inputs[:-1])):
        raise ValueError("Share must be called on what Pack gave: [values, ..., forest]")
    if is_shared(inputs[-1]):
        raise ValueError("The forest is shared already. To share it anew, call Unshare first.")
    check_forest(inputs[-1])
    return list(inputs[:-1]), inputs[-1]


@serializable
class Unshare(GraftLayer):
    """Undoes `Share`: `[S, ...]` becomes `[M, ...]`, a row for each node.

    Use it before a layer that looks up or sideways, and before targets for each node. After a
    sigmoid or softmax, losses still find the logits.

    Call arguments:
        inputs: `[rows, shared]`. The rows keep their dtype.
        mask: The nodes whose rows it hides stay hidden.

    Returns:
        `[nodes, forest]`, with the forest that `Pack` gave.

    Raises:
        TypeError: If the forest is not shared.
        tf.errors.InvalidArgumentError: If the number of rows is not that of the shared forest.

    Example:

    >>> layers = tf_graft.layers
    >>> inputs = [keras.Input((None,), dtype="int32") for _ in ("labels", "parents")]
    >>> labels, shared = layers.Share()(layers.Pack()(inputs))
    >>> nodes, forest = layers.Unshare()([keras.layers.Embedding(100, 16)(labels), shared])
    >>> layers.TreeAggregate("ancestors", "mean")([nodes, forest]).shape
    (None, 16)
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # A float32 head of a mixed-precision model must stay float32.
        self.autocast = False

    def call(self, inputs: Any) -> list[Any]:
        rows, shared = self._rows_and_forest(inputs)
        nodes = carry_logits(lambda each: tf.identity(unshare(each, shared)[0]), rows)
        return [nodes, unshared(shared)]

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        if (mask := mask_pair(previous_mask)[0]) is None:
            return None
        return [output_mask("unshare", (None, *mask.shape[1:]), inputs, mask), None]

    def compute_output_shape(self, input_shape: Any) -> list[Any]:
        rows, shared = self._rows_and_forest(input_shape)
        return [(None, *tuple(rows)[1:]), forest_shapes(padded_shape(shared))]

    def compute_output_spec(self, inputs: Any, training: Any = None) -> list[Any]:
        shape, forest = self.compute_output_shape(shapes_of(inputs))
        return [keras.KerasTensor(shape, inputs[0].dtype), forest_spec(padded_shape(forest))]

    def _rows_and_forest(self, inputs: Any) -> tuple[Any, Any]:
        """Splits tensors, or shapes."""
        rows, shared = self._pair(inputs, "[rows, shared forest]")
        check_shared(shared)
        check_forest(shared, takes_shared=True)
        return rows, shared


@mask_rule("unshare")
def _unshared(inputs: Any, mask: Any) -> tf.Tensor:
    return unshare(mask, inputs[1])[0]
