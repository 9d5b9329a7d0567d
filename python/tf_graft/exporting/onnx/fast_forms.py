"""The usual layers, in stock ops that are fast in ONNX Runtime. They need no gradients."""

import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_graft.exporting.onnx import fast_forest
from tf_graft.exporting.onnx.fast_forest import blocks_of, column, families_of, fitted_rows
from tf_graft.exporting.portable import stock_form
from tf_graft.exporting.portable import tree_conv as general_conv
from tf_graft.exporting.portable import tree_encode as general_encode
from tf_graft.exporting.portable import tree_normalize as general_normalize
from tf_graft.exporting.portable import tree_pool as general_pool
from tf_graft.exporting.portable.activation import ACTIVATIONS
from tf_graft.exporting.portable.basics import widen
from tf_graft.exporting.portable.builder import forest_of
from tf_graft.exporting.portable.forest import Forest
from tf_graft.exporting.portable.graph_cache import cached
from tf_graft.ops.tree_input import TREES

# The weights of the left, right and top filters for a first child, and for a last one.
_CHILD_WEIGHTS: dict[str, list[tuple[float, ...]]] = {
    "paddle": [(0, 0.5, 0.5), (0.5, 0.25, 0.5)],
    "tbcnn": [(1, 0, 0), (0, 1, 0)],
}


def onnx_form(name: str) -> Callable[..., Any]:
    return stock_form(name, _FORMS.get(name))


def _tree_conv(
    nodes: tf.Tensor, filters: tf.Tensor, bias: list[tf.Tensor], **rest: Any
) -> tf.Tensor:
    """Gathers each family's first and last child, and scatters only those between them."""
    is_usual = rest["max_depth"] == 2 and len(filters.shape) == 3 and _are_known(filters, *bias)
    if not (found := is_usual and fitted_rows(nodes, rest)):
        return general_conv.tree_conv(nodes, filters, bias, **rest)
    forest, rows = found[0], widen(found[1])
    families, sides = families_of(forest, rows.dtype), tf.unstack(widen(filters), 3, 1)
    blocks = [
        tf.add_n([weight * side for weight, side in zip(weights, sides, strict=True) if weight])
        for weights in _CHILD_WEIGHTS[rest["weighting"]]
    ]
    sums = tf.tensor_scatter_nd_add(
        tf.gather(rows, families.ends),
        families.middle_families,
        tf.gather(rows, families.middles) * families.middle_weights,
    )
    below = tf.reshape(sums, [-1, 2 * rows.shape[1]]) @ tf.concat(blocks, 0)
    below = tf.pad(below * families.weights, [[1, 0], [0, 0]])
    below = below + widen(bias[0]) if bias else below
    output = tf.add_n([tf.gather(below, families.places), rows @ sides[2]])
    return tf.cast(ACTIVATIONS[rest.get("activation", "linear")](output), nodes.dtype)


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
    pooled, winners = general_pool.tree_pool(nodes, mode, **{key: trees[key] for key in TREES})
    is_usual = mode == "max" and len(trees["tree"].shape) == 3
    if not (found := is_usual and fitted_rows(nodes, trees)):
        return pooled, winners
    return tf.cast(_maxima(found[0], widen(found[1])), nodes.dtype), winners


def _tree_encode(
    general: Callable[..., Any], embeddings: Any, filters: Any, labels: Any, **rest: Any
) -> tuple[tf.Tensor, ...]:
    """Nothing reads the other outputs, so the runtime never computes them."""
    pooled, *others = general(embeddings, filters, labels, **rest)
    if len(filters.shape) != 3 or not _are_known(filters):
        return pooled, *others
    forest = forest_of(labels, **{key: rest.pop(key) for key in TREES})
    rows = general_encode.convolved(forest, embeddings, filters, labels, **rest)
    rows += column(tf.where(forest.real, tf.zeros([], rows.dtype), -math.inf))
    maxima = _maxima(forest, tf.reshape(rows, [-1, filters.shape[2]]))
    shape = tf.concat([forest.batch_shape, [filters.shape[2]]], 0)
    return tf.reshape(tf.cast(maxima, filters.dtype), shape), *others


def _maxima(forest: Forest, rows: tf.Tensor) -> tf.Tensor:
    blocks = blocks_of(forest, rows.dtype)
    members, zeros = tf.gather(rows, blocks.rows), _zeros_by_item(forest, rows)
    lowest = tf.where(column(forest.item_counts() > 0), tf.constant(-math.inf, rows.dtype), zeros)
    largest = tf.tensor_scatter_nd_max(lowest, blocks.items, tf.reduce_max(members, 1))
    # A runtime's maximum may pass over NaN. This sum is NaN only where a member is.
    sizes = tf.tensor_scatter_nd_add(zeros, blocks.items, tf.reduce_sum(tf.abs(members), 1))
    return tf.where(tf.math.is_nan(sizes), sizes, largest)


def _item_means(forest: Forest, rows: tf.Tensor) -> tf.Tensor:
    blocks = blocks_of(forest, rows.dtype)
    parts = tf.squeeze(blocks.weights @ tf.gather(rows, blocks.rows), 1)
    return tf.tensor_scatter_nd_add(_zeros_by_item(forest, rows), blocks.items, parts)


def _zeros_by_item(forest: Forest, like: tf.Tensor) -> tf.Tensor:
    def zeros() -> tf.Tensor:
        return column(tf.cast(forest.rows.sizes, like.dtype)) * tf.zeros(like.shape[1], like.dtype)

    return cached(zeros, "zeros", forest.parents, like.shape[1], like.dtype)


def _are_known(*weights: tf.Tensor) -> bool:
    """Then the native op's shape function has checked them."""
    return all(each.shape.is_fully_defined() and each.shape.num_elements() for each in weights)


_FORMS: dict[str, Callable[..., Any]] = {
    "graft_build_forest": fast_forest.build_forest,
    "graft_pack": fast_forest.pack,
    "graft_tree_conv": _tree_conv,
    "graft_tree_encode": functools.partial(_tree_encode, general_encode.tree_encode),
    "graft_tree_encode_with_slots": functools.partial(
        _tree_encode, general_encode.tree_encode_with_slots
    ),
    "graft_tree_normalize": _tree_normalize,
    "graft_tree_pool": _tree_pool,
}
