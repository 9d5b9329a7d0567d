"""The fused encoder in stock ops."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_graft.exporting.portable.basics import shape_of
from tf_graft.exporting.portable.builder import forest_of
from tf_graft.exporting.portable.forest import Forest
from tf_graft.exporting.portable.stand_ins import stands_for
from tf_graft.exporting.portable.tree_conv import convolve_rows
from tf_graft.exporting.portable.tree_pool import maxima
from tf_graft.ops.arguments import checked


def _best_windows(
    forest: Forest, embeddings: tf.Tensor, ids: tf.Tensor, filters: tf.Tensor, **window: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    """Gives each item's maxima, and the nodes that have them: `[items, U]` each."""
    return maxima(forest, convolve_rows(forest, tf.gather(embeddings, ids), filters, **window))


def _slots(forest: Forest, labels: tf.Tensor) -> tf.Tensor:
    real_rows = tf.where(forest.real)[:, 0]
    _, slots = tf.unique(tf.gather(tf.reshape(labels, [-1]), real_rows))
    spread = tf.math.unsorted_segment_sum(slots + 1, real_rows, tf.size(labels, tf.int64)) - 1
    return tf.reshape(spread, shape_of(labels))


@stands_for("graft_tree_encode_with_slots")
def tree_encode_with_slots(
    embeddings: tf.Tensor,
    filters: tf.Tensor,
    labels: tf.Tensor,
    max_depth: int,
    weighting: str,
    best_windows: Callable[..., tuple[tf.Tensor, tf.Tensor]] = _best_windows,
    **trees: Any,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    forest, window = forest_of(labels, **trees), {"max_depth": max_depth, "weighting": weighting}
    ids = tf.where(forest.real, tf.cast(tf.reshape(labels, [-1]), tf.int64), 0)
    stray = (ids < 0) | (ids >= shape_of(embeddings)[0])
    ids = checked(ids, ~stray, "labels must index embeddings, got", tf.boolean_mask(ids, stray))
    pooled, winners = best_windows(forest, embeddings, ids, filters, **window)
    shape = tf.concat([forest.batch_shape, shape_of(filters)[2:]], 0)
    pooled = tf.cast(pooled, filters.dtype)
    return tf.reshape(pooled, shape), tf.reshape(winners, shape), _slots(forest, labels)


@stands_for("graft_tree_encode")
def tree_encode(*arguments: Any, **options: Any) -> tuple[tf.Tensor, tf.Tensor]:
    return tree_encode_with_slots(*arguments, **options)[:2]
