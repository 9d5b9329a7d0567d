"""A softmax over each batch item's real nodes."""

from typing import Any

import tensorflow as tf

from tf_graft.ops.arguments import TensorLike, float_tensors
from tf_graft.ops.dispatch import native
from tf_graft.ops.node_rows import only_real_rows, spread, widened
from tf_graft.ops.tree_input import TreeInput, flat_rows, like_nodes


def tree_softmax(
    scores: TensorLike,
    tree: TensorLike,
    tree_format: str = "parents",
    name: str | None = None,
    *,
    mask: TensorLike | None = None,
) -> tf.Tensor | tf.RaggedTensor:
    """A softmax over each batch item's real nodes, for each channel. The padding gets zeros.

    For node n::

        out[n] = exp(scores[n]) / sum of exp(scores[k]) over the real nodes k of n's item

    Large scores do not overflow, and a score of `-inf` gives its node no weight.

    Args:
        scores: Packed `[M, ...]`, padded `[B, N, ...]`, `[N, ...]`, or ragged `[B, None, ...]`.
        tree: For packed rows, the forest from `pack`. Otherwise each node's parent, `ROOT` or
            `PAD`: integers `[B, N]`, unbatched or ragged if `scores` is.
        tree_format: `"parents"`, or `"edges"` if the tree is `[B, E, 2]` rows of `(parent, child)`,
            counted from 1 and padded with `(0, 0)`. A forest ignores this.
        name: A name for the op.
        mask: A bool for each node. False makes it padding, whatever `tree` holds there. With a
            forest, False is an error: give the mask to `pack`.

    Returns:
        A tensor shaped like `scores`.

    Raises:
        TypeError: If `scores` holds no floats, or `tree` is neither integers nor a forest.
        ValueError: If `tree_format` is unknown, if the forest is shared, or if the shapes do not
            fit while tracing.
        tf.errors.InvalidArgumentError: If the shapes do not fit at run time; or, with the item and
            the node, if the tree has an index out of range or a cycle.

    Example:

    >>> tree = [[tf_graft.ROOT, 0], [tf_graft.ROOT, tf_graft.PAD]]
    >>> tf_graft.tree_softmax([[900.0, 900.0], [1.0, 99.0]], tree).numpy().tolist()
    [[0.5, 0.5], [1.0, 0.0]]
    """
    with tf.name_scope(name or "tree_softmax"):
        (rows,) = float_tensors(scores=flat_rows("scores", scores))
        weights = softmax_by_item(
            widened(rows), TreeInput.of(tree, tree_format, mask).arguments(scores)
        )
        return like_nodes(scores, tf.cast(weights, rows.dtype))


def softmax_by_item(scores: tf.Tensor, trees: dict[str, Any]) -> tf.Tensor:
    constant = tf.stop_gradient(scores)
    largest, _ = native.graft_tree_pool(constant, **trees, mode="max")
    powers = tf.exp(only_real_rows(scores - spread(largest, constant, trees), trees))
    totals, _ = native.graft_tree_pool(powers, **trees, mode="sum")
    # The largest score adds 1 to the total, so only an empty item's is smaller.
    return powers * spread(1 / tf.maximum(totals, 1), constant, trees)
