"""Tree convolution in stock ops.

A member's three weights are polynomials in its distance, so five sums over each window give them
all. No window is listed: memory is linear in the nodes, and time grows with log(max_depth).
"""

from typing import Any, NamedTuple

import tensorflow as tf

from tf_graft.exporting.portable.activation import ACTIVATIONS
from tf_graft.exporting.portable.basics import shape_of, widen
from tf_graft.exporting.portable.builder import forest_of
from tf_graft.exporting.portable.forest import Forest
from tf_graft.exporting.portable.relatives import onwards, push
from tf_graft.exporting.portable.stand_ins import stands_for
from tf_graft.ops.arguments import checked


class _Moments(NamedTuple):
    """Sums over descendants with the row x, the position p among siblings and the distance d."""

    x: tf.Tensor
    dx: tf.Tensor
    px: tf.Tensor
    dpx: tf.Tensor
    ddpx: tf.Tensor

    def plus(self, other: "_Moments") -> "_Moments":
        return _Moments(*map(tf.add, self, other))

    def seen_from(self, ancestors: tf.Tensor, k: int) -> "_Moments":
        """Moves the sums to the `ancestors`, k levels up."""
        x, dx, px, dpx, ddpx = (push(each, ancestors) for each in self)
        return _Moments(x, dx + k * x, px, dpx + k * px, ddpx + 2 * k * dpx + k * k * px)


def _moments(forest: Forest, rows: tf.Tensor, farthest: int) -> _Moments:
    """Covers the distances from 1 to `farthest`, doubling the reach in each round."""
    ranks, counts = (tf.cast(each, rows.dtype) for each in forest.among_siblings())
    positions = tf.where(counts > 1, ranks / tf.maximum(counts - 1, 1), 0.5)
    placed = rows * positions[:, None]

    def at(ancestors: tf.Tensor, d: int) -> _Moments:
        x, px = push(rows, ancestors), push(placed, ancestors)
        return _Moments(x, d * x, px, d * px, d * d * px) if d > 1 else _Moments(x, x, px, px, px)

    def up_to(reach: int) -> tuple[_Moments, tf.Tensor]:
        """Also gives each node's ancestor at that distance."""
        if reach == 1:
            return at(forest.parents, 1), forest.parents
        if reach % 2 or reach <= 4:
            near, ancestors = up_to(reach - 1)
            ancestors = onwards(ancestors, forest.parents)
            return near.plus(at(ancestors, reach)), ancestors
        near, ancestors = up_to(reach // 2)
        return near.plus(near.seen_from(ancestors, reach // 2)), onwards(ancestors, ancestors)

    return up_to(farthest)[0]


def convolve_rows(
    forest: Forest, rows: tf.Tensor, filters: tf.Tensor, max_depth: int, weighting: str
) -> tf.Tensor:
    """`[rows, F]` and `[F, 3, ...]` give `[rows, U]`."""
    shape, rows = shape_of(filters), forest.without_padding(widen(rows))
    filters = tf.reshape(widen(filters), [shape[0], 3, tf.reduce_prod(shape[2:])])
    left, right, top = tf.unstack(filters, 3, 1)
    if max_depth == 1:
        return rows @ top
    levels = max_depth if weighting == "paddle" else max_depth - 1
    rising, falling = (left, right) if weighting == "paddle" else (right, left)
    sums = _moments(forest, rows, max_depth - 1)
    sides = sums.dx / levels
    return (
        (sums.dpx / levels) @ rising
        + (sides - sums.ddpx / levels**2) @ falling
        + (rows + (sums.x - sides)) @ top
    )


@stands_for("graft_tree_conv")
def tree_conv(
    nodes: tf.Tensor,
    filters: tf.Tensor,
    bias: list[tf.Tensor],
    max_depth: int,
    weighting: str,
    activation: str = "linear",
    **trees: Any,
) -> tf.Tensor:
    forest, row_shape = forest_of(nodes, **trees), shape_of(filters)[2:]
    rows = convolve_rows(forest, forest.flatten(nodes), filters, max_depth, weighting)
    if bias:
        fits = tf.equal(shape_of(bias[0]), row_shape)
        rows += tf.reshape(widen(checked(bias[0], fits, "bias must have shape", row_shape)), [-1])
        rows = forest.without_padding(rows)
    rows = tf.cast(ACTIVATIONS[activation](rows), nodes.dtype)
    return tf.reshape(rows, tf.concat([forest.node_shape, row_shape], 0))
