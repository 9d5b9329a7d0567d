"""The Tree-LSTM."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

from graft_trees.checks import check_choice
from tf_graft.ops.arguments import TensorLike, float_tensors_with
from tf_graft.ops.dispatch import native
from tf_graft.ops.gradients import Gradients, RecordedOp, gradient_of
from tf_graft.ops.levels import level_order
from tf_graft.ops.lstm_by_levels import lstm_by_levels
from tf_graft.ops.node_rows import wide_type, widened
from tf_graft.ops.tree_input import TREES, TreeInput, flat_rows, like_nodes, shares, without_sharing
from tf_graft.private_api import is_recorded

Move: TypeAlias = Callable[[tf.Tensor], tf.Tensor]


def check_variant(variant: str) -> str:
    return check_choice("variant", variant, ("child_sum", "ordered"))


def tree_lstm(
    nodes: TensorLike,
    tree: TensorLike,
    kernel: TensorLike,
    recurrent_kernel: TensorLike,
    bias: TensorLike | None = None,
    variant: str = "child_sum",
    return_cells: bool = False,
    tree_format: str = "parents",
    name: str | None = None,
    *,
    mask: TensorLike | None = None,
) -> Any:
    """Runs an LSTM from the leaves to the roots, and gives every node's h.

    With `z = x @ kernel + bias`, and k running over a node's children::

        c = sigmoid(z_i + r_i) * tanh(z_c + r_c) + sum of sigmoid(z_f + r_f[k]) * c[k]
        h = sigmoid(z_o + r_o) * tanh(c)

    `"child_sum"` takes r_i, r_c and r_o from `(sum of h[k]) @ R`, and r_f[k] from `h[k] @ R`. On a
    chain it is `keras.layers.LSTM`. `"ordered"` knows each child's position p, from 0 for the first
    to 1 for the last, or 0.5 for an only child. With two children it is the paper's binary cell::

        r = [sum of (1 - p[k]) * h[k], sum of p[k] * h[k]] @ R
        r_f[k] = (1 - p[k]) * r_f_left + p[k] * r_f_right

    Args:
        nodes: Packed `[M, F]`, padded `[B, N, F]`, `[N, F]`, or ragged `[B, None, F]`.
        tree: For packed rows, the forest from `pack` or `share`. Otherwise each node's parent,
            `ROOT` or `PAD`: integers `[B, N]`, unbatched or ragged if `nodes` is.
        kernel: `[F, 4 * U]`, with the gates in Keras's order: i, f, c, o.
        recurrent_kernel: R. For `"child_sum"`, `[U, 4 * U]`. For `"ordered"`, `[2 * U, 5 * U]`,
            with the rows left, right and the columns i, f_left, f_right, c, o.
        bias: `[4 * U]`, or `None` for zeros.
        variant: `"child_sum"` or `"ordered"`.
        return_cells: Whether to give `(h, c)`.
        tree_format: `"parents"`, or `"edges"` if the tree is `[B, E, 2]` rows of `(parent, child)`,
            counted from 1 and padded with `(0, 0)`. A forest ignores this.
        name: A name for the op.
        mask: A bool for each node. False makes it padding, whatever `tree` holds there. With a
            forest, False is an error: give the mask to `pack`.

    Returns:
        A row of U for each row of `nodes`, with zeros on the padding. With `return_cells`, two.

    Raises:
        TypeError: If the nodes and weights are not floats of one type, or `tree` is neither
            integers nor a forest.
        ValueError: If `variant` is unknown, or if the shapes do not fit while tracing.
        tf.errors.InvalidArgumentError: If the shapes do not fit at run time; or, with the item and
            the node, if the tree has an index out of range or a cycle.

    Example:

    >>> nodes, tree = tf.ones([3, 5]), [tf_graft.ROOT, 0, 0]
    >>> tf_graft.tree_lstm(nodes, tree, tf.ones([5, 4 * 8]), tf.ones([8, 4 * 8])).shape
    TensorShape([3, 8])

    References:
        Tai, Socher and Manning (2015), Improved Semantic Representations From Tree-Structured Long
        Short-Term Memory Networks.
    """
    check_variant(variant)
    with tf.name_scope(name or "tree_lstm"):
        inputs = float_tensors_with(
            {"bias": bias},
            nodes=flat_rows("nodes", nodes),
            kernel=kernel,
            recurrent_kernel=recurrent_kernel,
        )
        hidden, cells, _ = native.graft_tree_lstm(
            *inputs,
            **TreeInput.of(tree, tree_format, mask).arguments(nodes, takes_shared=True),
            cell=variant,
            return_cells=bool(return_cells),
            # Only the native backward pass reads the gates.
            keep_state=not native.is_replaced and any(map(is_recorded, tf.nest.flatten(inputs))),
            Tstate=wide_type(inputs[0].dtype),
        )
        if return_cells:
            return like_nodes(nodes, hidden), like_nodes(nodes, cells)
        return like_nodes(nodes, hidden)


@gradient_of("GraftTreeLstm")
def _lstm_gradients(
    op: RecordedOp, hidden_grad: tf.Tensor, cells_grad: tf.Tensor | None, _: tf.Tensor | None
) -> Gradients:
    shared = op.arguments("nodes", "kernel", "recurrent_kernel", "bias", "cell", *TREES)
    state = op.outputs["state"]
    if not op.attribute("keep_state"):
        # The graph was traced while no tape was recording.
        *_, state = native.graft_tree_lstm(
            **shared, return_cells=False, keep_state=True, Tstate=state.dtype
        )
    nodes, kernel, recurrent_kernel, bias = native.graft_tree_lstm_grad(
        state=tf.stop_gradient(state),
        hidden_grad=hidden_grad,
        cells_grad=[cells_grad] if op.attribute("return_cells") else [],
        **shared,
    )
    return {
        "nodes": lambda: nodes,
        "kernel": lambda: kernel,
        "recurrent_kernel": lambda: recurrent_kernel,
        "bias": lambda: [bias],
    }


@gradient_of("GraftTreeLstmGrad")
def _grad_gradients(op: RecordedOp, *upstream: tf.Tensor) -> Gradients:
    """Differentiates the same computation in stock ops."""
    given, trees = op.inputs, op.arguments(*TREES)
    (bias,) = given["bias"] or [tf.zeros_like(upstream[-1])]
    arguments = given["nodes"], given["kernel"], given["recurrent_kernel"], bias
    # Copies, so that the tapes tell them apart even if one tensor was passed twice.
    inputs = [tf.identity(widened(each)) for each in arguments]
    grads = [tf.identity(widened(each)) for each in (given["hidden_grad"], *given["cells_grad"])]
    to_nodes, to_rows = _through_sharing(trees, given["nodes"])
    trees = without_sharing(trees)
    order = level_order(to_nodes(given["nodes"]), trees)
    with tf.GradientTape(watch_accessed_variables=False) as outer:
        outer.watch(inputs + grads)
        with tf.GradientTape(watch_accessed_variables=False) as inner:
            inner.watch(inputs)
            nodes, kernel, recurrent_kernel, bias = inputs
            outputs = lstm_by_levels(
                to_nodes(nodes), kernel, recurrent_kernel, bias, op.attribute("cell"), trees, order
            )
            outputs = list(map(to_rows, outputs))
        first = inner.gradient(outputs[: len(grads)], inputs, grads)
    second = outer.gradient(
        first, inputs + grads, list(map(widened, upstream)), unconnected_gradients="zero"
    )
    nodes, kernel, recurrent_kernel, bias, hidden_grad, *cells_grad = (
        tf.cast(tf.convert_to_tensor(each), given["nodes"].dtype) for each in second
    )
    return {
        "nodes": lambda: nodes,
        "kernel": lambda: kernel,
        "recurrent_kernel": lambda: recurrent_kernel,
        "bias": lambda: [bias],
        "hidden_grad": lambda: hidden_grad,
        "cells_grad": lambda: cells_grad,
    }


def _through_sharing(trees: dict[str, Any], rows: tf.Tensor) -> tuple[Move, Move]:
    """Returns functions that give each node its shared row, and each row the mean of its nodes."""
    if not shares(trees):
        return tf.identity, tf.identity
    forest = {"layout": trees["tree"], "forest": trees["forest"]}
    to_nodes = functools.partial(native.graft_unshare, **forest)
    ones = tf.ones([tf.shape(rows)[0], 1], wide_type(rows.dtype))
    copies = native.graft_unshare_grad(to_nodes(ones), **forest)
    return to_nodes, lambda nodes: native.graft_unshare_grad(nodes, **forest) / copies
