"""Sinusoidal positional encoding."""

import math
import numbers
from typing import Any

import tensorflow as tf

from graft_trees.checks import check_choice
from tf_graft.ops.arguments import TensorLike, float_tensors, index_tensor
from tf_graft.ops.dispatch import native
from tf_graft.ops.gradients import Gradients, RecordedOp, gradient_of
from tf_graft.ops.node_rows import reshape

_ONE_FOR_EACH_ROW = "positions must have the shape of x without its last axis"


def check_settings(scale: float | None, base: float, variant: str) -> None:
    check_choice("variant", variant, ("mycaffe", "transformer"))
    for name, value in ("scale", 1 if scale is None else scale), ("base", base):
        if not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a number, got {value!r}")
        if not math.isfinite(value):
            raise ValueError(f"{name} must be finite, got {value}")
    if base < 1e-100:
        raise ValueError(f"base must be above 0, and at least 1e-100; got {base}")


def check_positions(x_shape: Any, positions: TensorLike, start_index: TensorLike | None) -> None:
    """Checks what is known before the op runs. Also takes Keras's symbolic tensors."""
    if start_index is not None:
        raise ValueError("Give either positions or start_index, not both")
    expected, given = tf.TensorShape(x_shape)[:-1], getattr(positions, "shape", None)
    if not expected.is_compatible_with(given):
        raise ValueError(f"{_ONE_FOR_EACH_ROW}, {expected}; got {given}")


def positional_encoding(
    x: TensorLike,
    scale: float | None = None,
    start_index: TensorLike | None = None,
    base: float = 10000.0,
    variant: str = "mycaffe",
    name: str | None = None,
    *,
    positions: TensorLike | None = None,
) -> tf.Tensor:
    """Returns `x * scale + PE`, in one pass.

    `PE[pos, i]` is `sin(a)` for even i and `cos(a)` for odd i. The angle is formed in float64::

        "mycaffe":      a = pos / base ** (2 * i / E)
        "transformer":  a = pos / base ** (2 * (i // 2) / E)

    Args:
        x: `[..., T, E]`. E may be odd.
        scale: By default `sqrt(E)`.
        start_index: The first step's position, never negative: an integer, or `[B]` for axis 0.
            By default 0. Decoding step by step gives the same bits as the full pass.
        base: Sets the longest wavelength.
        variant: `"mycaffe"`, or `"transformer"` for Vaswani et al. (2017).
        name: A name for the op.
        positions: Integers that replace 0, 1, 2 and so on, such as those of `tree_positions`. They
            have the shape of `x` without its last axis, and cannot be given with `start_index`.

    Returns:
        A tensor with the shape and the type of `x`.

    Raises:
        TypeError: If `x` holds no floats, or the positions no integers.
        ValueError: If a setting is not allowed, if both `start_index` and `positions` are given, or
            if a constant position is negative.
        tf.errors.InvalidArgumentError: If a position that is known only at run time is negative.

    Example:

    >>> tf_graft.positional_encoding(tf.zeros([2, 2]), variant="transformer").numpy().round(3)
    array([[0.   , 1.   ],
           [0.841, 0.54 ]], dtype=float32)
    """
    check_settings(scale, base, variant)
    with tf.name_scope(name or "positional_encoding"):
        (x,) = float_tensors(x=x)
        if x.shape.rank is not None and x.shape.rank < 2:
            raise ValueError(f"x must have shape [..., T, E], got {x.shape}")
        if positions is None:
            steps, start = (
                x,
                _not_negative("start_index", 0 if start_index is None else start_index),
            )
        else:
            positions = _not_negative("positions", positions)
            check_positions(x.shape, positions, start_index)
            steps, start = _as_single_steps(x, positions)
        if scale is not None:
            factor = tf.constant(float(scale), tf.float64)
        elif x.shape[-1] is not None:
            factor = tf.constant(math.sqrt(x.shape[-1]), tf.float64)
        else:
            factor = tf.sqrt(tf.cast(tf.shape(x, tf.int64)[-1], tf.float64))
        output = native.graft_positional_encoding(
            steps, start, factor, float(base), formula=variant
        )
        return output if positions is None else reshape(output, tf.shape(x, tf.int64), x.shape)


def _not_negative(name: str, value: TensorLike) -> tf.Tensor:
    """The op checks the values that are known only when it runs."""
    tensor = index_tensor(name, value)
    known = None if tf.is_tensor(value) else tf.get_static_value(tensor)
    if known is not None and (known < 0).any():
        raise ValueError(f"{name} must not be negative, got {known.min()}")
    return tensor


def _as_single_steps(x: tf.Tensor, positions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Makes each row of `x` a sequence of one step, which starts at the row's position."""
    shape, given = tf.shape(x, tf.int64), tf.shape(positions, tf.int64)
    fits = tf.reduce_all(tf.equal(given, shape[:-1]))
    checks = [
        tf.debugging.Assert(fits, [f"{_ONE_FOR_EACH_ROW}. Their shapes are", given, "and", shape]),
        tf.debugging.Assert(tf.reduce_all(positions >= 0), ["positions must not be negative"]),
    ]
    with tf.control_dependencies(checks):
        rows = tf.reduce_prod(shape[:-1])
        steps = reshape(x, [rows, 1, shape[-1]], [None, 1, x.shape[-1]])
        return steps, tf.reshape(positions, [rows])


@gradient_of("GraftPositionalEncoding")
def _encoding_gradients(op: RecordedOp, grad: tf.Tensor) -> Gradients:
    arithmetic = tf.float64 if grad.dtype == tf.float64 else tf.float32
    return {"x": lambda: native.graft_multiply(grad, tf.cast(op.inputs["scale"], arithmetic))}
