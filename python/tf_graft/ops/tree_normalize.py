"""Normalisation over a node, or over a whole tree."""

import math
import numbers
from typing import Any

import tensorflow as tf

from graft_trees.checks import check_choice
from tf_graft.ops.activation import FUSED, check_activation, times_slope
from tf_graft.ops.arguments import TensorLike, float_tensors_with
from tf_graft.ops.dispatch import native
from tf_graft.ops.gradients import Gradients, RecordedOp, gradient_of
from tf_graft.ops.node_rows import item_means, real_entries, without_padding
from tf_graft.ops.tree_input import TREES, TreeInput, flat_rows, like_nodes


def check_scope(scope: str) -> str:
    return check_choice("scope", scope, ("node", "tree"))


def check_epsilon(epsilon: Any) -> float:
    if isinstance(epsilon, bool) or not isinstance(epsilon, numbers.Real):
        raise TypeError(f"epsilon must be a number, got {epsilon!r}")
    if not 0 <= float(epsilon) < math.inf:
        raise ValueError(f"epsilon must be finite and at least 0, got {epsilon}")
    return float(epsilon)


def tree_normalize(
    nodes: TensorLike,
    tree: TensorLike,
    gamma: TensorLike | None = None,
    beta: TensorLike | None = None,
    scope: str = "node",
    epsilon: float = 1e-3,
    activation: str | None = None,
    tree_format: str = "parents",
    name: str | None = None,
    *,
    mask: TensorLike | None = None,
) -> tf.Tensor | tf.RaggedTensor:
    """Normalises the real nodes, and gives zeros for the padding.

    Each channel becomes::

        out = activation((x - mean) / sqrt(variance + epsilon) * gamma + beta)

    The variance is the biased one. It stays accurate even where the mean is large.

    Args:
        nodes: Packed `[M, F]`, padded `[B, N, F]`, `[N, F]`, or ragged `[B, None, F]`.
        tree: For packed rows, the forest from `pack` or `share`. Otherwise each node's parent,
            `ROOT` or `PAD`: integers `[B, N]`, unbatched or ragged if `nodes` is.
        gamma: `[F]`, or `None` for ones.
        beta: `[F]`, or `None` for zeros.
        scope: What the mean and variance cover: with `"node"`, one node's channels, like
            `LayerNormalization`; with `"tree"`, all real nodes and channels of the batch item.
        epsilon: A finite number, at least 0.
        activation: `None`, `"relu"`, `"leaky_relu"` or `"tanh"`, as Keras defines them.
        tree_format: `"parents"`, or `"edges"` if the tree is `[B, E, 2]` rows of `(parent, child)`,
            counted from 1 and padded with `(0, 0)`. A forest ignores this.
        name: A name for the op.
        mask: A bool for each node. False makes it padding, whatever `tree` holds there. With a
            forest, False is an error: give the mask to `pack`.

    Returns:
        A tensor shaped like `nodes`.

    Raises:
        TypeError: If the nodes and weights are not floats of one type, or `tree` is neither
            integers nor a forest.
        ValueError: If a setting is not allowed, if `scope="tree"` meets a shared forest, or if the
            shapes do not fit while tracing.
        tf.errors.InvalidArgumentError: If the shapes do not fit at run time; or, with the item and
            the node, if the tree has an index out of range or a cycle.

    Example:

    >>> nodes, tree = [[1.0], [5.0], [99.0]], [tf_graft.ROOT, 0, tf_graft.PAD]
    >>> tf_graft.tree_normalize(nodes, tree, scope="tree", epsilon=0).numpy().tolist()
    [[-1.0], [1.0], [0.0]]
    """
    settings = {"scope": check_scope(scope), "activation": check_activation(activation)}
    epsilon = check_epsilon(epsilon)
    with tf.name_scope(name or "tree_normalize"):
        rows, gammas, betas = float_tensors_with(
            {"gamma": gamma, "beta": beta}, nodes=flat_rows("nodes", nodes)
        )
        output = native.graft_tree_normalize(
            rows,
            gamma=gammas,
            beta=betas,
            epsilon=tf.constant(epsilon, tf.float64),
            **TreeInput.of(tree, tree_format, mask).arguments(nodes, takes_shared=scope == "node"),
            **settings,
        )
        return like_nodes(nodes, output)


@gradient_of("GraftTreeNormalize")
def _normalize_gradients(op: RecordedOp, grad: tf.Tensor) -> Gradients:
    shared = op.arguments("nodes", "gamma", "beta", "epsilon", "scope", "activation", *TREES)
    nodes, gamma, beta = native.graft_tree_normalize_grad(grad=grad, **shared)
    return {"nodes": lambda: nodes, "gamma": lambda: [gamma], "beta": lambda: [beta]}


@gradient_of("GraftTreeNormalizeGrad")
def _grad_gradients(op: RecordedOp, *upstream: tf.Tensor) -> Gradients:
    """Differentiates the same computation in stock ops."""
    dtype = op.inputs["nodes"].dtype
    wide = tf.float64 if dtype == tf.float64 else tf.float32
    (gamma,), (beta,) = op.inputs["gamma"] or [1.0], op.inputs["beta"] or [0.0]
    # Copies, so that the tape tells them apart even if one tensor was passed twice.
    inputs = [
        tf.identity(tf.cast(each, wide))
        for each in (op.inputs["nodes"], op.inputs["grad"], gamma, beta)
    ]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(inputs)
        outputs = _stock_backward(op, *inputs)
    gradients = tape.gradient(
        outputs, inputs, [tf.cast(each, wide) for each in upstream], unconnected_gradients="zero"
    )
    nodes, grad, gamma, beta = (tf.cast(each, dtype) for each in gradients)
    return {
        "nodes": lambda: nodes,
        "grad": lambda: grad,
        "gamma": lambda: [gamma],
        "beta": lambda: [beta],
    }


def _stock_backward(
    op: RecordedOp, nodes: tf.Tensor, grad: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor
) -> list[tf.Tensor]:
    """What `GraftTreeNormalizeGrad` computes."""
    trees, activation = op.arguments(*TREES), op.attribute("activation")

    def mean(rows: tf.Tensor) -> tf.Tensor:
        of_nodes = tf.reduce_mean(rows, -1, keepdims=True)
        return item_means(of_nodes, trees) if op.attribute("scope") == "tree" else of_nodes

    real = real_entries(nodes, trees)
    nodes, grad = without_padding(nodes, real), without_padding(grad, real)
    centred = nodes - mean(nodes)
    centred -= mean(centred)  # Removes the rounding error of a large mean.
    variance = mean(tf.square(centred)) + tf.cast(op.inputs["epsilon"], nodes.dtype)
    scale = tf.math.rsqrt(tf.where(real, variance, tf.ones((), nodes.dtype)))
    normal = centred * scale

    grad = times_slope(grad, activation, FUSED[activation](normal * gamma + beta))
    normal_grad = grad * gamma
    nodes_grad = scale * (normal_grad - mean(normal_grad) - normal * mean(normal_grad * normal))
    node_axes = tf.range(tf.rank(nodes) - 1)
    return [
        without_padding(nodes_grad, real),
        tf.reduce_sum(grad * normal, node_axes),
        tf.reduce_sum(grad, node_axes),
    ]
