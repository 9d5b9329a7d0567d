"""Counts the longest loop of any GPU thread, for each tree op on a million nodes.

Such sizes reach levels of runs that the references are too slow for, so the results are compared
with the CPU's too.
"""

import argparse
import sys
import sysconfig
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from graft_trees import ROOT, Reader
from support.runner import Runner

NODES, MOST_ROUNDS = 1_000_000, 1024
F8, I8 = np.dtype("f8"), np.dtype("i8")
RELATIONS = "parent", "children", "ancestors", "descendants", "next_sibling"


def real_trees():
    """The standard library's functions, with names and constants among the labels."""
    reader, trees = Reader("python", "tokens"), []
    for path in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
        if not any(part.startswith(("test", "site-packages")) for part in path.parts):
            trees += [each.tree for each in reader.functions(path.read_bytes())]
        if sum(map(len, trees)) >= NODES:
            break
    ids = {}
    labels = [ids.setdefault(label, len(ids)) for tree in trees for label in tree.labels]
    return np.int32(labels), [tree.parents for tree in trees]


def star():
    """Half of the leaves are equal."""
    rng = np.random.default_rng(0)
    labels = rng.integers(1000, size=NODES) * rng.integers(2, size=NODES)
    return np.int32(labels), [np.r_[ROOT, np.zeros(NODES - 1)]]


class Count:
    """Runs ops on one forest, with one unit in float64, and keeps each one's longest loop."""

    def __init__(self, gpu, cpu, labels, items):
        self.gpu, self.cpu, self.longest, self.rng = gpu, cpu, {}, np.random.default_rng(0)
        self.labels, self.items, self.rows = labels, len(items), len(labels)
        splits = np.cumsum([0, *map(len, items)])
        given = {"values": labels, "tree": np.int32(np.concatenate(items))}
        outputs = {"forest": I8, "layout": "i4", "rows": I8}
        words, self.layout, _ = cpu(
            "BuildForest", given | {"row_splits": [splits] * 2}, outputs, tree_format="parents"
        )
        self.forest = [words]

    def share(self):
        given = {"values": [self.labels[:, None].view("i1")], "layout": self.layout}
        outputs = dict.fromkeys(["firsts", "trimmed", "whole", "starts"], I8)
        firsts, *parts = self.cpu("Share", given | {"forest": self.forest[0]}, outputs)
        self.forest, self.rows = self.forest + parts, len(firsts)

    def op(self, name, inputs, *outputs, trees="tree", **settings):
        inputs = inputs | {trees: self.layout, "forest": self.forest}
        types = {each: {"winners": "i4", "indices": I8}.get(each, F8) for each in outputs}
        settings |= {"tree_format": "parents", "weighting": "paddle"}
        results, expected = (run(name, inputs, types, **settings) for run in (self.gpu, self.cpu))
        for one, other in zip(results, expected, strict=True):
            if one.dtype == F8:  # Rounding may break a tie between winners.
                scale = np.abs(other).max(initial=1)
                np.testing.assert_allclose(one, other, 0, 1e-9 * scale, False, name)
        self.longest[name] = max(self.longest.get(name, 0), self.gpu.longest_loop)
        return results

    def normal(self, *shape):
        return self.rng.normal(size=shape)

    def ops_of_any_forest(self):
        x, grad = {"nodes": self.normal(self.rows, 1)}, {"grad": self.normal(self.rows, 1)}
        filters = {"filters": self.normal(1, 3, 1)}
        for max_depth in 2, 4:
            window = {"max_depth": max_depth, "activation": "linear"}
            self.op("TreeConv", x | filters, "output", **window)
            grads = "nodes_grad", "filters_grad", "bias_grad"
            self.op("TreeConvGrads", x | filters | grad, *grads, **window)
        for mode in "mean", "max":
            _, winners = self.op("TreePool", x, "pooled", "winners", mode=mode)
            given = x | {"winners": winners, "grad": self.normal(self.items, 1)}
            self.op("TreePoolGrad", given, "nodes_grad", mode=mode)
        given = x | grad | {"epsilon": np.float64(0.1)}
        scope = "tree" if len(self.forest) == 1 else "node"
        grads = "nodes_grad", "gamma_grad", "beta_grad"
        self.op("TreeNormalizeGrad", given, *grads, scope=scope, activation="linear")
        for cell, shape in ("child_sum", (1, 4)), ("ordered", (2, 5)):
            given = x | {"kernel": self.normal(1, 4), "recurrent_kernel": self.normal(*shape) / 100}
            wanted = {"return_cells": False, "keep_state": True}
            *_, state = self.op("TreeLstm", given, "hidden", "cells", "state", cell=cell, **wanted)
            given |= {"state": state, "hidden_grad": grad["grad"]}
            grads = "nodes_grad", "kernel_grad", "recurrent_kernel_grad", "bias_grad"
            self.op("TreeLstmGrad", given, *grads, cell=cell)

    def ops_of_unshared_forests(self):
        x, filters = {"nodes": self.normal(self.rows, 1)}, self.normal(1, 3, 1)
        for over in RELATIONS:
            self.op("TreeAggregate", x, "output", over=over, mode="mean")
        settings = {"trees": "layout", "activation": "linear", "transposed": False}
        self.op("TreeGraphConv", x | {"filters": self.normal(5, 1, 1)}, "output", **settings)
        table = self.normal(self.labels.max() + 1, 1)
        for max_depth in 2, 4:
            given = {"embeddings": table, "filters": filters, "labels": self.labels}
            _, winners = self.op("TreeEncode", given, "pooled", "winners", max_depth=max_depth)
            given |= {"winners": winners, "grad": self.normal(self.items, 1)}
            settings = {"max_depth": max_depth, "want_embeddings": True, "want_filters": True}
            self.op("TreeEncodeGrad", given, "indices", "rows_grad", "filters_grad", **settings)

    def ops_of_shared_forests(self):
        nodes = self.normal(len(self.labels), 1)
        self.op("UnshareGrad", {"grad": nodes}, "rows_grad", trees="layout")
        given = {"weights": nodes, "rows": self.normal(self.rows, 1, 1)}
        self.op("WeightedPool", given, "pooled", trees="layout")

    def too_long(self, title):
        """Reports the ops that have run since the last call, and returns those that fail."""
        longest, self.longest = self.longest, {}
        print(f"{title}:", ", ".join(f"{name} {rounds:,}" for name, rounds in longest.items()))
        return [name for name, rounds in longest.items() if not 0 < rounds <= MOST_ROUNDS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner")
    runner, failed = parser.parse_args().runner, []
    with Runner([runner, "cpu"]) as cpu:
        with Runner([runner, "cuda-planted"]) as planted:
            count = Count(planted, cpu, *star())
            nodes = {"nodes": count.normal(NODES, 1)}
            count.op("TreePool", nodes, "pooled", "winners", mode="sum")
            if not count.too_long("with a planted loop"):
                raise SystemExit("The count has missed the planted loop")
        for title, trees in ("real trees", real_trees()), ("a star", star()):
            with Runner([runner, "cuda"]) as gpu:
                count = Count(gpu, cpu, *trees)
                count.ops_of_any_forest()
                count.ops_of_unshared_forests()
                failed += count.too_long(f"{title}, {count.rows:,} nodes")
                count.share()
                count.ops_of_any_forest()
                count.ops_of_shared_forests()
                failed += count.too_long(f"{title}, shared in {count.rows:,} rows")
    if failed:
        raise SystemExit(
            f"A thread's loop may have {MOST_ROUNDS:,} rounds. These exceed it: {failed}"
        )


if __name__ == "__main__":
    main()
