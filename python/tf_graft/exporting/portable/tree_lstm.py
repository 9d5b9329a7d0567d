"""The Tree-LSTM in stock ops."""

from typing import Any

import tensorflow as tf

from tf_graft.exporting.portable.basics import shape_of, widen
from tf_graft.exporting.portable.builder import forest_of
from tf_graft.exporting.portable.stand_ins import stands_for
from tf_graft.exporting.portable.tree_levels import level_order
from tf_graft.ops.arguments import checked
from tf_graft.ops.lstm_by_levels import lstm_by_levels


def _fitted(name: str, weights: tf.Tensor, *shape: tf.Tensor) -> tf.Tensor:
    right = tf.stack(shape)
    return widen(checked(weights, tf.equal(shape_of(weights), right), name, "must be", right))


@stands_for("graft_tree_lstm")
def tree_lstm(
    nodes: tf.Tensor,
    kernel: tf.Tensor,
    recurrent_kernel: tf.Tensor,
    bias: list[tf.Tensor],
    cell: str,
    return_cells: bool,
    keep_state: bool,
    Tstate: tf.DType,
    **trees: Any,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    if keep_state:
        raise ValueError("The portable Tree-LSTM keeps no state for the native backward pass")
    units = shape_of(kernel)[1] // 4
    sides, gates = (1, 4) if cell == "child_sum" else (2, 5)
    weights = (
        _fitted("kernel", kernel, shape_of(nodes)[-1], 4 * units),
        _fitted("recurrent_kernel", recurrent_kernel, sides * units, gates * units),
        _fitted("bias", bias[0], 4 * units) if bias else tf.zeros([4 * units], Tstate),
    )
    order = level_order(forest_of(nodes, **trees), Tstate)
    outputs = lstm_by_levels(widen(nodes), *weights, cell, trees, order)
    hidden, cells = (tf.cast(each, nodes.dtype) for each in outputs)
    return hidden, cells if return_cells else tf.zeros([0], nodes.dtype), tf.zeros([0], Tstate)
