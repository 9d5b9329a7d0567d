"""Checks what a `Tree` is given, and returns read-only copies."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graft_trees.numbers import to_float32, to_numbers
from graft_trees.parents import ROOT
from graft_trees.schema import BUILT_IN


def check_labels(labels: Iterable[Any], name: str = "labels") -> tuple[str, ...]:
    labels = tuple(labels)
    if not all(issubclass(kind, str) for kind in set(map(type, labels))):
        stranger = next(label for label in labels if not isinstance(label, str))
        raise TypeError(f"{name} must be strings, got {stranger!r}")
    return labels


def check_parents(parents: NDArray[Any], count: int) -> NDArray[np.int32]:
    if parents.shape != (count,):
        raise ValueError(f"parents must have shape [{count}] like labels, got {parents.shape}")
    if count and parents.dtype.kind not in "iu":
        raise TypeError(f"parents must hold integers, got {parents.dtype}")
    if (stray := (parents < ROOT) | (parents >= count)).any():
        node = stray.argmax()
        raise ValueError(
            f"Node {node} has the parent {parents[node]}; expected 0..{count - 1} or ROOT (-1)"
        )
    parents = parents.astype(np.int32)
    if (parents >= np.arange(count)).any():
        # Doubling each step leaves every node at ROOT, unless it hangs from a cycle.
        ancestors = np.append(parents, ROOT)
        for _ in range(count.bit_length()):
            ancestors = ancestors[ancestors]
        if ancestors.max() != ROOT:
            raise ValueError(f"Node {ancestors.max()} is its own ancestor (a cycle)")
    return read_only(parents)


def check_features(features: ArrayLike, labels: tuple[str, ...]) -> NDArray[np.float32]:
    def describe(node: int) -> str:
        label = f" ({labels[node]!r:.40})" if node < len(labels) else ""
        return f"the feature row of node {node}{label}"

    rows = to_float32(features, describe)
    if rows.ndim != 2 or len(rows) != len(labels):
        raise ValueError(f"features must have shape [{len(labels)}, F], got {rows.shape}")
    return read_only(rows)


def check_spans(given: ArrayLike, count: int) -> NDArray[np.int32]:
    spans = np.asarray(given)
    if spans.shape != (count, 4):
        raise ValueError(f"spans must have shape [{count}, 4], got {spans.shape}")
    if count and spans.dtype.kind not in "iu":
        raise TypeError(f"spans must hold integers, got {spans.dtype}")
    if count and not 0 <= spans.min() <= spans.max() < 2**31:
        node = ((spans < 0) | (spans >= 2**31)).any(1).argmax()
        raise ValueError(f"Node {node} has the span {spans[node]}; expected 0..{2**31 - 1}")
    return read_only(spans.astype(np.int32))


def check_named(
    attributes: Any, links: Any, count: int, describe_tree: Callable[[], str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the attributes and the links. Either may be given as `None`."""
    checked: dict[str, dict[str, Any]] = {"attribute": {}, "link": {}}
    for kind, given, check in ("attribute", attributes, _attribute), ("link", links, _link):
        if not isinstance(given, Mapping | None):
            raise TypeError(f"{kind}s must be a dict by name, got {type(given).__name__}")
        for name, values in (given or {}).items():
            try:
                if not isinstance(name, str) or not name:
                    raise TypeError("its name must be a string that is not empty")
                if name in BUILT_IN or name in checked["attribute"]:
                    raise ValueError("its name is taken")
                checked[kind][name] = check(values, count)
            except (TypeError, ValueError) as error:
                same = TypeError if isinstance(error, TypeError) else ValueError
                raise same(f"The {kind} {name!r} of {describe_tree()}: {error}") from None
    return checked["attribute"], checked["link"]


def _attribute(given: Any, count: int) -> Any:
    is_numeric = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
    values = given if is_numeric else tuple(given)
    if is_numeric and not given.ndim:
        raise ValueError("it must have a value for each node, got a single number")
    if len(values) != count:
        raise ValueError(f"it must have a value for each of {count} nodes, got {len(values)}")
    if not is_numeric and not count:
        return read_only(np.empty(0, np.int32))  # These serve as ids and as numbers.
    if not is_numeric and any(issubclass(kind, str | bytes) for kind in set(map(type, values))):
        return check_labels(values, "all its values or none")
    numbers = to_numbers(values, "node {}".format)
    if numbers.ndim > 2:
        raise ValueError(f"its numbers must have shape [N] or [N, F], got {numbers.shape}")
    return read_only(numbers)


def _link(given: Any, count: int) -> NDArray[np.int32]:
    return check_parents(np.asarray(given), count)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
