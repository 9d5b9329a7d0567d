"""Positional encoding in stock ops."""

import math

import tensorflow as tf

from tf_graft.exporting.portable.basics import rank_of, shape_of, widen
from tf_graft.exporting.portable.stand_ins import stands_for
from tf_graft.ops.arguments import checked

# A digit times a whole number of steps is exact in float32. Six digits hold an int64.
_DIGIT, _DIGITS, _STEPS_IN_A_TURN = 2**11, 6, 2**13


@stands_for("graft_positional_encoding")
def positional_encoding(
    x: tf.Tensor, start_index: tf.Tensor, scale: tf.Tensor, base: float, formula: str
) -> tf.Tensor:
    shape, rank = shape_of(x), rank_of("x", x)
    start = checked(start_index, start_index >= 0, "start_index must not be negative", start_index)
    if rank_of("start_index", start) == 1:
        start = checked(
            start, tf.equal(shape_of(start), shape[:1]), "start_index must match axis 0"
        )
        start = tf.reshape(start, [-1] + [1] * (rank - 1))
    positions = tf.cast(start, tf.int64) + tf.range(shape[-2])[:, None]
    # With a known width the frequencies are constants, and converters fold their float64 away.
    width, wide = x.shape[-1] or shape[-1], widen(x)
    columns = tf.range(width, dtype=tf.int64)
    exponents = 2 * (columns // 2 if formula == "transformer" else columns) / width
    periods = tf.constant(base, tf.float64) ** exponents
    if wide.dtype == tf.float64:
        angles = tf.cast(positions, tf.float64) / periods
    else:
        angles = _reduced_angles(positions, 1 / (2 * math.pi * periods))
    table = tf.where(tf.equal(columns % 2, 0), tf.sin(angles), tf.cos(angles))
    return tf.cast(wide * tf.cast(scale, wide.dtype) + table, x.dtype)


def _reduced_angles(positions: tf.Tensor, turns_a_step: tf.Tensor) -> tf.Tensor:
    """In float32, from 0 to 2 pi. Whole turns are dropped exactly, so far positions stay accurate.

    No integer here is larger than the position, since some runtimes compute int64 in 32 bits.
    """
    phases = 0.0
    for place in range(_DIGITS):
        turns = _fraction(turns_a_step * _DIGIT**place)
        coarse = tf.floor(turns * _STEPS_IN_A_TURN) / _STEPS_IN_A_TURN
        digits, positions = tf.cast(positions % _DIGIT, tf.float32), positions // _DIGIT
        exact, rest = (digits * tf.cast(each, tf.float32) for each in (coarse, turns - coarse))
        phases = _fraction(phases + _fraction(exact) + rest)
    return phases * (2 * math.pi)


def _fraction(values: tf.Tensor) -> tf.Tensor:
    return values - tf.floor(values)
