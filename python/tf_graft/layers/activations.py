"""Applies any Keras activation in a tree layer, so that the padding still gives zeros."""

from typing import Any

import keras
import tensorflow as tf

from tf_graft.layers.base import Shape
from tf_graft.ops.activation import FUSED
from tf_graft.ops.node_rows import without_padding
from tf_graft.ops.tree_input import TreeInput, flat_rows, like_nodes
from tf_graft.private_api import carry_logits


def fused_name(activation: Any) -> str | None:
    """The kernels' name for the activation, if they have it."""
    return next((name for name in FUSED if activation is getattr(keras.activations, name)), None)


def unless_fused(activation: Any, output: Any, nodes: Any, trees: TreeInput) -> Any:
    """Activates an op's per-node output, unless the op has done so."""
    if fused_name(activation):
        return output
    if trees.is_packed:
        return activation(output)
    rows, real = flat_rows("output", output), flat_rows("mask", trees.real_nodes(nodes))
    real = real[(..., *[None] * (rows.shape.rank - real.shape.rank))]
    return like_nodes(nodes, where_real(activation, rows, real))


def where_real(activation: Any, values: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    # An activation of the user's may have no finite slope at what the padding holds.
    if not getattr(activation, "__module__", "").startswith("keras."):
        values = without_padding(values, real)
    return carry_logits(lambda each: without_padding(each, real), activation(values))


def activated_shape(activation: Any, shape: tuple[int, ...]) -> Shape:
    """`glu` is the one activation of Keras's that changes a shape."""
    if activation is not keras.activations.glu:
        return shape
    if shape[-1] % 2:
        raise ValueError(f"glu halves the last axis, which must be even; got {shape[-1]}")
    return (*shape[:-1], shape[-1] // 2)
