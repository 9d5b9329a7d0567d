"""The layer that shortens trees, so that a window sees more of them."""

from typing import Any

import keras
import tensorflow as tf

from graft_trees.parents import PAD
from tf_graft.layers.base import GraftLayer, Shape, serializable
from tf_graft.ops.arguments import check_index_dtype, index_tensor
from tf_graft.ops.pack import pack, unpack
from tf_graft.ops.tree_aggregate import tree_aggregate


@serializable
class Outline(GraftLayer):
    """Turns each node that has exactly one child into padding, and puts that child in its place.

    Many nodes of a syntax tree only wrap another. Without them a convolution of the same depth sees
    more of the program, in less time.

    Call arguments:
        inputs: Integer parents, `[B, N]`.

    Returns:
        The new parents: int32 `[B, N]`, for `Pack` or `TreeEncoder`.

    Raises:
        tf.errors.InvalidArgumentError: With the item and the node, if the tree has an index out of
            range or a cycle.

    Example:

    >>> tree = tf_graft.trees.from_brackets("(sum (name x) (minus (number 1)))")
    >>> tf_graft.layers.Outline()(tree.parents[None]).numpy().tolist()
    [[-1, -2, 0, -2, -2, 0]]
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False

    def call(self, inputs: Any) -> tf.Tensor:
        parents = tf.cast(index_tensor("parents", inputs), tf.int32)
        ones, forest = pack(tf.ones_like(parents, tf.float32), parents)
        is_wrapper = tf.equal(unpack(tree_aggregate(ones, forest, "children"), forest), 1.0)
        starts = tf.range(tf.shape(parents)[0])[:, None] * tf.shape(parents)[1]

        def at(values: tf.Tensor, nodes: tf.Tensor) -> tf.Tensor:
            return tf.gather(tf.reshape(values, [-1]), starts + tf.maximum(nodes, 0))

        def skip(above: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            """Each round doubles the length of the runs of wrappers that are skipped."""
            skips = (above >= 0) & at(is_wrapper, above)
            return tf.where(skips, at(above, above), above), tf.reduce_any(skips)

        above, _ = tf.while_loop(lambda _, go_on: go_on, skip, (parents, tf.constant(True)))
        return tf.where(is_wrapper, PAD, above)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Any) -> Shape:
        if len(input_shape) != 2 or not all(isinstance(x, int | None) for x in input_shape):
            raise ValueError(f"Outline is called on parents of shape [B, N], got {input_shape}")
        return tuple(input_shape)

    def compute_output_spec(self, inputs: Any, training: Any = None) -> keras.KerasTensor:
        check_index_dtype("parents", inputs.dtype)
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), "int32")
