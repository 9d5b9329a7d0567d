"""Makes a dataset of trees and targets that are in memory."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from graft_trees.batching import NO_INPUTS, feature_width
from graft_trees.floats import to_float32
from graft_trees.labels import ids_of
from graft_trees.parents import PAD
from graft_trees.tree import Tree
from tf_graft.trees import pipeline
from tf_graft.trees.dealing import Dealing, common_count
from tf_graft.trees.pools import Pool, join


def dataset_of(
    sides: list[tuple[Tree, ...]],
    lookup: Any,
    targets: Any,
    node_targets: Any,
    sample_weight: Any,
    dealing: Dealing,
    seed: int | None,
    shard: tuple[int, int],
) -> tf.data.Dataset:
    index, count = shard
    pool = _pool(sides, lookup, targets, node_targets, sample_weight, slice(index, None, count))
    sizes = [np.fromiter(map(len, trees), np.int64) for trees in sides]
    parts = [[each[first::count] for each in sizes] for first in range(count)]
    batches = list(map(dealing.count, parts))
    total = common_count([len(part[0]) for part in parts], batches)
    # Every worker plans every part, so that all of them raise the same errors.
    plans = [dealing.plan(part, total - own) for part, own in zip(parts, batches, strict=True)]
    return pipeline.from_pool(pool, plans[index], dealing.shuffle, seed)


def _pool(
    sides: list[tuple[Tree, ...]],
    lookup: Any,
    targets: Any,
    node_targets: Any,
    sample_weight: Any,
    part: slice,
) -> Pool:
    """Checks all the examples' targets, and keeps `part` of the examples."""
    sizes = [len(tree) for tree in sides[0]]
    per_example: dict[str, Any] = {}
    per_node: dict[str, Any] = {}
    inputs = tuple(_side(trees, lookup, part) for trees in sides)
    if targets is not None:
        per_example["targets"] = _targets(targets, len(sizes), part)
    if node_targets is not None:
        per_node["targets"] = _node_values("node_targets", node_targets, sizes, part)
    if isinstance(sample_weight, Mapping):
        for key, each in sample_weight.items():
            for_nodes = isinstance(node_targets, dict) and key in node_targets
            is_per_node, weights = _weights(f"sample_weight[{key!r}]", each, for_nodes, sizes, part)
            (per_node if is_per_node else per_example).setdefault("weights", {})[key] = weights
    elif sample_weight is not None:
        is_per_node, weights = _weights("sample_weight", sample_weight, bool(per_node), sizes, part)
        (per_node if is_per_node else per_example)["weights"] = weights
    return {"sides": inputs, "per_example": per_example, "per_node": per_node}


def _side(trees: Sequence[Tree], lookup: Any, part: slice) -> dict[str, Any]:
    width, trees = feature_width(trees), trees[part]
    sizes = np.array([len(tree) for tree in trees], np.int64)
    inputs = []
    if lookup is not None:
        labels = itertools.chain.from_iterable(tree.labels for tree in trees)
        ids = np.fromiter(map(ids_of(lookup).__getitem__, labels), np.int32, sizes.sum())
        inputs.append(join([ids], ids))
    if width is not None:
        inputs.append(join([tree.features for tree in trees], np.empty((0, width), np.float32)))
    if not inputs:
        raise ValueError(NO_INPUTS)
    inputs.append(join([tree.parents for tree in trees], np.empty(0, np.int32), PAD))
    return {"sizes": sizes, "inputs": tuple(inputs)}


def _targets(targets: Any, count: int, part: slice) -> Any:
    if isinstance(targets, dict):
        return {name: _targets(each, count, part) for name, each in targets.items()}
    if _is_several_outputs(targets, count):
        return tuple(_targets(each, count, part) for each in targets)
    if isinstance(targets, str):
        raise TypeError(f"targets={targets!r} names a column, but the trees are not a corpus")
    if getattr(targets, "dtype", object) == object:  # noqa: E721
        _check_numbers(targets)
    tensor = tf.convert_to_tensor(targets)
    if tensor.shape[:1] != [count]:
        raise ValueError(f"targets must have a row for each of {count} trees, got {tensor.shape}")
    return tensor[part]


def _check_numbers(targets: Any) -> None:
    """TensorFlow makes float32 of Python's floats, and does not say where it meets `None`."""
    if not all(isinstance(each, str | bytes) for each in np.array(targets, object).flat):
        to_float32(targets, "targets[{}]".format)


def _is_several_outputs(targets: Any, count: int) -> bool:
    """A tuple may also have a row for each tree, as `zip(*rows)` gives."""
    if not isinstance(targets, tuple):
        return False
    shapes = [np.shape(each) if hasattr(each, "ndim") else _list_shape(each) for each in targets]
    could_be_rows = len(targets) == count and len(set(shapes)) == 1
    could_be_outputs = all(shape[:1] == (count,) for shape in shapes)
    if could_be_rows and could_be_outputs and count > 1:
        raise ValueError(
            f"targets is a tuple of {count} arrays of length {count}, for {count} trees, which "
            "could mean two things. If it has a row for each tree, pass list(targets). If it has "
            'an array for each output, pass a dict such as {"a": targets[0], "b": targets[1]}, '
            "and give the model a dict of outputs."
        )
    are_arrays = all(getattr(each, "ndim", 0) for each in targets)
    return are_arrays and (could_be_outputs or not could_be_rows)


def _list_shape(values: Any) -> tuple[int, ...]:
    return np.array(values, object).shape


def _weights(
    name: str, given: Any, for_nodes: bool, sizes: list[int], part: slice
) -> tuple[bool, NDArray[Any]]:
    """Returns whether there is a weight for each node, and the weights."""
    if isinstance(given, str | Mapping) or not np.iterable(given):
        raise TypeError(f"{name} must be a list or array, got {given!r:.40}")
    rows = list(given)
    if for_nodes and rows and np.ndim(rows[0]):
        weights = _node_values(name, rows, sizes, part)
        if weights.ndim != 1 or weights.dtype == object:
            raise ValueError(f"{name} must have one number for each node")
        return True, weights
    weights = to_float32(rows, lambda index: f"{name}[{index}]")
    if weights.shape != (len(sizes),):
        raise ValueError(
            f"{name} must have a number for each of {len(sizes)} trees, got {weights.shape}"
        )
    return False, weights[part]


def _node_values(name: str, values: Any, sizes: list[int], part: slice) -> Any:
    if isinstance(values, dict):
        return {k: _node_values(f"{name}[{k!r}]", each, sizes, part) for k, each in values.items()}
    if isinstance(values, str):
        raise TypeError(f"{name}={values!r} names a column, but the trees are not a corpus")
    arrays = [_node_array(f"{name}[{index}]", each) for index, each in enumerate(values)]
    if len(arrays) != len(sizes):
        raise ValueError(
            f"{name} must have an array for each of {len(sizes)} trees, got {len(arrays)}"
        )
    filled = [array for array in arrays if array.size] or arrays
    for index, (array, size) in enumerate(zip(arrays, sizes, strict=True)):
        expected = size, *filled[0].shape[1:]
        if array.shape != expected and (size or array.size):
            raise ValueError(
                f"{name}[{index}] must have a row for each of its tree's nodes: shape {expected}, "
                f"got {array.shape}"
            )
    dtype = np.result_type(*{array.dtype for array in filled})
    return join(arrays[part], filled[0].astype(np.float32 if dtype.kind == "f" else dtype))


def _node_array(name: str, values: Any) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.kind in "biuSU" or array.dtype == np.float32:
        return array
    return to_float32(values, lambda node: f"node {node} of {name}")
