"""Splits examples into parts, so that nothing that is tested on was also trained on."""

import itertools
import math
import random
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graft_trees.checks import check_integer
from graft_trees.examples import is_array, tree_of


def split(
    examples: Iterable[Any],
    shares: Sequence[float] = (0.8, 0.2),
    *,
    groups: Iterable[Any] | str | None = None,
    seed: int = 0,
) -> tuple[NDArray[np.int64], ...]:
    """Splits examples at random, and returns a sorted array of their indices for each part.

    Equal examples stay in one part, and so do those of one group, and all that these two rules
    join. No part is empty, and each comes as near to its fraction as whole groups let it.

    Args:
        examples: Trees, functions, texts, or tuples of those and of arrays; or a corpus. Trees are
            equal whatever their spans, and a `Function` counts as its tree.
        shares: The fraction of the examples for each part. They add up to 1.
        groups: For each example, its file, project, query or the like. For a corpus, this may be
            the name of a column.
        seed: The same seed gives the same parts.

    Raises:
        ValueError: If `groups` lacks a value for each example, or if the examples fall into fewer
            separate sets than there are parts.

    Example:

    >>> parts = graft_trees.split(["a", "b", "b", "c"], (0.75, 0.25), groups=[1, 1, 2, 3])
    >>> [part.tolist() for part in parts]
    [[0, 1, 2], [3]]
    """
    fractions = list(shares)
    if not all(each > 0 for each in fractions) or not math.isclose(sum(fractions), 1, abs_tol=1e-6):
        raise ValueError(f"shares must be above 0 and add up to 1, got {shares!r}")
    chance = random.Random(check_integer("seed", seed))
    if isinstance(examples, str | bytes):
        raise TypeError("examples must hold several examples, but it is a single text")
    sets = inseparable_sets(examples, groups)
    if len(sets) < len(fractions):
        raise ValueError(
            f"{sum(map(len, sets))} examples cannot be split into {len(fractions)} parts: with "
            f"equal examples and groups kept together, they make only {len(sets)} separate sets"
        )
    return tuple(np.sort(np.array(part, np.int64)) for part in _dealt(sets, fractions, chance))


def inseparable_sets(examples: Iterable[Any], groups: Any) -> list[list[int]]:
    """Returns the indices of the examples, with those together that twins and groups join."""
    # Hashes let a corpus pass through in little memory. Two that collide only join their examples.
    keys = [hash(_hashable(each, f"examples[{index}]")) for index, each in enumerate(examples)]
    return _joined(keys, [] if groups is None else _group_keys(groups, examples, len(keys)))


def _hashable(value: Any, name: str) -> Hashable:
    if isinstance(value := tree_of(value), Exception):
        raise TypeError(f"{name} is an error, and no example: {value!r}")
    if is_array(value):
        return _hashable(value.tolist(), name)
    if isinstance(value, list | tuple):
        return tuple(_hashable(each, name) for each in value)
    if not isinstance(value, Hashable):
        raise TypeError(f"{name} is a {type(value).__name__}, which cannot be compared by value")
    # NaN differs even from itself, but two missing values are alike.
    return None if isinstance(value, float) and math.isnan(value) else value


def _group_keys(groups: Any, examples: Any, count: int) -> list[Hashable]:
    if isinstance(column := groups, str):
        if not hasattr(examples, "rows"):
            raise TypeError(f"groups={column!r} names a column, but the examples are not a corpus")
        groups = (row[column] for row in examples.rows([column]))
    keys = [_hashable(each, f"groups[{index}]") for index, each in enumerate(groups)]
    if len(keys) != count:
        raise ValueError(f"groups must have a value for each of {count} examples, got {len(keys)}")
    return keys


def _joined(*keys: Sequence[Hashable]) -> list[list[int]]:
    """Returns the sets of indices that equal keys of any kind connect, by union-find."""
    leaders = list(range(len(keys[0])))

    def leader_of(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    for kind in keys:
        firsts: dict[Hashable, int] = {}
        for index, key in enumerate(kind):
            leaders[leader_of(index)] = leader_of(firsts.setdefault(key, index))
    sets: dict[int, list[int]] = {}
    for index in range(len(leaders)):
        sets.setdefault(leader_of(index), []).append(index)
    return list(sets.values())


def _dealt(sets: list[list[int]], fractions: list[float], chance: random.Random) -> list[list[int]]:
    """Each set draws a part that has room for it. The largest go first, and the rest even out."""
    total = sum(map(len, sets))
    ends = [round(total * each) for each in itertools.accumulate(fractions, initial=0)]
    room = [end - start for start, end in itertools.pairwise(ends)]
    parts: list[list[int]] = [[] for _ in fractions]
    chance.shuffle(sets)
    for done, members in enumerate(sorted(sets, key=len, reverse=True)):
        empty = [index for index, part in enumerate(parts) if not part]
        allowed = empty if len(empty) == len(sets) - done else range(len(parts))
        if fitting := [index for index in allowed if room[index] >= len(members)]:
            (chosen,) = chance.choices(fitting, [room[index] for index in fitting])
        else:
            chosen = max(allowed, key=room.__getitem__)
        parts[chosen] += members
        room[chosen] -= len(members)
    return parts
