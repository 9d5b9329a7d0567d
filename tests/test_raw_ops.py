"""Every raw op, called with mangled arguments, gives the right result or a clean error."""

import collections
import functools
import math
import re

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import settings

import raw_reference
import signatures
from checks import assert_close
from op_table import OPS
from test_modes import differentiated
from tf_graft.library import library

EXTREMES = [-(2**63), -(2**31), -3, -1, 0, 1, 2, 5, 1025, 2**31 - 1, 2**40, 2**63 - 1]
CHOICES = [
    ("parents", "edges"),
    ("paddle", "tbcnn"),
    ("max", "mean", "sum"),
    ("mycaffe", "transformer"),
    ("x1", "x2"),
]
CLEAN = (tf.errors.InvalidArgumentError, tf.errors.ResourceExhaustedError)


@functools.cache
def good_calls():
    """Maps each op's name to real calls of it: its inputs by name, and its attributes."""
    calls = {}
    for name in OPS:
        run, inputs = differentiated(name)
        traced = tf.function(run, autograph=False).get_concrete_function(*inputs)
        with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
            feeds = {
                x.name: tf.constant(y.numpy()) for x, y in zip(traced.inputs, inputs, strict=True)
            }
            tf.import_graph_def(traced.graph.as_graph_def(), feeds, name="")
            for op in graph.get_operations():
                if op.type.startswith("Graft"):
                    calls.setdefault(op.type, []).append(
                        arguments(op, session.run(list(op.inputs)))
                    )
    for own in calls.values():
        trees = [call for call in own if "tree" in call]
        own += [as_ragged(c) for c in trees if c["tree"].ndim == 2 + (c["tree_format"] == "edges")]
    return calls


def arguments(op, values):
    inputs = {}
    for arg in op.op_def.input_arg:
        count = op.get_attr(arg.number_attr) if arg.number_attr else None
        inputs[arg.name] = (
            [values.pop(0) for _ in range(count)] if count is not None else values.pop(0)
        )
    inferred = {arg.number_attr for arg in op.op_def.input_arg}
    names = [
        attr.name for attr in op.op_def.attr if attr.type != "type" and attr.name not in inferred
    ]
    attributes = {name: op.get_attr(name) for name in names}
    return inputs | {k: v.decode() if isinstance(v, bytes) else v for k, v in attributes.items()}


def as_ragged(call):
    """The same call of a tree op on `[B, N]`, with flat rows and row splits."""
    batch = len(call["tree"])
    per_node = {"nodes", "labels"} | ({"grad"} if "winners" not in call else set())
    rows = next(call[name].shape[1] for name in per_node & call.keys())

    def flat(array):
        return array.reshape(math.prod(array.shape[:2]), *array.shape[2:])

    return call | {
        **{name: flat(call[name]) for name in (per_node | {"tree"}) & call.keys()},
        "mask": [flat(each) for each in call["mask"]],
        "row_splits": [np.arange(batch + 1) * size for size in (rows, call["tree"].shape[1])],
    }


def mangle(rng, key, value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        # As a size, 2^31 - 1 might be granted, and then be slow to fill.
        extreme = rng.choice([each for each in EXTREMES if each != 2**31 - 1])
        return int(rng.choice([extreme, rng.integers(-3, 4)]))
    if isinstance(value, str):
        return str(rng.choice([*next(each for each in CHOICES if value in each), "unknown"]))
    if isinstance(value, list):  # Row splits or a mask.
        if value and rng.integers(4):
            index = rng.integers(len(value))
            return [*value[:index], mangle(rng, key, value[index]), *value[index + 1 :]]
        dtype = bool if key == "mask" else "int64"
        sizes = rng.integers(5, size=rng.integers(4))
        return [np.sort(rng.integers(-1, 6, size)).astype(dtype) for size in sizes]
    value = np.array(value)
    if value.size and value.dtype.kind in "ib" and rng.integers(3):
        stranger = rng.choice([rng.choice(EXTREMES), rng.integers(-2, 9)])
        value.flat[rng.integers(value.size)] = np.array(stranger).astype(value.dtype)
        return value
    shape = [rng.choice([size, size, size, 0, 1, size + 1]) for size in value.shape]
    return np.resize(
        value, [shape, shape[1:], [*shape, 1], [0, *shape]][rng.choice([0, 0, 0, 1, 2, 3])]
    )


def outcome(name, rng, changes):
    calls = good_calls()[name]
    call = dict(calls[rng.integers(len(calls))])
    for key in rng.permutation(list(call))[:changes]:
        call[key] = mangle(rng, key, call[key])
    try:
        outputs = tf.nest.flatten(getattr(library, name)(**call))
    except CLEAN:
        assert changes
        return "refused"
    # Memory that was never written would differ between two calls, or not be finite.
    again = tf.nest.flatten(getattr(library, name)(**call))
    for output, other in zip(outputs, again, strict=True):
        assert np.isfinite(output).all()
        np.testing.assert_array_equal(output, other)
    words = re.findall("TT|[A-Z][a-z]+", name.removeprefix("Graft"))
    expect = getattr(raw_reference, "_".join(words).lower())
    # An angle is only as exact as a double of its size.
    tolerance = 1e-5 + 1e-15 * np.max(call.get("start_index", 0), initial=0)
    assert_close(outputs, expect([each.numpy() for each in outputs], **call), tolerance)
    return "computed" if changes else "unchanged"


@pytest.mark.parametrize("name", [op.name for op in signatures.registered().op])
def test_mangled_arguments(name):
    outcomes = collections.Counter()
    for seed in range(4 * settings().max_examples):
        try:
            outcomes[outcome(name, np.random.default_rng(seed), [0, 1, 1, 2, 3][seed % 5])] += 1
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error
    assert outcomes.keys() == {"refused", "computed", "unchanged"}


@pytest.mark.parametrize("shape", [[2**30, 0], [1, 2**30]])
def test_an_empty_tensor_cannot_claim_all_memory(shape):
    nodes, edges = tf.zeros([*shape, 0]), tf.zeros([shape[0], 0, 2], tf.int32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="empty shape"):
        library.graft_tree_pool(nodes, edges, [], [], "edges")
