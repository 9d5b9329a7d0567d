"""What each raw op must give. Where it should have refused its arguments, these functions fail.

Each takes the op's outputs, then its arguments. The outputs serve where several are right.
"""

import math

import numpy as np

import reference
from reference import PAD, ROOT, Item
from splices import merge_with_gradients


def checked_item(entries, visible, tree_format):
    rows = range(len(visible))
    if tree_format == "parents":
        assert entries.shape == visible.shape
        real = [node for node in rows if visible[node] and entries[node] != PAD]
        links = [(entries[node], node) for node in real if entries[node] != ROOT]
    else:
        real = [node for node in rows[: entries.max(initial=1)] if visible[node]]
        links = [(parent - 1, child - 1) for parent, child in entries.tolist() if parent or child]
        links = [link for link in links if link[1] not in rows or visible[link[1]]]
    item = Item(real, {node: [] for node in real})
    for parent, child in links:
        item.children[parent].append(child)
    reached = sorted(set(real) - {child for _, child in links})
    for node in reached:
        reached += item.children[node]
        assert len(reached) <= len(real)
    assert sorted(reached) == real
    return item


class Trees:
    """A tree op's batch in any form, seen as padded to `[B, N]`."""

    def __init__(self, per_node, tree, row_splits, mask, tree_format, **window):
        edges = tree_format == "edges"
        axes = tree.ndim - edges
        assert 1 <= axes <= min(per_node.ndim, 1 if row_splits else 2)
        assert not edges or tree.shape[-1] == 2
        self.nodes, self.window = per_node.shape[:axes], window
        (visible,) = mask or [np.ones(self.nodes, bool)]
        assert visible.shape == self.nodes
        self.batch = (len(row_splits[0]) - 1,) if row_splits else self.nodes[:-1]
        shapes = self.nodes, tree.shape[:axes]
        even = [np.arange(math.prod(shape[:-1]) + 1) * shape[-1] for shape in shapes]
        parts = []
        for splits, shape in zip(row_splits or even, shapes, strict=True):
            assert (splits[0], splits[-1]) == (0, math.prod(shape))
            assert (splits[:-1] <= splits[1:]).all()
            parts.append(list(map(slice, splits[:-1], splits[1:])))
        entries = tree.reshape(-1, 2) if edges else tree.ravel()
        self.items = [
            checked_item(entries[own], visible.ravel()[rows], tree_format)
            for rows, own in zip(*parts, strict=True)
        ]
        sizes = np.int64([rows.stop - rows.start for rows in parts[0]])
        self.exists = np.arange(sizes.max(initial=0)) < sizes[:, None]

    def row_shape(self, per_node):
        assert per_node.shape[: len(self.nodes)] == self.nodes
        return per_node.shape[len(self.nodes) :]

    def pad(self, per_node):
        columns = math.prod(self.row_shape(per_node))
        padded = np.zeros((*self.exists.shape, columns))
        padded[self.exists] = per_node.reshape(self.exists.sum(), columns)
        return padded

    def unpad(self, padded, row_shape):
        return padded[self.exists].reshape(self.nodes + row_shape)

    def per_item(self, values, row_shape):
        assert values.shape == self.batch + row_shape
        return values.reshape(len(self.items), math.prod(row_shape))

    def chosen(self, winners, row_shape):
        """`[B, N, U]`: 1 where a node won. All NaN if a winner is no real node."""
        winners = self.per_item(winners, row_shape)
        valid = all(
            {*row} <= {-1, *item.real} for row, item in zip(winners, self.items, strict=True)
        )
        return (np.arange(self.exists.shape[1])[:, None] == winners[:, None]) * (valid or np.nan)

    def convolve(self, nodes, filters, grad):
        """Returns the output and both gradients."""
        features, sides, *units = filters.shape
        assert (sides, len(units)) in [(3, 1), (3, 2)]
        assert (self.row_shape(nodes), self.row_shape(grad)) == ((features,), tuple(units))
        assert 1 <= self.window["max_depth"] <= 1024
        output, nodes_grad, filters_grad = reference.tree_conv(
            self.pad(nodes),
            self.items,
            filters.reshape(features, 3, math.prod(units)),
            self.pad(grad),
            self.window["max_depth"],
            self.window["weighting"],
        )
        return (
            self.unpad(output, tuple(units)),
            self.unpad(nodes_grad, (features,)),
            filters_grad.reshape(filters.shape),
        )

    def pool(self, nodes, mode):
        padded = self.pad(nodes)
        pooled, _ = reference.tree_pool(padded, self.items, padded.sum(1), mode)
        return pooled.reshape(self.batch + self.row_shape(nodes))

    def take(self, nodes, winners):
        values = self.pad(nodes) * self.chosen(winners, self.row_shape(nodes))
        return values.sum(1).reshape(winners.shape)

    def put(self, grad, winners, row_shape):
        spread = self.chosen(winners, row_shape) * self.per_item(grad, row_shape)[:, None]
        return self.unpad(spread, row_shape)

    def maxima(self, nodes, winners):
        pooled = self.pool(nodes, "max")
        np.testing.assert_allclose(self.take(nodes, winners), pooled, atol=1e-4)
        return [pooled, winners]

    def embed(self, embeddings, labels):
        """Returns `labels` one-hot, but zero on padding."""
        assert (embeddings.ndim, self.row_shape(labels)) == (2, ())
        padded = self.pad(labels)[..., 0]
        one_hot = np.zeros((*padded.shape, len(embeddings)))
        for b, item in enumerate(self.items):
            assert (padded[b, item.real] >= 0).all()
            one_hot[b, item.real, padded[b, item.real].astype(int)] = 1
        return self.unpad(one_hot, (len(embeddings),))


def tree_conv(_, nodes, filters, **arguments):
    trees = Trees(nodes, **arguments)
    return trees.convolve(nodes, filters, np.zeros(trees.nodes + filters.shape[2:]))[:1]


def tree_conv_nodes_grad(_, grad, filters, **arguments):
    trees = Trees(grad, **arguments)
    return trees.convolve(np.zeros(trees.nodes + filters.shape[:1]), filters, grad)[1:2]


def tree_conv_filters_grad(_, nodes, grad, **arguments):
    trees = Trees(nodes, **arguments)
    return trees.convolve(nodes, np.zeros((nodes.shape[-1], 3, *trees.row_shape(grad))), grad)[2:]


def tree_pool(outputs, nodes, mode, **arguments):
    trees = Trees(nodes, **arguments)
    return trees.maxima(nodes, outputs[1]) if mode == "max" else [trees.pool(nodes, mode), []]


def tree_pool_grad(_, nodes, winners, grad, mode, **arguments):
    trees = Trees(nodes, **arguments)
    row = trees.row_shape(nodes)
    if mode == "max":
        return [trees.put(grad, winners, row)]
    _, spread = reference.tree_pool(trees.pad(nodes), trees.items, trees.per_item(grad, row), mode)
    return [trees.unpad(spread, row)]


def tree_pool_grad_grad(_, nodes, winners, mode, **arguments):
    trees = Trees(nodes, **arguments)
    return [trees.take(nodes, winners) if mode == "max" else trees.pool(nodes, mode)]


def tree_encode(outputs, embeddings, filters, labels, **arguments):
    trees = Trees(labels, **arguments)
    nodes = trees.embed(embeddings, labels) @ embeddings
    return trees.maxima(*tree_conv(None, nodes, filters, **arguments), outputs[1])


def tree_encode_grad(
    outputs, embeddings, filters, winners, grad, labels, want_embeddings, want_filters, **arguments
):
    trees = Trees(labels, **arguments)
    one_hot = trees.embed(embeddings, labels)
    spread = trees.put(grad, winners, filters.shape[2:])
    _, nodes_grad, filters_grad = trees.convolve(one_hot @ embeddings, filters, spread)
    table_grad = np.tensordot(one_hot, nodes_grad, [range(labels.ndim)] * 2)
    indices = outputs[0]
    assert sorted(indices) == (sorted({*one_hot.nonzero()[-1]}) if want_embeddings else [])
    return [indices, table_grad[indices], filters_grad if want_filters else []]


def positional_encoding(_, x, start_index, scale, base, formula):
    assert (np.shape(scale), np.shape(base)) == ((), ())
    assert np.shape(start_index) in [(), x.shape[:-2][:1]]
    assert np.all(start_index >= 0)
    return [reference.positional_encoding(x, scale, np.int64(start_index), base, formula)]


def multiply(_, x, y):
    return [x * y]


def multiply_backprop(_, x, y, grad, want_x, want_y):
    assert grad.shape == (x * y).shape
    x_grad, y_grad = reference.multiply_backprop(x, y, grad)
    return [x_grad if want_x else [], y_grad if want_y else []]


def tt_pad(_, x, scale, axis):
    assert scale > 0
    return [reference.tt_pad(x, scale, axis), [x.shape[axis]]]


def tt_unpad(_, padded, length, axis):
    assert length.item() >= 0
    return [padded.take(np.arange(length.item()), axis)]


def tt_unpad_grad(_, grad, padded, axis):
    missing = list(padded.shape)
    missing[axis] -= grad.shape[axis]
    return [np.concatenate([grad, np.zeros(missing)], axis)]


def _as_steps(x, time_major):
    """`[B, T, C]`"""
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:])).swapaxes(0, int(time_major))


def _from_steps(x, trailing, time_major):
    x = x.swapaxes(0, int(time_major))
    return x.reshape(*x.shape[:2], *trailing)


def merge(_, x1, x2, time_major, **fields):
    rank = min(x1.ndim, x2.ndim)
    assert {*x1.shape[rank:], *x2.shape[rank:]} <= {1}
    merged = reference.merge(_as_steps(x1, time_major), _as_steps(x2, time_major), fields)
    if max(fields["dst_spatialdim"], fields["spatialdim_copy_count"]) > 0:
        return [_from_steps(merged, [merged.shape[2]] + [1] * (rank - 3), time_major)]
    assert x1.shape[2:rank] == x2.shape[2:rank]
    return [_from_steps(merged, x1.shape[2:rank], time_major)]


def merge_grad(_, x1, x2, grad, operand, time_major, **fields):
    assert grad.shape == merge(None, x1, x2, time_major, **fields)[0].shape
    shapes = [_as_steps(x, time_major).shape for x in (x1, x2)]
    _, (_, *gradients) = merge_with_gradients(shapes, fields, _as_steps(grad, time_major))
    second = operand == "x2"
    return [_from_steps(gradients[second], (x1, x2)[second].shape[2:], time_major)]
