"""The merge of two sequences in stock ops."""

import tensorflow as tf

from tf_graft.exporting.portable.basics import rank_of, shape_of
from tf_graft.exporting.portable.stand_ins import stands_for
from tf_graft.merge_parameter import EVERY_STEP
from tf_graft.ops.arguments import checked


@stands_for("graft_merge")
def merge(x1: tf.Tensor, x2: tf.Tensor, time_major: bool, **fields: int) -> tf.Tensor:
    rank = min(rank_of("x1", x1), rank_of("x2", x2))
    count, width = max(fields["spatialdim_copy_count"], 0), max(fields["dst_spatialdim"], 0)
    if width or count:
        trailing = tf.constant([width or count] + [1] * (rank - 3), tf.int64)
    else:
        trailing = shape_of(x1)[2:rank]
        trailing = checked(
            trailing, tf.equal(trailing, shape_of(x2)[2:rank]), "x1 and x2 differ in trailing axes"
        )

    def batch_major(*sizes: tf.Tensor | int) -> tf.Tensor:
        ordered = (sizes[1], sizes[0], sizes[2]) if time_major else sizes
        return tf.stack([tf.cast(size, tf.int64) for size in ordered])

    batch = shape_of(x1)[int(time_major)]
    batch = checked(batch, tf.equal(batch, shape_of(x2)[int(time_major)]), "batch sizes differ")
    items = tf.minimum(batch, fields["copy_count"] or batch)
    steps = {j: _steps(x, j, time_major, fields) for j, x in (("1", x1), ("2", x2))}
    target = batch_major(batch, steps["1"] + steps["2"], tf.reduce_prod(trailing))
    merged = tf.zeros(target, x1.dtype)
    for j, x in ("1", x1), ("2", x2):
        source = tf.concat([shape_of(x)[:2], [tf.reduce_prod(shape_of(x)[2:])]], 0)
        size = batch_major(items, steps[j], count or source[2])
        starts, rows = [], tf.reshape(x, source)
        for side, extent in ("src", source), ("dst", target):
            names = f"{side}_start_idx{j}", f"{side}_spatialdim_start_idx{j}"
            start = batch_major(0, fields[names[0]], fields[names[1]])
            starts.append(start + extent * tf.cast(start < 0, tf.int64))
            fits = (starts[-1] >= 0) & (starts[-1] + size <= extent)
            rows = checked(rows, fits, f"The window from {names[0]} is out of range")
        margins = tf.stack([starts[1], target - starts[1] - size], 1)
        window = tf.slice(rows, starts[0], size)
        is_window = tf.pad(tf.ones_like(window, tf.bool), margins)
        merged = tf.where(is_window, tf.pad(window, margins), merged)
    return tf.reshape(merged, tf.concat([target[:2], trailing], 0))


def _steps(x: tf.Tensor, j: str, time_major: bool, fields: dict[str, int]) -> tf.Tensor | int:
    if fields["copy_dim" + j] != EVERY_STEP:
        return fields["copy_dim" + j]
    start, length = fields["src_start_idx" + j], shape_of(x)[1 - time_major]
    if start < 0:
        return -start
    problem = f"The window from src_start_idx{j} is out of range"
    return checked(length - start, length >= start, problem)
