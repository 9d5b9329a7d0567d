"""The forest that `pack` builds: how it is recognised, and taken apart for the raw ops."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import tensorflow as tf

from tf_graft.ops.arguments import TensorLike, plain_tensor

# "forest" holds the trees. "layout" is empty, and only carries a shape: [B, N, 0] or [N, 0].
# A plain dict passes through Keras, tf.function, tf.data and SavedModels as it is.
Forest: TypeAlias = dict[str, tf.Tensor]
FOREST_TYPES = {"forest": tf.int64, "layout": tf.int32}
_WORDS_PER_NODE = 5


def is_forest(tree: Any) -> bool:
    """Also recognises a forest's symbolic tensors, shapes or masks."""
    return isinstance(tree, Mapping)


def check_forest(forest: Any) -> None:
    if not is_forest(forest) or set(forest) != set(FOREST_TYPES):
        got = f"the keys {list(forest)}" if is_forest(forest) else type(forest).__name__
        raise TypeError(f"Expected the forest that pack or Pack gave, unchanged; got {got}")


def forest_tensors(forest: Any) -> Forest:
    check_forest(forest)
    return {name: plain_tensor(name, forest[name], dtype) for name, dtype in FOREST_TYPES.items()}


def word_count(items: Any, nodes: Any) -> Any:
    """The length of a forest's tensor: two words for each item, two more, and five for a node."""
    return 2 * (items + 1) + _WORDS_PER_NODE * nodes


def node_count(forest: Forest) -> tf.Tensor:
    """M, from shapes alone."""
    items = tf.reduce_prod(tf.shape(forest["layout"], tf.int64)[:-2])
    node_words = tf.size(forest["forest"], tf.int64) - word_count(items, 0)
    return tf.maximum(node_words, 0) // _WORDS_PER_NODE


def unless_masked(forest: Forest, mask: TensorLike) -> Forest:
    """Lets a mask pass only if it hides nothing, as that of `Embedding(mask_zero=True)` does."""
    message = (
        "A mask hides some packed rows, but a forest's nodes are all real. Give the mask to pack "
        "or Pack, or mark those nodes as PAD. If the mask comes from mask_zero=True, a real node "
        "has the label 0."
    )
    whole = tf.reduce_all(tf.cast(mask, tf.bool))
    with tf.control_dependencies([tf.debugging.Assert(whole, [message])]):
        whole = tf.identity(whole)
    # XLA drops assertions. There the op refuses the spoiled forest instead.
    return forest | {"forest": tf.where(whole, forest["forest"], tf.constant(-1, tf.int64))}
