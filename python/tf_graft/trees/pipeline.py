"""Deals pools into batches, in `tf.data`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tf_graft.trees import targets
from tf_graft.trees.dealing import Dealing
from tf_graft.trees.pools import Pool, sizes_of


def from_pool(pool: Pool, plan: dict[str, Any], shuffle: bool, seed: int | None) -> tf.data.Dataset:
    """Runs no Python while it is iterated."""
    count = len(plan["bounds"]) - 1
    pool, plan = tf.nest.map_structure(_tensor, (pool, plan))
    batches = _epochs(seed).flat_map(lambda epoch: _deal(pool, plan, epoch, shuffle))
    return batches.apply(tf.data.experimental.assert_cardinality(count))


def from_pools(
    pools: Callable[[np.random.Generator], Iterator[tuple[Pool, dict[str, Any]]]],
    sample: Pool,
    dealing: Dealing,
    seed: int | None,
) -> tf.data.Dataset:
    """`pools` yields an epoch's pools and their plans. Their rows are like those of `sample`."""

    def planned(epoch: np.int64) -> Iterator[tuple[Any, ...]]:
        random = np.random.default_rng(int(epoch) % 2**64)
        for pool, plan in pools(random):
            yield pool, plan, random.integers(2**63)

    def spec(array: Any) -> tf.TensorSpec:
        return tf.TensorSpec([None, *array.shape[1:]], tf.as_dtype(array.dtype))

    plan = dealing.plan([sizes[:0] for sizes in sizes_of(sample)])
    specs = *tf.nest.map_structure(spec, (sample, plan)), tf.TensorSpec([], "int64")

    def stream(epoch: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.from_generator(planned, args=[epoch], output_signature=specs)

    ahead = _epochs(seed).flat_map(stream).prefetch(1)
    return ahead.flat_map(lambda pool, plan, key: _deal(pool, plan, key, dealing.shuffle))


def _tensor(array: Any) -> tf.Tensor:
    """Shares the memory of what `join` made, where `tf.constant` would copy it."""
    is_plain = isinstance(array, np.ndarray) and array.dtype in (np.float32, np.int32)
    if is_plain and array.size and array.flags.carray and array.ctypes.data % 64 == 0:
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return tf.convert_to_tensor(array)


def _epochs(seed: int | None) -> tf.data.Dataset:
    """Gives one number, a new one each time that it is iterated."""
    return tf.data.Dataset.random(seed, rerandomize_each_iteration=True).take(1)


def _deal(pool: Pool, plan: dict[str, Any], key: tf.Tensor, shuffle: bool) -> tf.data.Dataset:
    def noise(like: tf.Tensor, stream: int) -> tf.Tensor:
        return tf.random.stateless_uniform(tf.shape(like), [key, stream], dtype=tf.float64)

    order, firsts, lasts = plan["slots"], plan["bounds"][:-1], plan["bounds"][1:]
    if shuffle:
        order = tf.gather(tf.argsort(tf.cast(plan["keys"], tf.float64) + noise(order, 0)), order)
        turns = tf.argsort(noise(firsts, 1))
        firsts, lasts = tf.gather(firsts, turns), tf.gather(lasts, turns)
    ends = [tf.cumsum(side["sizes"]) for side in pool["sides"]]

    def assemble(first: tf.Tensor, last: tf.Tensor) -> tuple[Any, ...]:
        members = order[first:last]
        inputs: list[tf.Tensor] = []
        for side, side_ends, widths in zip(pool["sides"], ends, plan["widths"], strict=True):
            sizes, width = tf.gather(side["sizes"], members), tf.gather(widths, members)
            width = tf.reduce_max(width)
            if pool["per_node"]:
                width = _unlike_the_targets(width, sizes)
            stops = tf.gather(side_ends, members)[:, None]
            rows = stops - sizes[:, None] + tf.range(width)
            real = rows < stops
            rows = tf.where(real, rows, tf.shape(side["inputs"][0], tf.int64)[0] - 1)
            inputs += _gather(side["inputs"], rows)
        per_example = _gather(pool["per_example"], members)
        if not pool["per_node"]:
            return tuple(inputs), *targets.for_trees(per_example)
        places = tf.where(real)
        per_node = _gather(pool["per_node"], tf.gather_nd(rows, places))
        return tuple(inputs), *targets.for_nodes(per_example, per_node, owners=places[:, 0])

    return tf.data.Dataset.from_tensor_slices((firsts, lasts)).map(assemble)


def _gather(arrays: Any, rows: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda array: tf.gather(array, rows), arrays)


def _unlike_the_targets(width: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    """Chooses N so that Keras cannot broadcast M packed targets against outputs padded to N.

    It would where M equals N, and where M is 1. A single node is safe if it has no padding.
    """
    count = tf.reduce_sum(sizes)
    other = tf.where(tf.reduce_max(sizes) < width, width - 1, width + 1)
    return tf.where(count == 1, count, tf.where(count == width, other, width))
