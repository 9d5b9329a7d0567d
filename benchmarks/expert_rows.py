"""A batch as an expert would lay it out for stock ops. All of it is worked out beforehand."""

import numpy as np

from stock_trees import sparse
from syntax_trees import Trees


def subtree_classes(trees: Trees) -> np.ndarray:
    """Gives equal subtrees one number. Parents must come before their children."""
    parents, classes, seen = trees.flat_parents(), np.zeros(trees.nodes, int), {}
    below = [[] for _ in range(trees.nodes + 1)]
    for node in reversed(range(trees.nodes)):
        classes[node] = seen.setdefault((trees.labels[node], *below[node]), len(seen))
        below[parents[node]].append(classes[node])
    return classes


class ExpertRows:
    """A row for each node, or with `share` for each distinct subtree, for windows of depth 2.

    The leaves come first, since they need only one of the three filter blocks.

    Attributes:
        labels: Of each row.
        leaves: How many rows are leaves.
        patches: Times all rows, it gives the left, right and top sums of each other row.
        items, members: Each tree with each of its rows, in the order of the trees.
        owners: Each row's tree, or `None` if rows are shared.
    """

    def __init__(self, trees: Trees, share: bool) -> None:
        classes = subtree_classes(trees) if share else np.arange(trees.nodes)
        firsts = np.unique(classes, return_index=True)[1]
        has_children = np.isin(firsts, trees.flat_parents())
        order = np.argsort(has_children, kind="stable")
        firsts, rows = firsts[order], np.int32(np.argsort(order)[classes])
        self.labels, self.leaves = trees.labels[firsts], int((~has_children).sum())

        windows = trees.windows(2)
        tops, members, weights = (x[np.isin(windows.tops, firsts[self.leaves :])] for x in windows)
        sums = (3 * (rows[tops, None] - self.leaves) + np.arange(3)).ravel()
        shape = [3 * (len(firsts) - self.leaves), len(firsts)]
        self.patches = sparse(sums, np.repeat(rows[members], 3), weights.ravel(), shape)

        self.items, self.members = np.unique(np.stack([trees.owners, rows]), axis=1)
        self.owners = None if share else trees.owners[firsts]
