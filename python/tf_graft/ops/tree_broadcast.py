"""From a row for each item to a row for each node."""

from typing import Any

import tensorflow as tf

from tf_graft.ops.arguments import TensorLike, dense_tensor, float_tensors
from tf_graft.ops.node_rows import node_shape, spread
from tf_graft.ops.tree_input import TreeInput, batch_axes, flat_rows, like_nodes


def tree_broadcast(
    pooled: TensorLike,
    tree: TensorLike,
    tree_format: str = "parents",
    name: str | None = None,
    *,
    mask: TensorLike | None = None,
    like: TensorLike | None = None,
) -> tf.Tensor | tf.RaggedTensor:
    """Gives each real node its batch item's row, and the padding zeros.

    Args:
        pooled: `[B, ...]`, or `[...]` if `tree` has no batch axis, as `tree_pool` gives it.
        tree: The forest from `pack`. Or each node's parent, `ROOT` or `PAD`: integers `[B, N]`,
            `[N]` or ragged.
        tree_format: `"parents"`, or `"edges"` if the tree is `[B, E, 2]` rows of `(parent, child)`,
            counted from 1 and padded with `(0, 0)`. A forest ignores this.
        name: A name for the op.
        mask: A bool for each node. False makes it padding, whatever `tree` holds there. With a
            forest, False is an error: give the mask to `pack`.
        like: Any per-node tensor, for the number of rows, which edges do not tell. With edges and
            neither `like` nor `mask`, the rows end at the largest node id; XLA cannot compile that.

    Returns:
        `[M, ...]` for a forest; otherwise `[B, N, ...]`, `[N, ...]` or ragged, as `tree` is.

    Raises:
        TypeError: If `pooled` holds no floats, or `tree` is neither integers nor a forest.
        ValueError: If `pooled` lacks a row for each item, if the forest is shared, or if the shapes
            do not fit while tracing.
        tf.errors.InvalidArgumentError: If the shapes do not fit at run time; or, with the item and
            the node, if the tree has an index out of range or a cycle.

    Example:

    >>> tree = [[tf_graft.ROOT, 0], [tf_graft.ROOT, tf_graft.PAD]]
    >>> tf_graft.tree_broadcast([3.0, 4.0], tree).numpy().tolist()
    [[3.0, 3.0], [4.0, 0.0]]
    """
    with tf.name_scope(name or "tree_broadcast"):
        (pooled,) = float_tensors(pooled=pooled)
        given = TreeInput.of(tree, tree_format, mask)
        like = given.one_per_node() if like is None else like
        trees = given.arguments(like)
        _check_batch(pooled, trees)
        nodes = node_shape(dense_tensor("like", flat_rows("like", like)), trees)
        shape = tf.concat([nodes, tf.shape(pooled, tf.int64)[batch_axes(trees) :]], 0)
        return like_nodes(like, spread(pooled, tf.zeros(shape, pooled.dtype), trees))


def _check_batch(pooled: tf.Tensor, trees: dict[str, Any]) -> None:
    """The raw op would refuse this too, but under its own names."""
    axes = batch_axes(trees)
    if tf.is_tensor(axes) or axes != 1:
        return
    items = trees["tree"].shape[0]
    if trees["row_splits"]:
        items = trees["row_splits"][0][1:].shape[0]
    if not pooled.shape[:1].is_compatible_with([items]):
        raise ValueError(
            f"pooled must have a row for each batch item, so the shape [{items}, ...]; got "
            f"{pooled.shape}"
        )
