"""The one validated form, over flat rows, in which the stock forms see trees."""

from typing import Any, NamedTuple

import tensorflow as tf

from tf_graft.exporting.portable.basics import ascending, shape_of
from tf_graft.exporting.portable.graph_cache import cached
from tf_graft.ops.arguments import checked

_BLOCK = 256


class Axis(NamedTuple):
    """A flattened axis of nodes or of edges, divided among the batch items."""

    starts: tf.Tensor  # For each item.
    sizes: tf.Tensor
    items: tf.Tensor  # For each entry.
    indices: tf.Tensor  # Within the item.

    @classmethod
    def of(cls, leading_shape: tf.Tensor, splits: tf.Tensor | None) -> "Axis":
        total = tf.reduce_prod(leading_shape)
        if splits is None:
            batch, size = tf.reduce_prod(leading_shape[:-1]), leading_shape[-1]
            items = tf.range(total) // tf.maximum(size, 1)
            starts = tf.range(batch) * size
            return cls(starts, tf.fill([batch], size), items, tf.range(total) - items * size)
        sizes = splits[1:] - splits[:-1]
        valid = tf.equal(splits[0], 0) & tf.equal(splits[-1], total) & tf.reduce_all(sizes >= 0)
        splits = checked(splits, valid, "row_splits must rise from 0 to", total, "got", splits)
        ended = tf.math.unsorted_segment_sum(tf.ones_like(sizes), splits[1:], total + 1)
        items = tf.cumsum(ended)[:-1]
        return cls(splits[:-1], sizes, items, tf.range(total) - tf.gather(splits, items))

    def reject(self, value: tf.Tensor, bad: tf.Tensor, entry: str, problem: str) -> tf.Tensor:
        """Returns `value`, unless an entry is bad."""
        first = tf.where(bad)[:1, 0]
        item, index = tf.gather(self.items, first), tf.gather(self.indices, first)
        # XLA would drop the assertion and compute on a bad tree. It refuses this op instead.
        index = tf.as_string(index, name="portable_exports_check_trees_only_without_XLA")
        return checked(value, ~bad, "Bad tree in batch item", item, entry, index, problem)


class Forest(NamedTuple):
    rows: Axis
    node_shape: tf.Tensor  # [B, N] or [N]; if packed, [M].
    batch_shape: tf.Tensor  # [B] or [].
    real: tf.Tensor
    parents: tf.Tensor  # As rows; -1 for roots and padding.
    padded_indices: tf.Tensor  # Each row's index in its padded item.
    # Siblings are in the order of these keys, and then of their rows.
    sibling_keys: tuple[tf.Tensor, ...] = ()
    # A packed forest knows what `among_siblings` gives.
    known_siblings: tuple[tf.Tensor, tf.Tensor] | None = None

    @property
    def is_packed(self) -> bool:
        return self.known_siblings is not None

    def requiring(self, condition: tf.Tensor, *message: Any) -> "Forest":
        """Every op reads `real`, if only through `flatten`, and so waits for this check."""
        return self._replace(real=checked(self.real, condition, *message))

    def flatten(self, per_node: tf.Tensor) -> tf.Tensor:
        """Gives `[rows, columns]`."""
        columns = tf.reduce_prod(shape_of(per_node)[self.node_shape.shape[0] :])
        return tf.reshape(per_node, [tf.size(self.real, tf.int64), columns])

    def without_padding(self, rows: tf.Tensor) -> tf.Tensor:
        """Zeroes the padding of `[rows, columns]`, even where that holds NaN."""
        if self.is_packed:
            return rows
        return tf.where(self.real[:, None], rows, tf.zeros([], rows.dtype))

    def item_sums(self, rows: tf.Tensor) -> tf.Tensor:
        """Sums each item's real rows, by blocks first, so that float32 suffices for large items."""
        items, batch = self.rows.items, tf.size(self.rows.sizes, tf.int64)
        total = tf.size(items, tf.int64)
        blocks, count = items + tf.range(total) // _BLOCK, batch + total // _BLOCK
        partial = tf.math.unsorted_segment_sum(rows, tf.where(self.real, blocks, -1), count)
        owners = tf.maximum(tf.math.unsorted_segment_max(items, blocks, count), -1)
        return tf.math.unsorted_segment_sum(partial, owners, batch)

    def item_counts(self) -> tf.Tensor:
        """How many real nodes each item has."""
        if self.is_packed:
            return self.rows.sizes
        real, batch = tf.cast(self.real, tf.int64), tf.size(self.rows.sizes, tf.int64)
        return tf.math.unsorted_segment_sum(real, self.rows.items, batch)

    def among_siblings(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Each child's rank among its siblings, and their number with itself included."""
        return self.known_siblings or cached(self._rank_siblings, "ranks", self.parents)

    def _rank_siblings(self) -> tuple[tf.Tensor, tf.Tensor]:
        count, family = tf.size(self.parents, tf.int64), self.parents + 1
        sizes = tf.math.unsorted_segment_sum(tf.ones_like(family), family, count + 1)
        order = ascending(family, *self.sibling_keys)
        places = tf.math.unsorted_segment_sum(tf.range(count), order, count)
        ranks = places - tf.gather(tf.cumsum(sizes, exclusive=True), family)
        return ranks, tf.gather(sizes, family)


def never_ends(parents: tf.Tensor) -> tf.Tensor:
    """Each round doubles the steps taken upwards, so all but cycles soon pass their roots."""
    count = tf.size(parents, tf.int64)
    # Where every parent precedes its child, there is no cycle to look for.
    parents = tf.where(tf.reduce_any(parents >= tf.range(count)), parents, -1)
    _, ancestors = tf.while_loop(
        lambda steps, ancestors: (steps <= count) & tf.reduce_any(ancestors >= 0),
        lambda steps, up: (steps * 2, tf.where(up >= 0, tf.gather(up, tf.maximum(up, 0)), up)),
        (tf.constant(1, tf.int64), parents),
    )
    return ancestors >= 0
