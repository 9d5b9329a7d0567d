"""Deals pools into batches, in `tf.data`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from graft_trees.layout import InputLayout
from tf_graft.trees import targets
from tf_graft.trees.dealing import Dealing, Plan
from tf_graft.trees.pools import Pool


def from_pool(pool: Pool, plan: Plan, layout: InputLayout, dealing: Dealing) -> tf.data.Dataset:
    """Runs no Python while it is iterated."""
    count = len(plan["bounds"]) - 1
    pool, plan = tf.nest.map_structure(_tensor, (pool, plan))
    batches = _epochs(dealing).flat_map(lambda key: _deal(pool, plan, key, layout, dealing))
    return batches.apply(tf.data.experimental.assert_cardinality(count))


def from_pools(
    pools: Callable[[np.random.Generator], Iterator[tuple[Pool, Plan]]],
    sample: Pool,
    layout: InputLayout,
    dealing: Dealing,
) -> tf.data.Dataset:
    """`pools` yields an epoch's pools and their plans. Their rows are like those of `sample`."""

    def planned(epoch: np.int64) -> Iterator[tuple[Any, ...]]:
        random = np.random.default_rng(int(epoch) % 2**64)
        for pool, plan in pools(random):
            yield pool, plan, random.integers(2**63)

    def spec(array: Any) -> tf.TensorSpec:
        return tf.TensorSpec([None, *array.shape[1:]], tf.as_dtype(array.dtype))

    plan = dealing.plan([np.empty(0, np.int64) for _ in layout.trees])
    specs = *tf.nest.map_structure(spec, (sample, plan)), tf.TensorSpec([], "int64")

    def stream(epoch: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.from_generator(planned, args=[epoch], output_signature=specs)

    ahead = _epochs(dealing).flat_map(stream).prefetch(1)
    return ahead.flat_map(lambda pool, plan, key: _deal(pool, plan, key, layout, dealing))


def _tensor(array: Any) -> tf.Tensor:
    """Shares the memory of what `join` made, where `tf.constant` would copy it."""
    is_plain = isinstance(array, np.ndarray) and array.dtype in (np.float32, np.int32)
    if is_plain and array.size and array.flags.carray and array.ctypes.data % 64 == 0:
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return tf.convert_to_tensor(array)


def _epochs(dealing: Dealing) -> tf.data.Dataset:
    """Gives one number, a new one each time that it is iterated."""
    return tf.data.Dataset.random(dealing.seed, rerandomize_each_iteration=True).take(1)


def _deal(
    pool: Pool, plan: Plan, key: tf.Tensor, layout: InputLayout, dealing: Dealing
) -> tf.data.Dataset:
    def noise(like: tf.Tensor, stream: int) -> tf.Tensor:
        return tf.random.stateless_uniform(tf.shape(like), [key, stream], dtype=tf.float64)

    order, firsts, lasts = plan["slots"], plan["bounds"][:-1], plan["bounds"][1:]
    if dealing.shuffle:
        order = tf.gather(tf.argsort(tf.cast(plan["keys"], tf.float64) + noise(order, 0)), order)
        turns = tf.argsort(noise(firsts, 1))
        firsts, lasts = tf.gather(firsts, turns), tf.gather(lasts, turns)
    starts = [tf.cumsum(sizes, exclusive=True) for sizes in pool["sizes"]]
    widths = dict(zip(layout.trees, plan["widths"], strict=True))

    def padded_rows(member: int, chosen: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For each place in the padded batch: its row in the pool, and whether it is real."""
        sizes = tf.gather(pool["sizes"][member], chosen)
        width = tf.reduce_max(tf.gather(widths[member], chosen) if member in widths else sizes)
        if member in widths and pool["per_node"]:
            width = _unlike_the_targets(width, sizes)
        steps = tf.range(width)
        real = steps < sizes[:, None]
        padding = starts[member][-1] + pool["sizes"][member][-1]
        return tf.where(real, tf.gather(starts[member], chosen)[:, None] + steps, padding), real

    def assemble(first: tf.Tensor, last: tf.Tensor) -> tuple[Any, ...]:
        chosen = order[first:last]
        places = [padded_rows(member, chosen) for member in range(layout.members)]
        inputs = layout.arrange(
            _with_shape(tf.gather(values, places[member][0]), field.shape)
            for (member, field), values in zip(layout.inputs, pool["inputs"], strict=True)
        )
        per_example = _gather(pool["per_example"], chosen)
        if not pool["per_node"]:
            return inputs, *targets.for_trees(per_example)
        rows, real = places[layout.trees[0]]
        nodes = tf.where(real)
        per_node = _gather(pool["per_node"], tf.gather_nd(rows, nodes))
        return inputs, *targets.for_nodes(per_example, per_node, owners=nodes[:, 0])

    return tf.data.Dataset.from_tensor_slices((firsts, lasts)).map(assemble)


def _gather(arrays: Any, rows: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda array: tf.gather(array, rows), arrays)


def _with_shape(padded: tf.Tensor, shape: tuple[int | None, ...]) -> tf.Tensor:
    """An array beside the trees may have a fixed length, or be a single number."""
    if not shape:
        return padded[:, 0]
    return padded if shape[0] is None else tf.ensure_shape(padded, [None, *shape])


def _unlike_the_targets(width: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    """Chooses N so that Keras cannot broadcast M packed targets against outputs padded to N.

    It would where M equals N, and where M is 1. A single node is safe if it has no padding.
    """
    count = tf.reduce_sum(sizes)
    other = tf.where(tf.reduce_max(sizes) < width, width - 1, width + 1)
    return tf.where(count == 1, count, tf.where(count == width, other, width))
