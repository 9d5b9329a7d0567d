"""Pooling by attention. On a shared forest, only the scores are expanded to every node."""

import functools
from typing import Any

import tensorflow as tf

from tf_graft.ops.dispatch import native
from tf_graft.ops.gradients import Gradients, RecordedOp, gradient_of
from tf_graft.ops.multiply import multiply
from tf_graft.ops.node_rows import only_real_rows, reshape, widened
from tf_graft.ops.tree_input import TreeInput, flat_rows, like_nodes, shares, without_sharing
from tf_graft.ops.tree_pool import tree_pool
from tf_graft.ops.tree_softmax import softmax_by_item


def attention_pool(nodes: Any, given: TreeInput, kernel: tf.Tensor) -> tuple[tf.Tensor, Any]:
    """Returns each item's weighted mean, and each node's weight for each column of `kernel`."""
    features, heads = kernel.shape
    trees = given.arguments(nodes, takes_shared=True)
    # In 16 bits, the weights of a large tree would underflow.
    rows = only_real_rows(widened(flat_rows("nodes", nodes)), trees)
    scores = rows @ widened(kernel)
    slices = tf.reshape(rows, tf.concat([tf.shape(scores), [features // heads]], 0))
    if shares(trees):
        forest = trees["tree"], trees["forest"]
        weights = softmax_by_item(native.graft_unshare(scores, *forest), without_sharing(trees))
        pooled = native.graft_weighted_pool(weights, slices, *forest)
        shape = tf.concat([tf.shape(pooled)[:-2], [features]], 0)
        pooled = reshape(pooled, shape, trees["tree"].shape[:-2].concatenate([features]))
    else:
        weights = softmax_by_item(scores, trees)
        weighted = tf.reshape(multiply(slices, weights[..., None]), tf.shape(rows))
        pooled = tree_pool(like_nodes(nodes, weighted), given, "sum")
    return tf.cast(pooled, kernel.dtype), like_nodes(nodes, tf.cast(weights, kernel.dtype))


# These ops are the derivatives of one sum, which is linear in the weights, the rows and what is
# pooled. So each op takes two of those and gives the third, and has the other ops as its gradients.
_GIVING = {
    "pooled": ("GraftWeightedPool", "graft_weighted_pool"),
    "rows": ("GraftWeightedPoolRowsGrad", "graft_weighted_pool_rows_grad"),
    "weights": ("GraftWeightedPoolWeightsGrad", "graft_weighted_pool_weights_grad"),
}


def _gradients(output: str, op: RecordedOp, grad: tf.Tensor) -> Gradients:
    given = op.inputs | {output: grad}

    def of(name: str) -> tf.Tensor:
        others = {key: value for key, value in given.items() if key != name}
        return getattr(native, _GIVING[name][1])(**others)

    return {name: functools.partial(of, name) for name in _GIVING if name != output}


for _output, (_op_type, _) in _GIVING.items():
    gradient_of(_op_type)(functools.partial(_gradients, _output))
