"""Each op in plain NumPy, straight from its formula. Needs no TensorFlow."""

from dataclasses import dataclass

import numpy as np

ROOT, PAD = -1, -2


@dataclass
class Item:
    """One batch item: which rows are real, and each one's children in order."""

    real: list[int]
    children: dict[int, list[int]]

    @classmethod
    def from_parents(cls, parents):
        real = [node for node, parent in enumerate(parents) if parent != PAD]
        item = cls(real, {node: [] for node in real})
        for node in real:
            if parents[node] != ROOT:
                item.children[parents[node]].append(node)
        return item

    @classmethod
    def from_edges(cls, edges, rows):
        real = list(range(min(rows, np.max(edges, initial=1))))
        item = cls(real, {node: [] for node in real})
        for parent, child in edges:
            if parent:
                item.children[parent - 1].append(child - 1)
        return item


def items_of(tree, tree_format, rows):
    if tree_format == "edges":
        return [Item.from_edges(edges, rows) for edges in tree]
    return [Item.from_parents(parents) for parents in tree]


def weights(distance, p, depth, weighting):
    if weighting == "paddle":
        t = (depth - distance) / depth
        left = (1 - t) * p
        return left, (1 - t) * (1 - left), t
    t = (depth - 1 - distance) / (depth - 1) if depth > 1 else 1
    right = (1 - t) * p
    return (1 - t) * (1 - right), right, t


def window_weights(items, rows, depth, weighting):
    """[item, top, member, side]"""
    result = np.zeros((len(items), rows, rows, 3))
    for b, item in enumerate(items):
        for top in item.real:
            level = [(top, 0.5)]
            for distance in range(min(depth, rows)):
                for member, p in level:
                    result[b, top, member] = weights(distance, p, depth, weighting)
                level = [
                    (child, i / (len(siblings) - 1) if len(siblings) > 1 else 0.5)
                    for siblings in (item.children[member] for member, _ in level)
                    for i, child in enumerate(siblings)
                ]
    return result


def tree_conv(nodes, items, filters, grad, depth=2, weighting="paddle"):
    """Returns the output, and the gradients of nodes and filters."""
    eta = window_weights(items, nodes.shape[1], depth, weighting)
    return tuple(
        np.einsum(formula, eta, *operands, optimize="optimal")
        for formula, *operands in [
            ("buvs,bvf,fso->buo", nodes, filters),
            ("buvs,buo,fso->bvf", grad, filters),
            ("buvs,bvf,buo->fso", nodes, grad),
        ]
    )


def tree_pool(nodes, items, grad, mode):
    """Returns the output, and the gradient of nodes."""
    pooled, nodes_grad = np.zeros(grad.shape), np.zeros(nodes.shape)
    for b, item in enumerate(items):
        if not item.real:
            continue
        rows = nodes[b, item.real]
        pooled[b] = getattr(np, mode)(rows, 0)
        if mode == "max":
            nodes_grad[b, np.array(item.real)[rows.argmax(0)], range(rows.shape[1])] = grad[b]
        else:
            nodes_grad[b, item.real] = grad[b] / (len(rows) if mode == "mean" else 1)
    return pooled, nodes_grad


def positional_encoding(x, scale=None, start_index=0, base=10000.0, variant="mycaffe"):
    steps, width = x.shape[-2:]
    i = np.arange(width)
    start = np.reshape(start_index, [-1] + [1] * (x.ndim - 1))
    exponent = 2 * (i if variant == "mycaffe" else i // 2) / max(width, 1)
    angle = (start + np.arange(steps)[:, None]) / base**exponent
    table = np.where(i % 2, np.cos(angle), np.sin(angle))
    return x * (np.sqrt(width) if scale is None else scale) + table


def multiply_backprop(x, y, grad):
    def reduce(full, shape):
        full = full.sum(tuple(range(full.ndim - len(shape))), full.dtype)
        ones = tuple(axis for axis, size in enumerate(shape) if size == 1)
        return full.sum(ones, full.dtype, keepdims=True)

    return reduce(grad * y.conj(), x.shape), reduce(grad * x.conj(), y.shape)


def tt_pad(x, scale, axis):
    widths = [(0, 0)] * x.ndim
    widths[axis] = (0, -x.shape[axis] % scale)
    return np.pad(x, widths)


def merge(x1, x2, fields):
    """For inputs of shape [B, T, C]. `fields` maps MergeParameter's field names to values."""
    count = max(fields.get("spatialdim_copy_count", 0), 0)
    width = max(fields.get("dst_spatialdim", 0), 0) or count or x1.shape[2]
    merged = np.zeros((len(x1), fields["copy_dim1"] + fields["copy_dim2"], width), x1.dtype)
    assert len(x1) == len(x2)

    def span(name, length, size):
        start = fields.get(name, 0)
        start += size * (start < 0)
        assert 0 <= start <= start + length <= size
        return slice(start, start + length)

    for j, x in ("1", x1), ("2", x2):
        source, target = (
            array[
                : fields.get("copy_count") or None,
                span(f"{side}_start_idx{j}", fields["copy_dim" + j], array.shape[1]),
                span(f"{side}_spatialdim_start_idx{j}", count or x.shape[2], array.shape[2]),
            ]
            for side, array in [("src", x), ("dst", merged)]
        )
        target[...] = source
    return merged
