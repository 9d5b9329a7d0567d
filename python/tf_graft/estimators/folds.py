"""Chooses the examples that are held out."""

import collections
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graft_trees import split
from graft_trees.splitting import inseparable_sets
from tf_graft.estimators.examples import Examples

Array = NDArray[Any]

_FOLDS, _ENOUGH_HELD_OUT, _MOST_HELD_OUT = 5, 600, 2000


def folds_of(examples: Examples, classes: Array | None, seed: int) -> list[tuple[Array, Array]]:
    """Returns the training and held-out places of as many folds as give a sound comparison."""
    count = len(examples.trees)
    groups = None if examples.groups is None else examples.groups[examples.indices]
    classes = np.zeros(count, int) if classes is None else classes

    def fold(part: Array) -> tuple[Array, Array]:
        """A class that lies wholly within the part stays in training."""
        part = part[np.isin(classes[part], np.delete(classes, part))]
        return np.delete(np.arange(count), part), part

    if count / _FOLDS >= _ENOUGH_HELD_OUT:
        share = min(1 / _FOLDS, _MOST_HELD_OUT / count)
        only = fold(split(examples.trees, [share, 1 - share], groups=groups, seed=seed)[0])
        # Large groups may leave the part with far fewer than its share.
        if len(only[1]) >= _ENOUGH_HELD_OUT / 2:
            return [only]
    folds: list[tuple[Array, Array]] = []
    for each in map(fold, _stratified(inseparable_sets(examples.trees, groups), classes, seed)):
        if len(each[1]) and sum(len(part) for _, part in folds) < _ENOUGH_HELD_OUT:
            folds.append(each)
    if not folds:
        raise ValueError(
            "No example can be held out, since each class has only one, or only equal ones, or "
            "lies within one group. Give some class a second example."
        )
    return folds


def _stratified(sets: list[list[int]], classes: Array, seed: int) -> tuple[Array, ...]:
    """Spreads each class evenly over the parts.

    Otherwise the classes that are held out most are those that a model has seen least, and with few
    examples it would seem worse than chance.
    """
    if len(sets) < 2:
        raise ValueError(
            f"Nothing can be held out: with equal examples and groups kept together, the "
            f"{len(classes)} examples make only 1 separate set"
        )
    parts: list[list[int]] = [[] for _ in range(min(_FOLDS, len(sets)))]
    counts: list[collections.Counter[int]] = [collections.Counter() for _ in parts]
    shuffled = [sets[each] for each in np.random.default_rng(seed).permutation(len(sets))]
    for members in sorted(shuffled, key=lambda each: (-len(each), classes[each[0]])):
        kind = int(classes[members[0]])
        _, _, least = min((counts[i][kind], len(part), i) for i, part in enumerate(parts))
        parts[least] += members
        counts[least].update(classes[members])
    return tuple(np.sort(each) for each in parts)
