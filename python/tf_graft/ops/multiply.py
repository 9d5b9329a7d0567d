"""The broadcast product, and both its gradients in one op."""

import tensorflow as tf

from tf_graft.ops.arguments import (
    FLOAT_TYPES,
    TensorLike,
    dense_tensor,
    has_dtype,
    plain_tensor,
    tensors_of_one_type,
)
from tf_graft.ops.dispatch import native
from tf_graft.ops.gradients import Gradients, RecordedOp, gradient_of


def multiply(x: TensorLike, y: TensorLike, name: str | None = None) -> tf.Tensor:
    """Multiplies element by element, with NumPy's broadcasting on both sides at any rank.

    Args:
        x: A tensor of any numeric type.
        y: A tensor of the same type. If `x` is a float: of any float or integer type, or bool.
        name: A name for the op.

    Returns:
        The product, with the broadcast shape and the type of `x`.

    Raises:
        TypeError: If the types cannot be multiplied, as with an integer `x` and a float `y`.
        tf.errors.InvalidArgumentError: If the shapes do not broadcast. While tracing, this is a
            `ValueError`.

    Example:

    >>> tf_graft.multiply([[1.0], [2.0]], [10.0, 100.0]).numpy()
    array([[ 10., 100.],
           [ 20., 200.]], dtype=float32)
    """
    with tf.name_scope(name or "multiply"):
        return native.graft_multiply(*_factors(x, y))


def multiply_backprop(
    x: TensorLike, y: TensorLike, grad: TensorLike, name: str | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns both gradients of `multiply(x, y)` from one pass over `grad`: ND4J's `multiply_bp`.

    No tiled copy or full-size temporary is made, and long sums are kept in double precision.
    Complex gradients conjugate, as TensorFlow's do.

    Args:
        x: A tensor of any numeric type.
        y: A tensor of the same type. If `x` is a float: of any float or integer type, or bool.
        grad: The product's gradient: the broadcast shape, and the type of `x`.
        name: A name for the op.

    Returns:
        `(dx, dy)`, with the shapes and types of `x` and `y`. For an integer or bool `y` beside a
        float `x`, `dy` has the type of `x`.

    Raises:
        TypeError: If the types cannot be multiplied, as with an integer `x` and a float `y`.
        tf.errors.InvalidArgumentError: If `x` and `y` do not broadcast to the shape of `grad`.
            While tracing, this is a `ValueError`.

    Example:

    >>> dx, dy = tf_graft.multiply_backprop([1.0, 2.0], 10.0, [1.0, 3.0])
    >>> dx.numpy(), float(dy)
    (array([10., 30.], dtype=float32), 7.0)
    """
    with tf.name_scope(name or "multiply_backprop"):
        if has_dtype(grad) and not has_dtype(x) and not has_dtype(y):
            x = plain_tensor("x", x, tf.as_dtype(grad.dtype))
        x, y = _factors(x, y)
        grad = plain_tensor("grad", grad, x.dtype)
        x_grad, y_grad = native.graft_multiply_backprop(x, y, grad)
    return x_grad, y_grad


def check_factor_types(x: tf.DType, y: tf.DType) -> None:
    if x in FLOAT_TYPES and (y in FLOAT_TYPES or y.is_integer or y.is_bool):
        return
    if x != y or not (x.is_integer or x.is_complex):
        raise TypeError(
            "x and y must have one numeric type, unless x is a float and y a float, an integer or "
            f"bool; got {x.name} and {y.name}"
        )


def _factors(x: TensorLike, y: TensorLike) -> tuple[tf.Tensor, tf.Tensor]:
    if not has_dtype(x) and not has_dtype(y):
        x, y = tensors_of_one_type(x=x, y=y)
    x = dense_tensor("x", x) if has_dtype(x) else x
    y = dense_tensor("y", y) if has_dtype(y) else plain_tensor("y", y, x.dtype)
    if not has_dtype(x):
        # Floats beside a tensor of integers or bools stay floats, which y is then cast to.
        stays_float = dense_tensor("x", x).dtype.is_floating and (
            y.dtype.is_integer or y.dtype.is_bool
        )
        x = plain_tensor("x", x, tf.float32 if stays_float else y.dtype)
    check_factor_types(x.dtype, y.dtype)
    return x, tf.cast(y, x.dtype) if x.dtype in FLOAT_TYPES and y.dtype not in FLOAT_TYPES else y


def _backprop(op: RecordedOp, x: tf.Tensor, y: tf.Tensor, grad: tf.Tensor) -> Gradients:
    x_grad, y_grad = native.graft_multiply_backprop(
        x, y, grad, want_x=op.wants("x"), want_y=op.wants("y")
    )
    return {"x": lambda: x_grad, "y": lambda: y_grad}


@gradient_of("GraftMultiply")
def _multiply_gradients(op: RecordedOp, grad: tf.Tensor) -> Gradients:
    return _backprop(op, op.inputs["x"], op.inputs["y"], grad)


@gradient_of("GraftMultiplyBackprop")
def _backprop_gradients(op: RecordedOp, dx: tf.Tensor, dy: tf.Tensor) -> Gradients:
    """Differentiates sum(grad * (dx * y + x * dy)), where dx and dy come from upstream."""
    x, y = op.inputs["x"], op.inputs["y"]
    dx = dx if op.attribute("want_x") else tf.zeros_like(x)
    dy = dy if op.attribute("want_y") else tf.zeros_like(y)
    return _backprop(op, dx, dy, op.inputs["grad"]) | {
        "grad": lambda: native.graft_multiply(dx, y) + native.graft_multiply(x, dy)
    }
