"""The Regressor on measured query plans, beside decision trees and PostgreSQL's own cost."""

import argparse
from pathlib import Path

import numpy as np

import datasets
from graft_trees import Reader, Tree, split
from plan_baselines import BOOSTER_SETTINGS, boosted_trees, fitted_cost
from tf_graft.estimators import Regressor


def measure(path: Path, unseen: str, seed: int) -> None:
    rows = datasets.rows_of(path)
    plans = [Reader("explain", "full")(row["explain"]) for row in rows]
    times = np.array([np.ravel(row["explain"])[0]["Execution Time"] for row in rows])
    tables = [" ".join(sorted(set(plan.attributes["relation"]))) for plan in plans]
    groups = np.array([row["query"] for row in rows] if unseen == "query" else tables)
    train, validation, test = split(plans, (0.6, 0.2, 0.2), groups=groups, seed=seed)
    known, logs = np.r_[train, validation], np.log10(times)

    def at(part: np.ndarray) -> list[Tree]:
        return [plans[each] for each in part]

    def validation_error(settings: dict[str, object]) -> float:
        guesses = boosted_trees(at(train), logs[train], settings)(at(validation))
        return np.abs(guesses - logs[validation]).mean()

    ours = Regressor("explain", log=True, seed=seed, verbose=0)
    ours.fit(at(known), times[known], groups[known])
    settings = min(BOOSTER_SETTINGS, key=validation_error)
    models = {
        "Regressor": lambda plans: np.log10(ours.predict(plans)),
        "decision trees": boosted_trees(at(known), logs[known], settings),
        "PostgreSQL's cost": fitted_cost(at(known), logs[known]),
    }
    print(f"new {unseen}, seed {seed}: {len(set(at(known)) & set(at(test)))} twins")
    for name, model in models.items():
        median, high = np.percentile(10 ** np.abs(model(at(test)) - logs[test]), [50, 90])
        print(f"  {name}: median q-error {median:.2f}, 90th percentile {high:.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plans", type=Path, help='.jsonl.xz with "query" and "explain"')
    for unseen in "query", "tables":
        for seed in range(3):
            measure(parser.parse_args().plans, unseen, seed)
