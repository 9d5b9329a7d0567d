"""The rivals of the model of query plans."""

import collections
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.feature_extraction import DictVectorizer
from sklearn.pipeline import make_pipeline

from graft_trees import ROOT, Tree

TOTAL_COST, ROWS = 1, 2  # Among the features of `from_explain`.
BOOSTER_SETTINGS = [
    *({"max_depth": depth, "max_features": part} for depth in (4, 8) for part in (0.05, 0.3)),
    {"forest": True},
]

Model = Callable[[list[Tree]], np.ndarray]


def flattened(plan: Tree) -> dict[str, float]:
    """All that the plan's fields say, summed over the nodes: overall, and by the nodes' names."""
    row: dict[str, float] = collections.defaultdict(float)
    for name, values in (
        ("sum", plan.features.sum(0)),
        ("max", plan.features.max(0)),
        ("root", plan.features[0]),
    ):
        row |= {f"{name} {column}": value for column, value in enumerate(values.tolist())}
    for node, (label, parent) in enumerate(zip(plan.labels, plan.parents, strict=True)):
        names = [f"{field}={values[node]}" for field, values in plan.attributes.items()]
        above = "" if parent == ROOT else plan.labels[parent]
        for name in label, f"{label} below {above}", *names, *(f"{label} {x}" for x in names):
            row[name] += 1
            for column in TOTAL_COST, ROWS:
                key = f"{name} {column}"
                row[key] = max(row[key], float(plan.features[node, column]))
    return row


def boosted_trees(plans: list[Tree], targets: np.ndarray, settings: dict[str, Any]) -> Model:
    """Or a forest of random trees, where the validation part prefers that."""
    if settings.get("forest"):
        regressor = ExtraTreesRegressor(300, max_features=0.3, random_state=0)
    else:
        steps = {"n_estimators": 600, "learning_rate": 0.04, "subsample": 0.8, "random_state": 0}
        regressor = GradientBoostingRegressor(loss="absolute_error", **steps, **settings)
    model = make_pipeline(DictVectorizer(sparse=False), regressor)
    model.fit(list(map(flattened, plans)), targets)
    return lambda plans: model.predict(list(map(flattened, plans)))


def fitted_cost(plans: list[Tree], targets: np.ndarray) -> Model:
    """PostgreSQL's own estimate, by a line in log space."""

    def costs(plans: list[Tree]) -> np.ndarray:
        return np.array([[plan.features[0, TOTAL_COST], 1] for plan in plans])

    line = np.linalg.lstsq(costs(plans), targets, rcond=None)[0]
    return lambda plans: costs(plans) @ line
