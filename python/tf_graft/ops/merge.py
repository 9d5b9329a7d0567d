"""Splicing two sequences into one."""

import tensorflow as tf

from tf_graft.merge_parameter import OP_FIELDS, MergeParameter, op_attributes
from tf_graft.ops.arguments import TensorLike, tensors_of_one_type
from tf_graft.ops.dispatch import native
from tf_graft.ops.gradients import Gradients, RecordedOp, gradient_of


def merge(
    x1: TensorLike,
    x2: TensorLike,
    params: MergeParameter,
    time_major: bool = False,
    name: str | None = None,
) -> tf.Tensor:
    """Copies a window of each of two sequences into one, as MyCaffe's `MergeLayer` does.

    What is not written is zero. Where the windows overlap, `x2` wins and `x1` gets no gradient.

    Args:
        x1: `[B, T1, ...]`, of any numeric type or bool. The trailing axes are the features.
        x2: `[B, T2, ...]`, of the same type.
        params: The windows.
        time_major: Take and give `[T, B, ...]` instead.
        name: A name for the op.

    Returns:
        `[B, T, ...]`, where T counts the steps of both windows; see `MergeParameter.output_shape`.

    Raises:
        TypeError: If the two inputs differ in type, or `params` is no `MergeParameter`.
        tf.errors.InvalidArgumentError: If a window is out of range, or the batch sizes or features
            differ. While tracing, this is a `ValueError`.

    Example:

    >>> last_then_two = tf_graft.MergeParameter(
    ...     src_start_idx1=-1, copy_dim1=1, dst_start_idx2=1, copy_dim2=2)
    >>> tf_graft.merge([[1, 2, 3]], [[7, 8, 9]], last_then_two).numpy()
    array([[3, 7, 8]], dtype=int32)
    """
    settings = op_attributes(params, time_major)
    with tf.name_scope(name or "merge"):
        return native.graft_merge(*tensors_of_one_type(x1=x1, x2=x2), **settings)


@gradient_of("GraftMerge")
def _merge_gradients(op: RecordedOp, grad: tf.Tensor) -> Gradients:
    shared = op.arguments("x1", "x2", "time_major", *OP_FIELDS)
    return {
        "x1": lambda: native.graft_merge_grad(grad=grad, operand="x1", **shared),
        "x2": lambda: native.graft_merge_grad(grad=grad, operand="x2", **shared),
    }


@gradient_of("GraftMergeGrad")
def _grad_gradients(op: RecordedOp, upstream: tf.Tensor) -> Gradients:
    def merged() -> tf.Tensor:
        own = op.attribute("operand")
        operands = {x: upstream if x == own else tf.zeros_like(op.inputs[x]) for x in ("x1", "x2")}
        return native.graft_merge(**operands, **op.arguments("time_major", *OP_FIELDS))

    return {"grad": merged}
