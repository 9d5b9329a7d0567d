"""Sums and means over each node's relatives."""

import tensorflow as tf

from graft_trees.checks import check_choice
from tf_graft.ops.arguments import TensorLike, float_tensors
from tf_graft.ops.dispatch import native
from tf_graft.ops.gradients import Gradients, RecordedOp, gradient_of
from tf_graft.ops.tree_input import TREES, TreeInput, flat_rows, like_nodes

# If b is among a's relatives under one relation, a is among b's under its transpose.
TRANSPOSED_RELATION = {
    "parent": "children",
    "children": "parent",
    "ancestors": "descendants",
    "descendants": "ancestors",
    "previous_sibling": "next_sibling",
    "next_sibling": "previous_sibling",
}
# With "share", the raw op first divides each row by the number of nodes that it goes to.
TRANSPOSED_MODE = {"sum": "sum", "mean": "share", "share": "mean"}


def check_aggregation(over: str, mode: str) -> dict[str, str]:
    return {
        "over": check_choice("over", over, TRANSPOSED_RELATION),
        "mode": check_choice("mode", mode, ("sum", "mean")),
    }


def tree_aggregate(
    nodes: TensorLike,
    tree: TensorLike,
    over: str,
    mode: str = "sum",
    tree_format: str = "parents",
    name: str | None = None,
    *,
    mask: TensorLike | None = None,
) -> tf.Tensor | tf.RaggedTensor:
    """Gives each node the sum or the mean of its relatives' rows, in one linear pass.

    A node is never its own relative, and roots are nobody's siblings. A node without relatives
    gets zeros, and so does the padding.

    Args:
        nodes: Packed `[M, ...]`, padded `[B, N, ...]`, `[N, ...]`, or ragged `[B, None, ...]`.
        tree: For packed rows, the forest from `pack`. Otherwise each node's parent, `ROOT` or
            `PAD`: integers `[B, N]`, unbatched or ragged if `nodes` is.
        over: `"parent"`, `"children"`, `"ancestors"`, `"descendants"`, `"previous_sibling"` or
            `"next_sibling"`.
        mode: `"sum"` or `"mean"`.
        tree_format: `"parents"`, or `"edges"` if the tree is `[B, E, 2]` rows of `(parent, child)`,
            counted from 1 and padded with `(0, 0)`. A forest ignores this.
        name: A name for the op.
        mask: A bool for each node. False makes it padding, whatever `tree` holds there. With a
            forest, False is an error: give the mask to `pack`.

    Returns:
        A tensor shaped like `nodes`.

    Raises:
        TypeError: If `nodes` holds no floats, or `tree` is neither integers nor a forest.
        ValueError: If `over` or `mode` is unknown, if the forest is shared, or if the shapes do not
            fit while tracing.
        tf.errors.InvalidArgumentError: If the shapes do not fit at run time; or, with the item and
            the node, if the tree has an index out of range or a cycle.

    Example:

    >>> nodes, tree = [1.0, 10.0, 100.0, 1000.0], [tf_graft.ROOT, 0, 0, 1]
    >>> tf_graft.tree_aggregate(nodes, tree, "ancestors").numpy().tolist()
    [0.0, 1.0, 1.0, 11.0]
    >>> tf_graft.tree_aggregate(nodes, tree, "children", "mean").numpy().tolist()
    [55.0, 1000.0, 0.0, 0.0]
    """
    settings = check_aggregation(over, mode)
    with tf.name_scope(name or "tree_aggregate"):
        (rows,) = float_tensors(nodes=flat_rows("nodes", nodes))
        trees = TreeInput.of(tree, tree_format, mask).arguments(nodes)
        return like_nodes(nodes, native.graft_tree_aggregate(rows, **trees, **settings))


@gradient_of("GraftTreeAggregate")
def _aggregate_gradients(op: RecordedOp, grad: tf.Tensor) -> Gradients:
    over, mode = TRANSPOSED_RELATION[op.attribute("over")], TRANSPOSED_MODE[op.attribute("mode")]
    trees = op.arguments(*TREES)
    return {"nodes": lambda: native.graft_tree_aggregate(grad, **trees, over=over, mode=mode)}
