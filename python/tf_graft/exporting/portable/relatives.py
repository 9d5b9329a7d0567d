"""Sums over a node's relatives, in stock ops. A link is a row, or -1 for none."""

from typing import NamedTuple

import tensorflow as tf

from tf_graft.exporting.portable.basics import ascending
from tf_graft.exporting.portable.forest import Forest


def pull(rows: tf.Tensor, links: tf.Tensor) -> tf.Tensor:
    """Gives each node the row that it links to, or zeros."""
    return tf.gather(tf.pad(rows, [[1, 0], [0, 0]]), links + 1)


def push(rows: tf.Tensor, links: tf.Tensor) -> tf.Tensor:
    """Gives each node the sum of the rows that link to it."""
    return tf.math.unsorted_segment_sum(rows, links, tf.size(links, tf.int64))


def onwards(links: tf.Tensor, further: tf.Tensor) -> tf.Tensor:
    """Follows each of `links`, and from there `further`."""
    return tf.gather(_or_none(further), links + 1)


def along_paths(rows: tf.Tensor, parents: tf.Tensor, over: str) -> tf.Tensor:
    """Sums over `"ancestors"` or `"descendants"`. Each round doubles the distance covered."""
    move = pull if over == "ancestors" else push
    shapes = tf.TensorShape([None, None]), tf.TensorShape([None])
    sums, _ = tf.while_loop(
        lambda sums, links: tf.reduce_any(links >= 0),
        lambda sums, links: (sums + move(sums, links), onwards(links, links)),
        (move(rows, parents), parents),
        shapes,
    )
    return sums


def _or_none(links: tf.Tensor) -> tf.Tensor:
    return tf.pad(links, [[1, 0]], constant_values=-1)


class Siblings(NamedTuple):
    """The rows by parent, and then from left to right. The roots come first, as one family."""

    rows: tf.Tensor
    parents: tf.Tensor  # For each place in that order.

    @classmethod
    def of(cls, forest: Forest) -> "Siblings":
        keys = (tf.where(forest.parents >= 0, each, 0) for each in forest.sibling_keys)
        rows = ascending(forest.parents + 1, *keys)
        return cls(rows, tf.gather(forest.parents, rows))

    def previous(self) -> tf.Tensor:
        """Each row's link to the sibling on its left."""
        follows = (self.parents >= 0) & tf.equal(self.parents, _or_none(self.parents)[:-1])
        return push(tf.where(follows, _or_none(self.rows)[:-1], -1), self.rows)

    def sums_before(self, values: tf.Tensor) -> tf.Tensor:
        """For each row, the sum of these integers over its family's earlier members."""
        values, families = tf.gather(values, self.rows), self.parents + 1
        totals = tf.math.unsorted_segment_sum(values, families, tf.size(values, tf.int64) + 1)
        earlier_families = tf.gather(tf.cumsum(totals, exclusive=True), families)
        return push(tf.cumsum(values, exclusive=True) - earlier_families, self.rows)
