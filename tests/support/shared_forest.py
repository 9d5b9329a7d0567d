"""The tensors of a shared forest, worked out in plain Python."""

import numpy as np

from support.packed_forest import NODE, encode, layout_of

KEYS = ("forest", "trimmed", "whole", "starts")


def nodes_of(words, items):
    """The nodes of a packed forest, in preorder."""
    first = 2 * (items + 1)
    return words[first : first + (len(words) - first) // 5 * 4].copy().view(NODE)


def skeleton(nodes, rows):
    """Returns the words, and the starts of each row's copies. `nodes` name shared rows."""
    nodes, roots = nodes.copy(), nodes["up"] == 0
    nodes["rank"][roots], nodes["siblings"][roots] = np.arange(roots.sum()), roots.sum()
    copies = np.argsort(nodes["row"], kind="stable")
    halves = np.concatenate([copies, np.argsort(copies)]).astype("<i4")
    words = np.frombuffer(nodes.tobytes() + halves.tobytes(), "<i8").copy()
    return words, np.searchsorted(nodes["row"][copies], np.arange(rows + 1))


def trimmed(whole, is_first):
    parents = np.arange(len(whole)) - whole["up"]
    kept = is_first[parents]  # A root counts as its own parent.
    places, nodes = np.cumsum(kept) - 1, whole[kept]
    nodes["up"] = (places - places[parents])[kept]
    nodes["size"] = (places[np.arange(len(whole)) + whole["size"] - 1] - places + 1)[kept]
    nodes["children"] *= is_first[kept]
    return nodes


class Shared:
    """Shares the items' nodes. `keys` has something hashable for each packed row.

    Attributes:
        firsts: For each shared row, the packed row of its first copy.
        rows: For each packed row, its shared row.
    """

    def __init__(self, items, keys, padded_shape):
        words, self.layout = encode(items), layout_of(padded_shape)
        nodes = nodes_of(words, len(items))
        below, classes, seen = [[] for _ in nodes], np.zeros(len(nodes), int), {}
        for at in reversed(range(len(nodes))):
            classes[at] = seen.setdefault((keys[nodes["row"][at]], *below[at]), len(seen))
            below[at - nodes["up"][at]].append(classes[at])
        first_nodes = np.unique(classes, return_index=True)[1]
        self.firsts = np.sort(nodes["row"][first_nodes])
        whole = nodes.copy()
        whole["row"] = np.searchsorted(self.firsts, nodes["row"][first_nodes[classes]])
        self.rows = whole["row"][np.argsort(nodes["row"])]
        short = trimmed(whole, first_nodes[classes] == np.arange(len(nodes)))
        parts, starts = zip(*(skeleton(each, len(seen)) for each in (short, whole)), strict=True)
        self.tensors = [words, *parts, np.int64(starts)]

    def as_dict(self):
        return as_shared(self.layout, *self.tensors)

    def summed(self, per_node):
        sums = np.zeros((len(self.firsts), *per_node.shape[1:]))
        np.add.at(sums, self.rows, per_node)
        return sums

    def at_firsts(self, per_row):
        """A gradient for each node that has the same effect as this one for each row."""
        per_node = np.zeros((len(self.rows), *per_row.shape[1:]))
        per_node[self.firsts] = per_row
        return per_node


def as_shared(layout, *tensors):
    """What the public functions take."""
    return {"layout": layout, **dict(zip(KEYS, tensors, strict=True))}
