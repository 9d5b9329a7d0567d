"""Predicts a query plan's run time with stacked tree convolutions, as Neo and Bao do.

With --data it learns from PostgreSQL's measured plans. Otherwise it generates plans and their
costs, by a toy cost model.
"""

import argparse
import math
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from json_lines import READ_ERRORS, name_in, read_lines
from tf_graft import trees
from tf_graft.layers import Pack, TreeConv, TreeNormalization, TreePool

SCANS, JOINS = ["Seq Scan", "Index Scan"], ["Hash Join", "Merge Join", "Nested Loop"]
TOTAL_COST = 1  # Among the features of `from_explain`.


class Run(NamedTuple):
    query: str
    plan: trees.Tree
    milliseconds: float


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FILE",
        help='JSON Lines (plain or .xz) with "query", and as "explain" what '
        "EXPLAIN (ANALYZE, FORMAT JSON) gave",
    )
    parser.add_argument("--plans", type=int, default=5000, help="how many to generate")
    parser.add_argument("--epochs", type=int, help="by default 12, or 40 with --data")
    parser.add_argument("--seed", type=int, default=0, help="for the split and the training")
    return parser.parse_args()


def to_run(row: dict[str, Any]) -> Run:
    plan, explain = trees.from_explain(row["explain"]), row["explain"]
    explain = explain[0] if isinstance(explain, list) else explain
    time = explain.get("Execution Time") if isinstance(explain, dict) else None
    if not isinstance(time, int | float) or not 0 < time < math.inf:
        raise ValueError(
            '"explain" must be JSON with an "Execution Time" above 0, as ANALYZE gives'
        )
    return Run(name_in(row, "query"), plan, time)


def generate(tables: int, rng: np.random.Generator) -> tuple[dict[str, Any], float]:
    """Returns a plan and its cost. A nested loop's cost depends on which child is the outer one."""
    rows = 10 ** rng.uniform(1, 5)
    if tables == 1:
        kind = rng.choice(SCANS)
        return {"Node Type": kind, "Plan Rows": rows}, rows * (1 if kind == "Index Scan" else 20)
    split = rng.integers(1, tables)
    (outer, outer_cost), (inner, inner_cost) = generate(split, rng), generate(tables - split, rng)
    m, n, kind = outer["Plan Rows"], inner["Plan Rows"], rng.choice(JOINS)
    own = {
        "Hash Join": m + 8 * n,
        "Merge Join": (m + n) * np.log2(m + n),
        "Nested Loop": m * n**0.5,
    }
    plan = {"Node Type": kind, "Plan Rows": rows, "Plans": [outer, inner]}
    return plan, outer_cost + inner_cost + own[kind]


def to_tree(plan: dict[str, Any]) -> trees.Tree:
    return trees.from_nested(
        plan,
        children=lambda node: node.get("Plans"),
        label=lambda node: node["Node Type"],
        features=lambda node: [np.log10(1 + node["Plan Rows"])],
    )


def build_model(vocabulary_size: int, features: np.ndarray) -> keras.Model:
    inputs = [
        keras.Input((None,), dtype="int32", name="labels"),
        keras.Input((None, features.shape[1]), name="features"),
        keras.Input((None,), dtype="int32", name="parents"),
    ]
    labels, numbers, forest = Pack()(inputs)
    kinds = keras.layers.Embedding(vocabulary_size, 16, keras.initializers.RandomNormal(0, 0.5))
    # The floor is for a feature that never varies in training.
    scale = keras.layers.Normalization(mean=features.mean(0), variance=features.var(0) + 0.1)
    nodes = keras.layers.Concatenate()([kinds(labels), scale(numbers)])
    for units in 256, 128, 64:
        # A node with two children has one filter each for itself, the left and the right child.
        nodes = TreeConv(units, weighting="tbcnn")([nodes, forest])
        nodes = TreeNormalization("tree", activation="leaky_relu")([nodes, forest])
    hidden = keras.layers.Dense(32, activation="leaky_relu")(TreePool()([nodes, forest]))
    return keras.Model(inputs, keras.layers.Dense(1)(hidden))


def learn(
    known: list[trees.Tree], targets: np.ndarray, unknown: list[trees.Tree], epochs: int
) -> np.ndarray:
    """Trains on the known plans, and returns predictions for the others."""
    lookup, mean = trees.vocabulary(known), targets.mean()
    model = build_model(lookup.vocabulary_size(), np.concatenate([t.features for t in known]))
    train = trees.to_dataset(known, targets - mean, vocabulary=lookup, shuffle=True, bucket=False)
    rate = keras.optimizers.schedules.CosineDecay(2e-3, epochs * len(train))
    model.compile(keras.optimizers.Adam(rate), "mae")
    model.fit(train, epochs=epochs, shuffle=False, verbose=2)
    return model.predict(trees.to_dataset(unknown, vocabulary=lookup), verbose=0)[:, 0] + mean


def q_error(guesses: np.ndarray, truths: np.ndarray, percentile: float) -> float:
    """The factor by which a guess is too high or too low. Both come as logarithms."""
    return np.percentile(10 ** np.abs(guesses - truths), percentile)


def on_generated_plans(count: int, epochs: int, rng: np.random.Generator) -> None:
    plans, costs = zip(*(generate(rng.integers(2, 9), rng) for _ in range(count)), strict=True)
    parsed, targets, cut = [to_tree(plan) for plan in plans], np.log10(costs), count * 4 // 5
    predicted = learn(parsed[:cut], targets[:cut], parsed[cut:], epochs)
    ours, constant = (
        q_error(each, targets[cut:], 50) for each in (predicted, targets[:cut].mean())
    )
    print(
        f"median error on held-out generated plans: {ours:.2f}x (a constant guess: {constant:.2f}x)"
    )


def on_measured_plans(data: Path, epochs: int, rng: np.random.Generator) -> None:
    try:
        runs = list(read_lines(data, to_run).values())
    except READ_ERRORS as error:
        raise SystemExit(f"cannot read {data}: {error}") from None
    # A query's plans are much alike, so they must all be on one side.
    queries = rng.permutation(sorted({run.query for run in runs}))
    if len(queries) < 5:
        raise SystemExit(f"{data} must hold plans of at least 5 queries, but has {len(queries)}")
    is_test = np.isin([run.query for run in runs], queries[: len(queries) // 5])
    train, test = np.flatnonzero(~is_test), np.flatnonzero(is_test)
    print(
        f"{len(train)} plans to train on; {len(test)} of {len(queries) // 5} other queries to test"
    )

    times = np.log10([run.milliseconds for run in runs])
    predicted = learn(
        [runs[i].plan for i in train], times[train], [runs[i].plan for i in test], epochs
    )
    costs = np.array([[run.plan.features[0, TOTAL_COST], 1] for run in runs])
    fitted = costs[test] @ np.linalg.lstsq(costs[train], times[train], rcond=None)[0]
    for name, percentile in ("90th percentile", 90), ("median", 50):
        ours, theirs = (q_error(each, times[test], percentile) for each in (predicted, fitted))
        print(f"{name} q-error: {ours:.2f} (PostgreSQL's cost: {theirs:.2f})")


def main() -> None:
    options = parse_options()
    keras.utils.set_random_seed(options.seed)
    rng = np.random.default_rng(options.seed)
    if options.data:
        on_measured_plans(options.data, options.epochs or 40, rng)
    else:
        on_generated_plans(options.plans, options.epochs or 12, rng)


if __name__ == "__main__":
    main()
