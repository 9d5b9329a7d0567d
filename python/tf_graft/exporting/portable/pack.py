"""Packing and unpacking in stock ops."""

from typing import Any

import tensorflow as tf

from tf_graft.exporting.portable.basics import rank_of, shape_of
from tf_graft.exporting.portable.builder import build_forest
from tf_graft.exporting.portable.packed_forest import encode, fitted, padded_rows, without_padding
from tf_graft.exporting.portable.stand_ins import stands_for
from tf_graft.ops.arguments import checked


@stands_for("graft_build_forest")
def build_packed_forest(
    values: tf.Tensor, tree: tf.Tensor, **trees: Any
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    forest = build_forest(values, tree, **trees)
    length = forest.node_shape[-1]
    if trees["row_splits"]:
        length = tf.reduce_max(tf.pad(forest.rows.sizes, [[1, 0]]))
    layout = tf.zeros(tf.concat([forest.batch_shape, [length, 0]], 0), tf.int32)
    real_rows = tf.where(forest.real)[:, 0]
    return encode(without_padding(forest, real_rows), layout), layout, real_rows


@stands_for("graft_pack")
def pack(values: tf.Tensor, layout: tf.Tensor, forest: tf.Tensor) -> tf.Tensor:
    axes, shape = rank_of("the forest's layout", layout) - 1, shape_of(values)
    padded = shape_of(layout)[:-1]
    shape = checked(shape, tf.equal(shape[:axes], padded), "values must begin with shape", padded)
    rows = tf.reshape(values, tf.concat([[tf.reduce_prod(padded)], shape[axes:]], 0))
    return tf.gather(rows, padded_rows(forest, layout))


@stands_for("graft_unpack")
def unpack(
    packed: tf.Tensor, padding_value: tf.Tensor, layout: tf.Tensor, forest: tf.Tensor
) -> tf.Tensor:
    targets, shape, padded = padded_rows(forest, layout), shape_of(packed), shape_of(layout)[:-1]
    count = tf.size(targets, tf.int64)
    targets = fitted(targets, count, shape[0])
    # Row 0 is the padding.
    rows = tf.concat([tf.fill(tf.concat([[1], shape[1:]], 0), padding_value), packed], 0)
    sources = tf.math.unsorted_segment_sum(tf.range(count) + 1, targets, tf.reduce_prod(padded))
    return tf.gather(rows, tf.reshape(sources, padded))
