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
from sklearn.ensemble import GradientBoostingRegressor

from json_lines import READ_ERRORS, name_in, read_lines
from tf_graft import Predictor, layers, trees

READER = trees.Reader("explain", "full")
NAMES = ["labels", "relation", "index", "variant"]
WIDTH, MEMBERS = 64, 3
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
    parser.add_argument("--epochs", type=int, help="by default 12, or 150 with --data")
    parser.add_argument("--save", type=Path, metavar="PATH", help="for the Predictor, or its .onnx")
    parser.add_argument("--seed", type=int, default=0, help="for the split and the training")
    return parser.parse_args()


def to_run(row: dict[str, Any]) -> Run:
    plan, explain = READER(row["explain"]), row["explain"]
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
    estimates = {"Startup Cost": 0, "Total Cost": 0, "Plan Rows": rows, "Plan Width": 0}
    if tables == 1:
        kind = rng.choice(SCANS)
        return {"Node Type": kind, **estimates}, rows * (1 if kind == "Index Scan" else 20)
    split = rng.integers(1, tables)
    (outer, outer_cost), (inner, inner_cost) = generate(split, rng), generate(tables - split, rng)
    m, n, kind = outer["Plan Rows"], inner["Plan Rows"], rng.choice(JOINS)
    own = {
        "Hash Join": m + 8 * n,
        "Merge Join": (m + n) * np.log2(m + n),
        "Nested Loop": m * n**0.5,
    }
    plan = {"Node Type": kind, **estimates, "Plans": [outer, inner]}
    return plan, outer_cost + inner_cost + own[kind]


def member(ids: list[Any], sizes: list[int], numbers: Any, forest: Any) -> Any:
    start = keras.initializers.RandomNormal(0, 0.3)
    names = [keras.layers.Embedding(n, WIDTH, start)(x) for n, x in zip(sizes, ids, strict=True)]
    x = keras.layers.Dropout(0.2)(keras.layers.Add()(names)) + keras.layers.Dense(WIDTH)(numbers)
    for _ in range(3):
        # A node with two children has one filter each for itself, the left and the right child.
        mixed = layers.TreeConv(WIDTH, weighting="tbcnn")([x, forest])
        x = x + layers.TreeNormalization(activation="relu")([mixed, forest])
    x = keras.layers.Dense(WIDTH, activation="relu")(x)
    pooled = [layers.TreePool(mode)([x, forest]) for mode in ("max", "mean")]
    hidden = keras.layers.Dense(32, activation="relu")(keras.layers.Concatenate()(pooled))
    return keras.layers.Dense(1)(hidden)


def learn(plans: list[trees.Tree], targets: np.ndarray, epochs: int) -> Predictor:
    """Trains a few small models side by side. The predictor gives the mean of their guesses."""
    lookups = {name: trees.vocabulary(plans, attribute=name) for name in NAMES}
    features = np.concatenate([plan.features for plan in plans])
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in NAMES}
    inputs["features"] = keras.Input((None, features.shape[1]), name="features")
    inputs["parents"] = keras.Input((None,), dtype="int32", name="parents")
    *ids, numbers, forest = layers.Pack()(list(inputs.values()))
    # The floor is for a feature that never varies in training.
    numbers = keras.layers.Normalization(mean=features.mean(0), variance=features.var(0) + 0.1)(
        numbers
    )
    sizes = [lookup.vocabulary_size() for lookup in lookups.values()]
    guesses = keras.layers.Concatenate()(
        [member(ids, sizes, numbers, forest) for _ in range(MEMBERS)]
    )
    guesses = keras.layers.Rescaling(1.0, offset=float(targets.mean()))(guesses)

    settings = {"vocabulary": lookups, "inputs": list(inputs), "shuffle": True, "bucket": False}
    batches = trees.to_dataset(plans, targets[:, None].repeat(MEMBERS, 1), **settings)
    rate = keras.optimizers.schedules.CosineDecay(4e-3, epochs * len(batches))
    model = keras.Model(inputs, guesses)
    model.compile(keras.optimizers.AdamW(rate, weight_decay=0.05), "mae", steps_per_execution=32)
    model.fit(batches, epochs=epochs, shuffle=False, verbose=2)
    return Predictor(keras.Model(inputs, keras.ops.mean(guesses, -1)), lookups, READER)


def boosted_trees(
    known: list[trees.Tree], targets: np.ndarray, unknown: list[trees.Tree]
) -> np.ndarray:
    """The cheap baseline sees each plan's summed features, and how often it has each node type."""
    kinds = sorted({label for plan in known for label in plan.labels})

    def summed(plans: list[trees.Tree]) -> list[list[float]]:
        return [[*plan.features.sum(0), *map(plan.labels.count, kinds)] for plan in plans]

    settings = {"n_estimators": 300, "max_depth": 5, "learning_rate": 0.05, "random_state": 0}
    booster = GradientBoostingRegressor(loss="absolute_error", **settings)
    return booster.fit(summed(known), targets).predict(summed(unknown))


def q_error(guesses: np.ndarray, truths: np.ndarray, percentile: float) -> float:
    """The factor by which a guess is too high or too low. Both come as logarithms."""
    return np.percentile(10 ** np.abs(guesses - truths), percentile)


def on_generated_plans(count: int, epochs: int, rng: np.random.Generator) -> Predictor:
    plans, costs = zip(*(generate(rng.integers(2, 9), rng) for _ in range(count)), strict=True)
    parsed, targets, cut = [*map(READER, plans)], np.log10(costs), count * 4 // 5
    predictor = learn(parsed[:cut], targets[:cut], epochs)
    predicted = predictor(parsed[cut:])
    ours, constant = (
        q_error(each, targets[cut:], 50) for each in (predicted, targets[:cut].mean())
    )
    print(
        f"median error on held-out generated plans: {ours:.2f}x (a constant guess: {constant:.2f}x)"
    )
    return predictor


def on_measured_plans(data: Path, epochs: int, rng: np.random.Generator) -> Predictor:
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
    known, unknown = ([runs[i].plan for i in part] for part in (train, test))
    predictor = learn(known, times[train], epochs)
    costs = np.array([[run.plan.features[0, TOTAL_COST], 1] for run in runs])
    fitted = costs[test] @ np.linalg.lstsq(costs[train], times[train], rcond=None)[0]
    guesses = predictor(unknown), boosted_trees(known, times[train], unknown), fitted
    for name, percentile in ("90th percentile", 90), ("median", 50):
        ours, boosted, theirs = (q_error(each, times[test], percentile) for each in guesses)
        print(
            f"{name} q-error: {ours:.2f} "
            f"(boosted trees: {boosted:.2f}; PostgreSQL's cost: {theirs:.2f})"
        )
    return predictor


def main() -> None:
    options = parse_options()
    keras.utils.set_random_seed(options.seed)
    rng = np.random.default_rng(options.seed)
    if options.data:
        predictor = on_measured_plans(options.data, options.epochs or 150, rng)
    else:
        predictor = on_generated_plans(options.plans, options.epochs or 12, rng)
    if options.save:
        (predictor.export if options.save.suffix == ".onnx" else predictor.save)(options.save)


if __name__ == "__main__":
    main()
