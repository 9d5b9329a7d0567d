"""Pooling over each batch item's real nodes."""

import tensorflow as tf

from graft_trees.checks import check_choice
from tf_graft.ops.arguments import TensorLike, float_tensors
from tf_graft.ops.dispatch import native
from tf_graft.ops.gradients import Gradients, RecordedOp, gradient_of
from tf_graft.ops.tree_input import TREES, TreeInput, flat_rows


def check_mode(mode: str) -> str:
    return check_choice("mode", mode, ("max", "mean", "sum", "root"))


def tree_pool(
    nodes: TensorLike,
    tree: TensorLike,
    mode: str = "max",
    tree_format: str = "parents",
    name: str | None = None,
    *,
    mask: TensorLike | None = None,
    return_winners: bool = False,
) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
    """Reduces each batch item's real nodes to one row.

    An item with no real node gives zeros. A tied maximum sends its gradient to the first node,
    and NaN wins over every number.

    Args:
        nodes: Packed `[M, ...]`, padded `[B, N, ...]`, `[N, ...]`, or ragged `[B, None, ...]`.
        tree: For packed rows, the forest from `pack` or `share`. Otherwise each node's parent,
            `ROOT` or `PAD`: integers `[B, N]`, unbatched or ragged if `nodes` is.
        mode: `"max"`, `"mean"`, `"sum"`, or `"root"` for the sum of the item's roots.
        tree_format: `"parents"`, or `"edges"` if the tree is `[B, E, 2]` rows of `(parent, child)`,
            counted from 1 and padded with `(0, 0)`. A forest ignores this.
        name: A name for the op.
        mask: A bool for each node. False makes it padding, whatever `tree` holds there. With a
            forest, False is an error: give the mask to `pack`.
        return_winners: With `"max"`, also return the index of the node that gave each maximum:
            int32, counted from 0 within the padded item, even if the nodes are packed or `tree`
            holds edges; or -1 if the item is empty.

    Returns:
        `[B, ...]`, or `[...]` without a batch axis. With `return_winners`, two of that shape.

    Raises:
        TypeError: If `nodes` holds no floats, or `tree` is neither integers nor a forest.
        ValueError: If `mode` is unknown or has no winners, or if the shapes do not fit while
            tracing.
        tf.errors.InvalidArgumentError: If the shapes do not fit at run time; or, with the item and
            the node, if the tree has an index out of range or a cycle.

    Example:

    >>> tree = [[tf_graft.ROOT, 0, tf_graft.PAD]]
    >>> tf_graft.tree_pool([[[1.0], [3.0], [99.0]]], tree, "mean").numpy()
    array([[2.]], dtype=float32)
    """
    check_mode(mode)
    if return_winners and mode != "max":
        raise ValueError(f'return_winners needs mode="max", got mode={mode!r}')
    with tf.name_scope(name or "tree_pool"):
        (rows,) = float_tensors(nodes=flat_rows("nodes", nodes))
        trees = TreeInput.of(tree, tree_format, mask).arguments(nodes, takes_shared=True)
        pooled, winners = native.graft_tree_pool(rows, **trees, mode=mode)
    return (pooled, winners) if return_winners else pooled


def _unpool(op: RecordedOp, winners: tf.Tensor, grad: tf.Tensor) -> Gradients:
    shared = op.arguments("nodes", "mode", *TREES)
    return {"nodes": lambda: native.graft_tree_pool_grad(winners=winners, grad=grad, **shared)}


@gradient_of("GraftTreePool")
def _pool_gradients(op: RecordedOp, grad: tf.Tensor, _: tf.Tensor | None) -> Gradients:
    return _unpool(op, op.outputs["winners"], grad)


@gradient_of("GraftTreePoolGrad")
def _grad_gradients(op: RecordedOp, nodes: tf.Tensor) -> Gradients:
    shared = op.arguments("winners", "mode", *TREES)
    return {"grad": lambda: native.graft_tree_pool_grad_grad(nodes, **shared)}


@gradient_of("GraftTreePoolGradGrad")
def _grad_grad_gradients(op: RecordedOp, grad: tf.Tensor) -> Gradients:
    return _unpool(op, op.inputs["winners"], grad)
