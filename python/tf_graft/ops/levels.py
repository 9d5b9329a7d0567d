"""Runs a recurrence over trees a level at a time, in stock ops.

Sorted by depth, a level's children are exactly the next level. So each step needs only what the
step before it gave, and time and memory are linear in the nodes, in the gradient too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from tf_graft.ops.dispatch import native
from tf_graft.ops.node_rows import reshape, widened
from tf_graft.ops.tree_input import node_axes

tf.no_gradient("GraftTreeLevels")


class LevelOrder(NamedTuple):
    """The outputs of `GraftTreeLevels`: the rows by rising depth, then the padding."""

    rows: tf.Tensor
    parents: tf.Tensor  # As places in this order.
    depths: tf.Tensor
    positions: tf.Tensor  # Among siblings, from 0 to 1.


class Level(NamedTuple):
    """The nodes of one depth, and how they join the level that was visited before."""

    size: tf.Tensor
    # For each node of the deeper of the two levels: its parent's index in the other one, and its
    # position among its siblings.
    parents: tf.Tensor
    positions: tf.Tensor

    def sum_of_children(self, previous: tf.Tensor) -> tf.Tensor:
        """Going up."""
        sums = tf.math.unsorted_segment_sum(widened(previous), self.parents, self.size)
        return tf.cast(sums, previous.dtype)

    def of_parents(self, rows: tf.Tensor) -> tf.Tensor:
        """Gives each node of the deeper level its parent's row."""
        return tf.cast(tf.gather(widened(rows), self.parents), rows.dtype)


# step(level, its input rows, the previous level's states) gives (its output rows, its states).
Step: TypeAlias = Callable[[Level, tf.Tensor, list[tf.Tensor]], tuple[tf.Tensor, list[tf.Tensor]]]


def level_order(nodes: tf.Tensor, trees: dict[str, Any]) -> LevelOrder:
    return LevelOrder(*native.graft_tree_levels(nodes, **trees))


def sweep(
    step: Step,
    nodes: tf.Tensor,
    trees: dict[str, Any],
    order: LevelOrder,
    direction: str,
    no_states: list[tf.Tensor],
    no_outputs: tf.Tensor,
) -> tf.Tensor:
    """Takes `[..., F]` to `[..., U]`, with zeros on the padding.

    `no_states` and `no_outputs` have no rows, and show the types and widths that `step` gives.
    """
    visit = _Visit(order, direction)
    total, shape = tf.size(order.rows, tf.int64), tf.shape(nodes, tf.int64)
    # Rows move by scattering, whose gradient is dense where that of gathering is not.
    count = tf.size(visit.rows, tf.int64)
    places = tf.math.unsorted_segment_sum(tf.range(count) + 1, visit.rows, total) - 1
    matrix = reshape(nodes, [total, shape[-1]], [None, nodes.shape[-1]])
    # The gradient reads the first row even if all is padding.
    inputs = tf.math.unsorted_segment_sum(matrix, places, tf.maximum(count, 1))[:count]
    # The roots all hang from one node, whose states are zero.
    states = no_states if direction == "up" else list(map(_one_zero_row, no_states))

    loop = _loop_eagerly if tf.executing_eagerly() else _loop_over_lists
    outputs = (_loop_over_slices if native.is_replaced else loop)(
        lambda index, *rest: step(visit.level(index), *rest), visit, inputs, states, no_outputs
    )
    outputs = tf.math.unsorted_segment_sum(outputs, visit.rows, total)
    width = tf.shape(no_outputs, tf.int64)[1:]
    shape = tf.concat([shape[: node_axes(trees)], width], 0)
    return reshape(outputs, shape, nodes.shape[:-1] + no_outputs.shape[1:])


class _Visit:
    """The real nodes, level after level in the order of the visit. There is at least one level."""

    def __init__(self, order: LevelOrder, direction: str) -> None:
        self._up = direction == "up"
        count = tf.reduce_sum(tf.cast(order.depths >= 0, tf.int64))
        rows, parents, depths, positions = (each[:count] for each in order)
        deepest = tf.reduce_max(tf.pad(depths, [[1, 0]]))
        sizes = tf.math.unsorted_segment_sum(tf.ones_like(rows), depths, deepest + 1)
        above = tf.maximum(depths - 1, 0)
        parents = tf.maximum(parents, 0) - tf.gather(tf.cumsum(sizes, exclusive=True), above)
        if self._up:
            parents = tf.gather(sizes, above) - 1 - parents
            rows, parents, positions, sizes = (x[::-1] for x in (rows, parents, positions, sizes))
        self.rows, self.sizes, self._parents, self._positions = rows, sizes, parents, positions
        # Level k lies between entries k + 1 and k + 2, and an empty level comes before the first.
        # Slices need their bounds on the host, and TensorFlow keeps only int32 there.
        self._bounds = tf.cast(tf.pad(tf.cumsum(sizes), [[2, 0]]), tf.int32)

    def span(self, index: Any) -> slice:
        return slice(self._bounds[index + 1], self._bounds[index + 2])

    def level(self, index: Any) -> Level:
        deeper = self.span(index - 1 if self._up else index)
        size = self._bounds[index + 2] - self._bounds[index + 1]
        return Level(size, self._parents[deeper], self._positions[deeper])


def _one_zero_row(no_rows: tf.Tensor) -> tf.Tensor:
    return tf.zeros(tf.concat([[1], tf.shape(no_rows)[1:]], 0), no_rows.dtype)


def _any_rows(tensor: tf.Tensor) -> tf.TensorShape:
    return tf.TensorShape([None]).concatenate(tensor.shape[1:])


def _loop_eagerly(
    step: Any, visit: _Visit, inputs: tf.Tensor, states: list[tf.Tensor], no_outputs: tf.Tensor
) -> tf.Tensor:
    outputs = [no_outputs]
    for index, rows in enumerate(tf.split(inputs, visit.sizes)):
        output, states = step(index, rows, states)
        outputs.append(output)
    return tf.concat(outputs, 0)


def _loop_over_lists(
    step: Any, visit: _Visit, inputs: tf.Tensor, states: list[tf.Tensor], no_outputs: tf.Tensor
) -> tf.Tensor:
    """Pops and pushes, since the gradient of indexing is as long as all that is indexed."""
    ops = tf.raw_ops
    input_shape, output_shape = (
        tf.concat([[-1], tf.shape(x)[1:]], 0) for x in (inputs, no_outputs)
    )

    def body(index: tf.Tensor, waiting: tf.Tensor, done: tf.Tensor, states: Any) -> Any:
        waiting, rows = ops.TensorListPopBack(
            input_handle=waiting, element_shape=-1, element_dtype=inputs.dtype
        )
        rows.set_shape(_any_rows(inputs))
        output, states = step(index, tf.reverse(rows, [0]), states)
        return index + 1, waiting, ops.TensorListPushBack(input_handle=done, tensor=output), states

    # Reversed, so that the first level comes off first.
    waiting = ops.TensorListSplit(
        tensor=tf.reverse(inputs, [0]), element_shape=input_shape, lengths=visit.sizes[::-1]
    )
    # With this bound every list depends on the level order, so XLA meets that op first and gives
    # its error, which names the cause.
    scalar, levels = tf.TensorShape([]), tf.size(visit.sizes)
    done = ops.EmptyTensorList(
        element_shape=output_shape, max_num_elements=levels, element_dtype=no_outputs.dtype
    )
    _, _, done, _ = tf.while_loop(
        lambda index, *_: index < levels,
        body,
        (0, waiting, done, states),
        (scalar, scalar, scalar, list(map(_any_rows, states))),
        maximum_iterations=levels,
    )
    return ops.TensorListConcatV2(
        input_handle=done,
        element_shape=output_shape,
        leading_dims=visit.sizes,
        element_dtype=no_outputs.dtype,
    ).tensor


def _loop_over_slices(
    step: Any, visit: _Visit, inputs: tf.Tensor, states: list[tf.Tensor], no_outputs: tf.Tensor
) -> tf.Tensor:
    """For portable exports. Other runtimes lack lists, and each concatenation copies all so far.

    So L levels go in about sqrt(L) runs, and a row is copied that often instead of L times.
    """
    levels, scalar, rows = tf.size(visit.sizes), tf.TensorShape([]), _any_rows(no_outputs)
    run = tf.cast(tf.sqrt(tf.cast(levels, tf.float32)), tf.int32) + 1

    def until(end: tf.Tensor, advance: Any, start: Any, states: Any) -> Any:
        def body(index: tf.Tensor, done: tf.Tensor, states: Any) -> Any:
            index, output, states = advance(index, states)
            return index, tf.concat([done, output], 0), states

        shapes = scalar, rows, list(map(_any_rows, states))
        return tf.while_loop(
            lambda index, *_: index < end, body, (start, no_outputs, states), shapes
        )

    def one_level(index: tf.Tensor, states: Any) -> Any:
        return index + 1, *step(index, inputs[visit.span(index)], states)

    def one_run(index: tf.Tensor, states: Any) -> Any:
        return until(tf.minimum(index + run, levels), one_level, index, states)

    return until(levels, one_run, 0, states)[1]
