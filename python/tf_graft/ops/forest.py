"""The forests that `pack` and `share` build. Only this module in Python states their layout."""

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


class SharedForest(Forest):
    """A forest whose equal subtrees have one row between them, of S in all.

    Attributes:
        trimmed: int64 words that only the kernels read: each row's first node, with its children.
        whole: The same for every node.
        starts: int64 `[2, S + 1]`: where each row's nodes begin in the two. With the shape `[2, 0]`
            nothing is shared, and each node keeps its packed row.
    """

    trimmed: tf.Tensor
    whole: tf.Tensor
    starts: tf.Tensor


FOREST_TYPES = {"forest": tf.int64, "layout": tf.int32}
_SKELETON_SHAPES = {"trimmed": (None,), "whole": (None,), "starts": (2, None)}
SHARED_TYPES = FOREST_TYPES | dict.fromkeys(_SKELETON_SHAPES, tf.int64)

_NEEDS_UNSHARE = (
    "This needs a row for each node, but the forest is shared, so that equal subtrees have one row "
    "between them. Call Unshare first: nodes, forest = tf_graft.layers.Unshare()([rows, shared])"
)


def section_sizes(items: Any, nodes: Any) -> tuple[Any, Any, Any]:
    return 2 * (items + 1), 4 * nodes, nodes


def node_count(forest: Forest) -> tf.Tensor:
    """M, from shapes alone."""
    node_words = tf.size(forest["forest"], tf.int64) - sum(section_sizes(item_count(forest), 0))
    return tf.maximum(node_words, 0) // sum(section_sizes(0, 1)[1:])


def item_count(forest: Forest) -> tf.Tensor:
    """B, or 1 without a batch axis."""
    return tf.reduce_prod(tf.shape(forest["layout"], tf.int64)[:-2])


def forest_shapes(
    padded: tuple[int | None, ...], shared: bool = False
) -> dict[str, tuple[int | None, ...]]:
    """The shapes of the forest of a batch that is padded to `(B, N)`, or to `(N,)`."""
    return {"forest": (None,), "layout": (*padded, 0), **(_SKELETON_SHAPES if shared else {})}


def padded_shape(shapes: Mapping[str, Any]) -> tuple[int | None, ...]:
    """Undoes `forest_shapes`."""
    return tuple(shapes["layout"])[:-1]


def is_forest(tree: Any) -> bool:
    """Also recognises a forest's symbolic tensors, shapes or masks."""
    return isinstance(tree, Mapping)


def is_shared(tree: Any) -> bool:
    return is_forest(tree) and "starts" in tree


def unshared(forest: Any) -> Forest:
    return Forest(forest=forest["forest"], layout=forest["layout"])


def no_skeletons() -> list[tf.Tensor]:
    """The `trimmed`, `whole` and `starts` of a forest that shares nothing."""
    return [tf.zeros([size or 0 for size in each], tf.int64) for each in _SKELETON_SHAPES.values()]


def check_forest(forest: Any, takes_shared: bool = False) -> None:
    if not is_forest(forest) or set(forest) not in (set(FOREST_TYPES), set(SHARED_TYPES)):
        got = f"the keys {list(forest)}" if is_forest(forest) else type(forest).__name__
        raise TypeError(f"Expected the forest that pack or Pack gave, unchanged; got {got}")
    if is_shared(forest) and not takes_shared:
        raise ValueError(_NEEDS_UNSHARE)


def forest_tensors(forest: Any, takes_shared: bool = False) -> Forest:
    """Converts a forest. One that shares nothing comes back as a packed one."""
    check_forest(forest, takes_shared)
    tensors: Any = {key: plain_tensor(key, forest[key], SHARED_TYPES[key]) for key in forest}
    shares = is_shared(tensors) and tensors["starts"].shape != (2, 0)
    return tensors if shares else unshared(tensors)


def raw_forest(forest: Any) -> dict[str, Any]:
    """The layout, and the other tensors in the list that a raw op takes."""
    words = [forest[key] for key in ("forest", *_SKELETON_SHAPES) if key in forest]
    return {"layout": forest["layout"], "forest": words}


def unless_masked(forest: Any, mask: TensorLike) -> Forest:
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
    key = "starts" if is_shared(forest) else "forest"
    spoiled: Any = {**forest, key: tf.where(whole, forest[key], tf.constant(-1, tf.int64))}
    return spoiled
