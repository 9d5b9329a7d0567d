"""The forest that `pack` builds. This is the one place in Python that states its layout."""

from collections.abc import Mapping
from typing import Any, TypedDict

import tensorflow as tf

from tf_graft.ops.arguments import TensorLike, plain_tensor


class Forest(TypedDict):
    """A batch's trees, validated. As a dict it passes through Keras, `tf.data` and SavedModels.

    Attributes:
        forest: int64 words, in the three sections that `section_sizes` counts:

                B + 1 pairs   each item's first node, and its first packed row
                M nodes       row; (size, depth); (up, children); (rank, siblings)
                2 M int32s    each row's node within its item; then its index in the padded item

        layout: An empty int32 tensor that only carries the padded shape: `[B, N, 0]` or `[N, 0]`.
    """

    forest: tf.Tensor
    layout: tf.Tensor


FOREST_TYPES = {"forest": tf.int64, "layout": tf.int32}


def section_sizes(items: Any, nodes: Any) -> tuple[Any, Any, Any]:
    return 2 * (items + 1), 4 * nodes, nodes


def node_count(forest: Forest) -> tf.Tensor:
    """M, from shapes alone."""
    node_words = tf.size(forest["forest"], tf.int64) - sum(section_sizes(item_count(forest), 0))
    return tf.maximum(node_words, 0) // sum(section_sizes(0, 1)[1:])


def item_count(forest: Forest) -> tf.Tensor:
    """B, or 1 without a batch axis."""
    return tf.reduce_prod(tf.shape(forest["layout"], tf.int64)[:-2])


def forest_shapes(padded: tuple[int | None, ...]) -> dict[str, tuple[int | None, ...]]:
    """The shapes of the forest of a batch that is padded to `(B, N)`, or to `(N,)`."""
    return {"forest": (None,), "layout": (*padded, 0)}


def padded_shape(shapes: Mapping[str, Any]) -> tuple[int | None, ...]:
    """Undoes `forest_shapes`."""
    return tuple(shapes["layout"])[:-1]


def is_forest(tree: Any) -> bool:
    """Also recognises a forest's symbolic tensors, shapes or masks."""
    return isinstance(tree, Mapping)


def check_forest(forest: Any) -> None:
    if not is_forest(forest) or set(forest) != set(FOREST_TYPES):
        got = f"the keys {list(forest)}" if is_forest(forest) else type(forest).__name__
        raise TypeError(f"Expected the forest that pack or Pack gave, unchanged; got {got}")


def forest_tensors(forest: Any) -> Forest:
    check_forest(forest)
    words, layout = (plain_tensor(key, forest[key], dtype) for key, dtype in FOREST_TYPES.items())
    return Forest(forest=words, layout=layout)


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
    words = tf.where(whole, forest["forest"], tf.constant(-1, tf.int64))
    return Forest(forest=words, layout=forest["layout"])
