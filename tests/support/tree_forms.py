"""Calls a tree function in each form of batch, and gives the result as if it were padded."""

import numpy as np
import tensorflow as tf
from hypothesis import strategies as st

import tf_graft
from support.forests import PAD, SHAPES, random_batch
from support.tree_items import items_of, real_rows
from tf_graft.exporting.portable import stock_form
from tf_graft.ops.dispatch import native

FORMS = ["padded", "masked", "ragged", "packed"]


class AnyBatch:
    """Random trees in one of the `FORMS`."""

    def __init__(self, rng, shape, form="padded", tree_format="parents", tree_shape="random"):
        self.shape, self.form, self.tree_format = shape, form, tree_format
        self.tree = random_batch(rng, *shape, tree_format, tree_shape)
        self.items = items_of(self.tree, tree_format, shape[1])
        self.real = real_rows(self.items, shape[1])

    def spoilt(self, per_node):
        """Puts NaN into the padding."""
        real = self.real.reshape(self.shape + (1,) * (len(per_node.shape) - 2))
        return tf.where(real, per_node, tf.constant(np.nan, per_node.dtype))

    def call(self, function, nodes, per_node=True):
        """`function(nodes, tree, **options)`. `per_node` says what its outputs have rows for."""
        tree, options, restore = self.tree, {"tree_format": self.tree_format}, tf.identity
        if self.form == "masked":
            options["mask"] = tf.constant(self.real)
            tree = np.where(tree == PAD, 0, tree)
        elif self.form == "packed":
            nodes, tree = tf_graft.pack(nodes, tree, self.tree_format)
            restore = lambda rows: tf_graft.unpack(rows, tree)  # noqa: E731
        elif self.form == "ragged":
            nodes, tree = _ragged(nodes), _ragged(tf.constant(tree))
            restore = lambda rows: tf.reshape(rows.values, self.shape + rows.values.shape[1:])  # noqa: E731
        outputs = function(nodes, tf.nest.map_structure(_tensor, tree), **options)
        return tf.nest.map_structure(restore, outputs) if per_node else outputs


def _tensor(value):
    return tf.constant(value) if isinstance(value, np.ndarray) else value


def _ragged(padded):
    batch, rows, *row = padded.shape
    values = tf.reshape(padded, [batch * rows, *row])
    return tf.RaggedTensor.from_row_splits(values, np.arange(batch + 1) * rows)


def batches(rows=30):
    return st.builds(
        AnyBatch,
        st.integers(0, 2**32 - 1).map(np.random.default_rng),
        st.tuples(st.integers(0, 3), st.integers(0, rows)),
        st.sampled_from(FORMS),
        st.sampled_from(["parents", "edges"]),
        st.sampled_from(SHAPES),
    )


def in_stock_ops(function, *inputs):
    """Traces as a portable export does, for any number of items and nodes."""
    specs = [tf.TensorSpec([None, None, *x.shape[2:]], tf.as_dtype(x.dtype)) for x in inputs]
    with native.replaced_by(stock_form):
        traced = tf.function(function, autograph=False).get_concrete_function(*specs)
    assert b"Graft" not in traced.graph.as_graph_def().SerializeToString()
    return traced


def million(shape):
    """The parents of a `"chain"` or a `"star"` of a million nodes."""
    chain = tf.range(1_000_000) - 1
    return chain if shape == "chain" else tf.minimum(chain, 0)
