"""Writes and reads a packed forest's words in stock ops. `ops.forest.Forest` has their layout.

The native ops store the nodes in preorder. `decode` takes any order within an item, so `encode`
keeps that of the rows, lets `up` be negative, and leaves zero what `decode` does not read.
Words are split and joined by arithmetic, which other runtimes have too, and not by bitcasts.
"""

import tensorflow as tf

from tf_graft.exporting.portable.basics import shape_of
from tf_graft.exporting.portable.forest import Axis, Forest, never_ends
from tf_graft.exporting.portable.graph_cache import cached
from tf_graft.ops.arguments import checked
from tf_graft.ops.forest import forest_tensors, item_count, node_count, section_sizes

_HALF = 2**32
_DAMAGED = "forest is damaged:"


def _join(low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    return low % _HALF + high * _HALF


def _split(words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return (words % _HALF + _HALF // 2) % _HALF - _HALF // 2, words // _HALF


def without_padding(forest: Forest, real_rows: tf.Tensor) -> Forest:
    """The packed form of a forest."""
    sizes, count = forest.item_counts(), tf.size(real_rows, tf.int64)
    starts, items = tf.cumsum(sizes, exclusive=True), tf.gather(forest.rows.items, real_rows)
    rows = Axis(starts, sizes, items, tf.range(count) - tf.gather(starts, items))
    packed_rows = tf.cumsum(tf.cast(forest.real, tf.int64), exclusive=True)
    per_row = forest.parents, forest.padded_indices, forest.sibling_keys, forest.among_siblings()
    parents, *rest = tf.nest.map_structure(lambda each: tf.gather(each, real_rows), per_row)
    parents = tf.where(parents >= 0, tf.gather(packed_rows, tf.maximum(parents, 0)), parents)
    return Forest(rows, count[None], forest.batch_shape, parents >= -1, parents, *rest)


def encode(forest: Forest, layout: tf.Tensor) -> tf.Tensor:
    """Takes a packed forest. Later ops of the same graph get it back without decoding."""
    own = tf.range(forest.node_shape[0])
    starts = tf.concat([forest.rows.starts, forest.node_shape], 0)
    up, zeros = tf.where(forest.parents >= 0, own - forest.parents, 0), tf.zeros_like(own)
    nodes = tf.stack([own, zeros, _join(up, zeros), _join(*forest.among_siblings())], 1)
    halves = tf.concat([zeros, forest.padded_indices], 0)
    parts = tf.stack([starts] * 2, 1), nodes, _join(halves[::2], halves[1::2])
    words = tf.concat([tf.reshape(part, [-1]) for part in parts], 0)
    cached(lambda: forest, "packed", words)
    return words


def _sections(words: tf.Tensor, layout: tf.Tensor) -> tuple[Axis, tf.Tensor, tf.Tensor]:
    """Returns the packed rows, the `[M, 4]` nodes, and each row's index in the padded item."""
    shape = shape_of(layout)
    given = forest_tensors({"forest": words, "layout": layout})
    count = node_count(given)
    sizes = section_sizes(item_count(given), count)
    whole = tf.equal(sum(sizes), tf.size(words, tf.int64))
    sizes = checked(tf.stack(sizes), whole, _DAMAGED, "its length does not suit its layout", shape)
    sections = tf.split(words, sizes, num=3)
    starts = sections[0][::2]
    rising = tf.reduce_all(starts[1:] >= starts[:-1]) & tf.reduce_all(starts >= 0)
    spanning = tf.equal(starts[0], 0) & tf.equal(starts[-1], count)
    starts = checked(starts, rising & spanning, _DAMAGED, "its items start at", starts)
    rows = Axis.of(count[None], starts)
    indices = tf.reshape(tf.stack(_split(sections[2]), 1), [-1])[count:]
    previous = tf.where(rows.indices > 0, tf.pad(indices, [[1, 0]])[:-1], -1)
    in_order = (previous < indices) & (indices < shape[-2])
    indices = checked(indices, in_order, _DAMAGED, "its padded indices must rise within the item")
    return rows, tf.reshape(sections[1], [count, 4]), indices


def padded_rows(words: tf.Tensor, layout: tf.Tensor) -> tf.Tensor:
    """Where each packed row lies in the flattened padded batch."""
    forest = packed_forest(words, layout)
    return forest.rows.items * shape_of(layout)[-2] + forest.padded_indices


def fitted(value: tf.Tensor, count: tf.Tensor, given: tf.Tensor) -> tf.Tensor:
    """Returns `value`, if the caller has `given` as many rows as the forest has nodes."""
    message = "The forest does not fit the nodes: it has", count, "nodes, but they have", given
    return checked(value, tf.equal(count, given), *message, "rows")


def decode(words: tf.Tensor, layout: tf.Tensor, given_rows: tf.Tensor) -> Forest:
    forest = packed_forest(words, layout)
    return forest._replace(real=fitted(forest.real, forest.node_shape[0], given_rows))


def packed_forest(words: tf.Tensor, layout: tf.Tensor) -> Forest:
    return cached(lambda: _decode(words, layout), "packed", words)


def _decode(words: tf.Tensor, layout: tf.Tensor) -> Forest:
    rows, nodes, indices = _sections(words, layout)
    count = tf.size(indices, tf.int64)
    own, _, links, places = tf.unstack(nodes, num=4, axis=1)
    (up, _), (ranks, siblings) = _split(links), _split(places)
    first, size = tf.gather(rows.starts, rows.items), tf.gather(rows.sizes, rows.items)
    above = rows.indices - up
    inside = (own >= first) & (own < first + size) & (above >= 0) & (above < size)
    sound = inside & (ranks >= 0) & (ranks < siblings)
    own = checked(own, sound, _DAMAGED, "a node's row, parent or rank is out of range")

    def by_row(values: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(values, own, count)

    parents = by_row(tf.where(tf.equal(up, 0), -tf.ones_like(own), tf.gather(own, first + above)))
    once = tf.equal(by_row(tf.ones_like(own)), 1)
    parents = checked(parents, once, _DAMAGED, "two nodes share a row")
    parents = checked(parents, ~never_ends(parents), _DAMAGED, "it has a cycle")
    # Taken from the checked values, so that an op which reads nothing else still waits for them.
    real, batch_shape = parents >= -1, shape_of(layout)[:-2]
    known = by_row(ranks), by_row(siblings)
    return Forest(rows, count[None], batch_shape, real, parents, indices, known[:1], known)
