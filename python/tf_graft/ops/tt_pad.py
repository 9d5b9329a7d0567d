"""Padding an axis to a multiple of a block size, and taking the padding off."""

import tensorflow as tf

from graft_trees.checks import check_integer
from tf_graft.ops.arguments import TensorLike, dense_tensor, index_tensor
from tf_graft.ops.dispatch import native
from tf_graft.ops.gradients import Gradients, RecordedOp, gradient_of


def tt_pad(
    x: TensorLike, scale: int, axis: int = 0, name: str | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Appends zeros along an axis up to the next multiple of `scale`, as Caffe2's `TTPad` does.

    Where nothing is appended, nothing is copied.

    Args:
        x: A tensor of any rank from 1, and any numeric type or bool.
        scale: The block size, at least 1.
        axis: The axis to pad.
        name: A name for the op.

    Returns:
        `(padded, length)`, where `length` is the axis's old size as int64 `[1]`.

    Raises:
        ValueError: If `scale` is below 1.
        tf.errors.InvalidArgumentError: If `axis` is out of range. While tracing, this is a
            `ValueError`.

    Example:

    >>> padded, length = tf_graft.tt_pad([1, 2, 3], 4)
    >>> padded.numpy(), length.numpy()
    (array([1, 2, 3, 0], dtype=int32), array([3]))
    """
    scale, axis = check_integer("scale", scale, 1), check_integer("axis", axis)
    with tf.name_scope(name or "tt_pad"):
        x = dense_tensor("x", x)
        padded, length = native.graft_tt_pad(x, scale=scale, axis=axis)
        # From a constant, tt_unpad's result gets a static shape.
        if not tf.executing_eagerly() and x.shape.rank and x.shape[axis] is not None:
            length = tf.constant([x.shape[axis]], tf.int64)
    return padded, length


def tt_unpad(
    padded: TensorLike, length: TensorLike, axis: int = 0, name: str | None = None
) -> tf.Tensor:
    """Keeps the first `length` entries along an axis, as Caffe2's `TTPadGradient` does.

    Args:
        padded: A tensor of any rank from 1, and any numeric type or bool.
        length: An integer, or `[1]` as `tt_pad` returns it. Under XLA, a compile-time constant.
        axis: The axis to shorten.
        name: A name for the op.

    Returns:
        `padded`, with `length` entries along that axis.

    Raises:
        tf.errors.InvalidArgumentError: If `length` or `axis` is out of range.

    Example:

    >>> tf_graft.tt_unpad([1, 2, 3, 0], [3]).numpy()
    array([1, 2, 3], dtype=int32)
    """
    axis = check_integer("axis", axis)
    with tf.name_scope(name or "tt_unpad"):
        padded = dense_tensor("padded", padded)
        return native.graft_tt_unpad(padded, index_tensor("length", length), axis=axis)


def _unpad_like(op: RecordedOp, name: str, grad: tf.Tensor) -> Gradients:
    axis = op.attribute("axis")
    return {
        name: lambda: native.graft_tt_unpad(grad, tf.shape(op.inputs[name], tf.int64)[axis], axis)
    }


@gradient_of("GraftTTPad")
def _pad_gradients(op: RecordedOp, grad: tf.Tensor, _: tf.Tensor | None) -> Gradients:
    return _unpad_like(op, "x", grad)


@gradient_of("GraftTTUnpad")
def _unpad_gradients(op: RecordedOp, grad: tf.Tensor) -> Gradients:
    return {"padded": lambda: native.graft_tt_unpad_grad(grad, **op.arguments("padded", "axis"))}


@gradient_of("GraftTTUnpadGrad")
def _unpad_grad_gradients(op: RecordedOp, grad: tf.Tensor) -> Gradients:
    return _unpad_like(op, "grad", grad)
