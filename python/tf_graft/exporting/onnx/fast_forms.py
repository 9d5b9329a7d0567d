"""The usual layers, in stock ops that are fast in ONNX Runtime. They need no gradients."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tf_graft.exporting.onnx import fast_forest
from tf_graft.exporting.onnx.fast_forest import blocks_of, column, families_of, fitted_rows, true_at
from tf_graft.exporting.portable import stock_form
from tf_graft.exporting.portable import tree_conv as general_conv
from tf_graft.exporting.portable import tree_encode as general_encode
from tf_graft.exporting.portable import tree_normalize as general_normalize
from tf_graft.exporting.portable import tree_pool as general_pool
from tf_graft.exporting.portable.activation import ACTIVATIONS
from tf_graft.exporting.portable.basics import widen
from tf_graft.exporting.portable.forest import Forest
from tf_graft.exporting.portable.graph_cache import cached
from tf_graft.exporting.portable.packed_forest import without_padding

# The work grows with each level of a window here, and with their logarithm in the general form.
_DEPTHS = 2, 3, 4


def onnx_form(name: str) -> Callable[..., Any]:
    return stock_form(name, _FORMS.get(name))


def _tree_conv(
    nodes: tf.Tensor, filters: tf.Tensor, bias: list[tf.Tensor], **rest: Any
) -> tf.Tensor:
    window = rest["max_depth"], rest["weighting"]
    if not (found := _is_usual(filters, window[0], *bias) and fitted_rows(nodes, rest)):
        return general_conv.tree_conv(nodes, filters, bias, **rest)
    output = _convolve(found[0], widen(found[1]), widen(filters), bias, *window)
    return tf.cast(ACTIVATIONS[rest.get("activation", "linear")](output), nodes.dtype)


def _convolve(
    forest: Forest,
    rows: tf.Tensor,
    filters: tf.Tensor,
    bias: list[tf.Tensor],
    max_depth: int,
    weighting: str,
) -> tf.Tensor:
    """A member's weights are linear in its position, so two sums for each level give them all."""
    families, sides = families_of(forest, rows.dtype), tf.unstack(filters, 3, 1)
    levels = [tf.reshape(families.first_and_last(rows), [-1, 2 * rows.shape[1]])]
    for _ in range(2, max_depth):
        levels.append(families.totals(families.by_node(levels[-1])))
    blocks = [
        tf.add_n([weight * side for weight, side in zip(weights, sides, strict=True) if weight])
        for weights in _member_weights(max_depth, weighting)
    ]
    below = families.by_node(tf.concat(levels, 1) @ tf.concat(blocks, 0), *map(widen, bias))
    return tf.add_n([below, rows @ sides[2]])


def _member_weights(max_depth: int, weighting: str) -> Iterator[tuple[float, float, float]]:
    """Those of the left, right and top filters: at each distance, for a first and a last child."""
    for distance, position in itertools.product(range(1, max_depth), (0, 1)):
        sides = distance / (max_depth if weighting == "paddle" else max_depth - 1)
        rising, falling = sides * position, sides * (1 - sides * position)
        left, right = (rising, falling) if weighting == "paddle" else (falling, rising)
        yield left, right, 1 - sides


def _tree_normalize(
    nodes: tf.Tensor, gamma: list[tf.Tensor], beta: list[tf.Tensor], epsilon: Any, **rest: Any
) -> tf.Tensor:
    known = tf.get_static_value(epsilon)
    is_usual = known is not None and 1e-30 < known < math.inf and _are_known(*gamma, *beta)
    if not (found := is_usual and fitted_rows(nodes, rest)):
        return general_normalize.tree_normalize(nodes, gamma, beta, epsilon, **rest)
    forest, rows = found[0], widen(found[1])

    is_by_item = rest.get("scope", "node") != "node"

    def means(*terms: tf.Tensor) -> tf.Tensor:
        of_rows = tf.concat([tf.reduce_mean(each, 1, keepdims=True) for each in terms], 1)
        return _item_means(forest, of_rows) if is_by_item else of_rows

    def by_row(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(values, forest.rows.items) if is_by_item else values

    # The second mean is what rounding has left of the first.
    rows -= by_row(means(rows))
    left_over, squares = tf.split(means(rows, rows * rows), 2, 1)
    variance = squares - left_over * left_over + float(known)
    # In this form, squares that overflow give NaN, and not a silent zero.
    scale = tf.sqrt(variance) / variance
    factors = by_row(tf.concat([scale, scale * left_over, tf.ones_like(scale)], 1))
    # Products spread the factors over the columns much faster than broadcasting does.
    zeros = tf.zeros(rows.shape[1], rows.dtype)
    gain, shift = widen(gamma[0]) if gamma else zeros + 1, widen(beta[0]) if beta else zeros
    scaled = rows * (factors @ tf.stack([gain, zeros, zeros]))
    rows = tf.add_n([scaled, factors @ tf.stack([zeros, -gain, shift])])
    return tf.cast(ACTIVATIONS[rest.get("activation", "linear")](rows), nodes.dtype)


def _tree_pool(nodes: tf.Tensor, mode: str, **trees: Any) -> tuple[tf.Tensor, tf.Tensor]:
    is_usual = mode == "max" and len(trees["tree"].shape) == 3
    if not (found := is_usual and fitted_rows(nodes, trees)):
        return general_pool.tree_pool(nodes, mode, **trees)
    pooled, winners = _maxima(found[0], widen(found[1]))
    return tf.cast(pooled, nodes.dtype), winners


def _best_windows(
    forest: Forest, embeddings: tf.Tensor, ids: tf.Tensor, filters: tf.Tensor, **window: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    """Drops the padding first, which after `Outline` is often half of all rows."""
    if not forest.is_packed:
        real_rows = true_at(forest.real)
        forest, ids = without_padding(forest, real_rows), tf.gather(ids, real_rows)
    rows = widen(tf.gather(embeddings, ids))
    if not _is_usual(filters, window["max_depth"], embeddings):
        return general_pool.maxima(
            forest, general_conv.convolve_rows(forest, rows, filters, **window)
        )
    return _maxima(forest, _convolve(forest, rows, widen(filters), [], **window))


def _maxima(forest: Forest, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Also gives the first node that has each maximum, or -1 for an empty item."""
    blocks = blocks_of(forest, rows.dtype)
    members, zeros = tf.gather(rows, blocks.rows), _zeros_by_item(forest, rows)
    lowest = tf.where(column(forest.item_counts() > 0), tf.constant(-math.inf, rows.dtype), zeros)
    largest = tf.tensor_scatter_nd_max(lowest, blocks.items, tf.reduce_max(members, 1))
    # A runtime's maximum may pass over NaN. This sum is NaN only where a member is.
    sizes = tf.tensor_scatter_nd_add(zeros, blocks.items, tf.reduce_sum(tf.abs(members), 1))
    largest = tf.where(tf.math.is_nan(sizes), sizes, largest)

    wins = tf.equal(members, tf.gather(largest, blocks.items)) | tf.math.is_nan(members)
    count = tf.size(forest.parents)
    merits = tf.cast(wins, tf.int32) * tf.expand_dims(count - tf.cast(blocks.rows, tf.int32), 2)
    best = tf.tensor_scatter_nd_max(
        tf.cast(zeros, tf.int32), blocks.items, tf.reduce_max(merits, 1)
    )
    indices = tf.pad(tf.cast(forest.padded_indices, tf.int32), [[0, 1]], constant_values=-1)
    return largest, tf.gather(indices, count - best)


def _item_means(forest: Forest, rows: tf.Tensor) -> tf.Tensor:
    blocks = blocks_of(forest, rows.dtype)
    parts = tf.squeeze(blocks.weights @ tf.gather(rows, blocks.rows), 1)
    return tf.tensor_scatter_nd_add(_zeros_by_item(forest, rows), blocks.items, parts)


def _zeros_by_item(forest: Forest, like: tf.Tensor) -> tf.Tensor:
    def zeros() -> tf.Tensor:
        return column(tf.cast(forest.rows.sizes, like.dtype)) * tf.zeros(like.shape[1], like.dtype)

    return cached(zeros, "zeros", forest.parents, like.shape[1], like.dtype)


def _is_usual(filters: tf.Tensor, max_depth: int, *others: tf.Tensor) -> bool:
    return max_depth in _DEPTHS and len(filters.shape) == 3 and _are_known(filters, *others)


def _are_known(*weights: tf.Tensor) -> bool:
    """Then the native op's shape function has checked them."""
    return all(each.shape.is_fully_defined() and each.shape.num_elements() for each in weights)


_FORMS: dict[str, Callable[..., Any]] = {
    "graft_build_forest": fast_forest.build_forest,
    "graft_pack": fast_forest.pack,
    "graft_tree_conv": _tree_conv,
    "graft_tree_encode": functools.partial(general_encode.tree_encode, best_windows=_best_windows),
    "graft_tree_encode_with_slots": functools.partial(
        general_encode.tree_encode_with_slots, best_windows=_best_windows
    ),
    "graft_tree_normalize": _tree_normalize,
    "graft_tree_pool": _tree_pool,
}
