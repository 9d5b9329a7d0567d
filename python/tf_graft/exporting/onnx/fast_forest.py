"""Builds a packed forest, and indexes it, in as few ops as ONNX Runtime can do it with.

For a small batch the time goes into the number of ops, and for a large one into scattering. So
these tables let the layers gather, and are worked out once for all of them.
"""

from typing import Any, NamedTuple

import tensorflow as tf

from graft_trees.parents import PAD, ROOT
from tf_graft.exporting.portable import pack as general
from tf_graft.exporting.portable.basics import ascending, shape_of
from tf_graft.exporting.portable.forest import Axis, Forest, never_ends
from tf_graft.exporting.portable.graph_cache import cached
from tf_graft.exporting.portable.packed_forest import encode, packed_forest
from tf_graft.ops.arguments import checked

_BAD_NODE = "Bad tree in batch item ... node ..."
_BLOCK = 32


def column(vector: tf.Tensor) -> tf.Tensor:
    return tf.expand_dims(vector, 1)


def true_at(flags: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.where(flags), [-1])


def build_forest(values: tf.Tensor, tree: tf.Tensor, **trees: Any) -> Any:
    """Works on the real nodes alone, if they come as padded parents."""
    if (
        trees["row_splits"]
        or trees["mask"]
        or (trees["tree_format"], len(tree.shape)) != ("parents", 2)
    ):
        return general.build_packed_forest(values, tree, **trees)
    padded, flat = shape_of(tree), tf.cast(tf.reshape(tree, [-1]), tf.int64)
    width, real = tf.gather(padded, 1), tf.not_equal(flat, PAD)
    rows, counted = true_at(real), tf.cast(real, tf.int64)
    items = tf.truncatediv(rows, tf.maximum(width, 1))
    bases, local = items * width, tf.gather(flat, rows)
    in_range = (local >= ROOT) & (local < width)
    local = checked(local, in_range, _BAD_NODE, "has a parent which is out of range")
    # Packed rows count from 1 here, and padding is 0. A root looks at some row, and ignores it.
    above = tf.gather(tf.cumsum(counted) * counted, bases + tf.maximum(local, 0))
    is_root = local < 0
    above = checked(above, is_root | (above > 0), _BAD_NODE, "has a parent which is padding")
    parents = tf.where(is_root, local, above - 1)
    parents = checked(parents, ~never_ends(parents), _BAD_NODE, "hangs from a cycle or a self-loop")

    # All that is packed takes its shape from the parents, and so waits for the checks.
    count, sizes = shape_of(parents), tf.reduce_sum(tf.reshape(counted, padded), 1)
    rows, starts, indices = tf.reshape(rows, count), tf.cumsum(sizes, exclusive=True), rows - bases
    axis = Axis(starts, sizes, items, tf.range(tf.size(rows, tf.int64)) - tf.gather(starts, items))
    forest = Forest(axis, count, padded[:1], parents >= ROOT, parents, indices)
    layout = tf.zeros(tf.concat([padded, [0]], 0), tf.int32)
    words = encode(forest._replace(known_siblings=forest.among_siblings()), layout)
    cached(lambda: (rows, padded), "real rows", words)
    return words, layout, rows


def pack(values: tf.Tensor, layout: tf.Tensor, forest: tf.Tensor) -> tf.Tensor:
    rows, padded = cached(lambda: (None, None), "real rows", forest)
    if rows is None or not values.shape[2:].is_fully_defined() or 0 in values.shape[2:]:
        return general.pack(values, layout, forest)
    given = shape_of(values)[:2] if len(values.shape) > 2 else shape_of(values)
    rows = checked(rows, tf.equal(given, padded), "values must begin with the shape of the tree")
    return tf.gather(tf.reshape(values, [-1, *values.shape[2:]]), rows)


def fitted_rows(nodes: tf.Tensor, trees: dict[str, Any]) -> tuple[Forest, tf.Tensor] | None:
    """Returns the forest and the rows, if those are packed and of a known width."""
    if not trees["forest"] or nodes.shape.rank != 2 or not nodes.shape[1]:
        return None
    forest, width = packed_forest(trees["forest"][0], trees["tree"]), nodes.shape[1]
    shape = cached(
        lambda: tf.concat([forest.node_shape, [width]], 0), "shape", forest.parents, width
    )
    return forest, tf.reshape(nodes, shape, name="the_forest_must_fit_the_nodes")


class Families(NamedTuple):
    """The children of the I nodes that have any. A child counts as partly first and partly last.

    Attributes:
        ends: `[I, 2]`: each family's first and last child. An only child is both.
        weights: `[I, 1]`: a half for the family of an only child, and otherwise 1.
        middles: `[K, 1]`: the other children.
        middle_families: `[K, 1]`.
        places: For each node, its family counted from 1, or 0 for a leaf.
    """

    ends: tf.Tensor
    weights: tf.Tensor
    middles: tf.Tensor
    middle_weights: tf.Tensor
    middle_families: tf.Tensor
    places: tf.Tensor

    def first_and_last(self, rows: tf.Tensor) -> tf.Tensor:
        """Gathers each family's ends, and scatters only the children between them: `[I, 2, F]`."""
        between = tf.gather(rows, self.middles) * self.middle_weights
        return tf.tensor_scatter_nd_add(tf.gather(rows, self.ends), self.middle_families, between)

    def totals(self, rows: tf.Tensor) -> tf.Tensor:
        """Sums each family's rows, of which those of leaves must be zero: `[I, F]`."""
        inner = true_at(tf.gather(self.places, self.middles[:, 0]) > 0)
        between = tf.gather(rows, tf.gather(self.middles[:, 0], inner))
        ends = tf.reduce_sum(tf.gather(rows, self.ends), 1)
        return tf.tensor_scatter_nd_add(ends, tf.gather(self.middle_families, inner), between)

    def by_node(self, sums: tf.Tensor, bias: tf.Tensor | None = None) -> tf.Tensor:
        """Gives each node its family's row, halved where the sums count an only child twice."""
        rows = tf.pad(sums * self.weights, [[1, 0], [0, 0]])
        return tf.gather(rows if bias is None else rows + bias, self.places)


def families_of(forest: Forest, dtype: tf.DType) -> Families:
    return cached(lambda: _families(forest, dtype), "families", forest.parents, dtype)


def _families(forest: Forest, dtype: tf.DType) -> Families:
    children = true_at(forest.parents >= 0)
    parents = tf.gather(forest.parents, children)
    order = ascending(parents, *(tf.gather(each, children) for each in forest.sibling_keys))
    children, parents = tf.gather(children, order), tf.gather(parents, order)
    sizes = tf.tensor_scatter_nd_add(forest.parents * 0, column(parents), parents * 0 + 1)
    has_children = tf.minimum(sizes, 1)
    places, sizes = tf.cumsum(has_children) * has_children, tf.gather(sizes, true_at(sizes > 0))
    firsts, gaps = tf.cumsum(sizes, exclusive=True), sizes - 1
    ends = tf.gather(children, column(firsts) + column(gaps) * [0, 1])
    weights = column(tf.cast(tf.minimum(sizes, 2), dtype) / 2)

    families = tf.gather(places, parents) - 1
    ranks = tf.cumsum(parents * 0 + 1, exclusive=True) - tf.gather(firsts, families)
    later = tf.gather(gaps, families) - ranks
    middle = true_at(ranks * later > 0)
    parts = tf.cast(tf.gather(tf.stack([later, ranks], 1), middle), dtype)
    shares = tf.expand_dims(parts / tf.reduce_sum(parts, 1, keepdims=True), 2)
    middles, families = (tf.gather(each, column(middle)) for each in (children, families))
    return Families(ends, weights, middles, shares, families, places)


class Blocks(NamedTuple):
    """Each item's rows in blocks of equal size, so that only a block's result is scattered.

    Attributes:
        rows: `[blocks, size]`. An item's last block is filled up with its last row.
        weights: `[blocks, 1, size]`: each row's weight in its item's mean, and 0 for the filling.
        items: `[blocks, 1]`.
    """

    rows: tf.Tensor
    weights: tf.Tensor
    items: tf.Tensor


def blocks_of(forest: Forest, dtype: tf.DType) -> Blocks:
    return cached(lambda: _blocks(forest, dtype), "blocks", forest.parents, dtype)


def _blocks(forest: Forest, dtype: tf.DType) -> Blocks:
    starts, sizes, items, indices = forest.rows
    firsts = column(true_at(tf.equal(indices % _BLOCK, 0)))
    owners = tf.gather(items, firsts)
    rows, lasts = firsts + tf.range(_BLOCK, dtype=tf.int64), tf.gather(starts + sizes - 1, owners)
    parts = tf.cast(rows <= lasts, dtype) / tf.cast(tf.gather(sizes, owners), dtype)
    return Blocks(tf.minimum(rows, lasts), tf.expand_dims(parts, 1), owners)
