"""Refuses, at its first call, a model whose result for one tree depends on the rest of the batch.

Keras gives a layer no view of the layers around it. So the first tree layer to run finds the
outermost call on the stack, and traces that model once more, into a graph that is never run.
"""

import contextlib
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import keras
import tensorflow as tf

from tf_graft.layers.node_flow import Fault, first_fault
from tf_graft.ops.dispatch import native
from tf_graft.private_api import (
    keras_is_inferring_shapes,
    keras_mask,
    outermost_layer_call,
    own_call_context,
    set_keras_mask,
    sublayers,
)

# The classes of Keras's layers and ops that can work across nodes. Other models are not traced.
_SUSPECTS = {
    *("BatchNormalization", "GroupNormalization", "LayerNormalization"),
    *("Softmax", "LogSoftmax", "Activation", "Lambda"),
    *("Attention", "MultiHeadAttention", "GroupedQueryAttention"),
    *("GlobalAveragePooling1D", "GlobalMaxPooling1D", "Mean", "Max", "Amax", "Moments"),
}
_ANY_SIZE = 8  # For each unknown size but the number of nodes.

_COUNTS_PADDING = """\
{} works across the nodes of a padded batch, and would count the padding, so that a tree's result \
depends on its batch. Either it ignores masks, or its input has no mask of the real nodes: a sum \
such as x + TreeConv(...)([x, parents]) loses it, and an Embedding has none. Drop the padding first:

    labels, forest = tf_graft.layers.Pack()([labels, parents])
    x = keras.layers.Embedding(size, width)(labels)
    x = x + tf_graft.layers.TreeConv(width)([x, forest])

On these rows BatchNormalization is right, and TreePool, TreeSoftmax and TreeAttentionPool work \
within each tree. Before stock attention, Unpack()([x, forest]) gives a padded batch with a mask."""
_MIXES_TREES = """\
{} takes a softmax over the rows that Pack gave, which would mix all trees of the batch. Use \
tf_graft.layers.TreeSoftmax()([scores, forest]), or Unpack the scores first."""

_passed: "weakref.WeakSet[keras.Layer]" = weakref.WeakSet()
_is_tracing = ContextVar("is_tracing", default=False)


def check_calling_model() -> None:
    """Does nothing outside a model's call, and for a model that has passed before."""
    call = None if _is_tracing.get() else outermost_layer_call()
    if call is None or call.layer in _passed or keras_is_inferring_shapes():
        return
    layers = sublayers(call.layer)
    if any(map(_has_yet_to_see_shapes, layers)):
        return
    if _SUSPECTS.isdisjoint(_class_names(layers)):
        # A layer may still make layers of its own when it is built.
        if all(layer.built for layer in layers):
            _passed.add(call.layer)
        return
    if fault := _trace(*call):
        message = _MIXES_TREES if fault.is_packed else _COUNTS_PADDING
        raise ValueError(message.format(fault.op.name))
    _passed.add(call.layer)


def _has_yet_to_see_shapes(layer: keras.Layer) -> bool:
    """The trace would build a user's layer for an unknown number of nodes, and it may refuse."""
    return not layer.built and not type(layer).build.__module__.startswith(("keras.", "tf_graft."))


def _class_names(layers: list[keras.Layer]) -> Iterator[str]:
    for layer in layers:
        for operation in layer.operations if isinstance(layer, keras.Function) else [layer]:
            yield from (each.__name__ for each in type(operation).__mro__)


def _trace(model: keras.Layer, args: Any, kwargs: dict[str, Any]) -> Fault | None:
    if isinstance(model, keras.Function):  # It takes inputs in looser forms than it declares.
        args, kwargs = (model.input,), {"mask": kwargs.get("mask")}
    faults = []

    def inspect() -> None:
        inputs, options = keras.tree.map_structure(_placeholder, (args, kwargs))
        # The real call will raise its own error. What was traced until then can still be checked.
        with contextlib.suppress(Exception):
            model(*inputs, **options | {"training": True})
        faults.append(first_fault(tf.compat.v1.get_default_graph()))

    token = _is_tracing.set(True)
    try:
        with keras.StatelessScope(), own_call_context(), native.replaced_by(None):
            tf.function(inspect, autograph=False).get_concrete_function()
    finally:
        _is_tracing.reset(token)
    return faults[0]


def _placeholder(value: Any) -> Any:
    """Stands in for an input, with its mask. Only an axis that may count nodes is left unknown."""
    if not hasattr(value, "dtype") or isinstance(value, keras.Variable):
        return value
    dtype = tf.as_dtype(value.dtype)
    shape: list[int | None] = [_ANY_SIZE if size is None else size for size in value.shape]
    if len(shape) > 2 or (len(shape) == 2 and not (dtype.is_floating and value.shape[1])):
        shape[1] = None
    if isinstance(value, tf.RaggedTensor) or getattr(value, "ragged", False):
        rows = tf.compat.v1.placeholder(dtype, shape[1:])
        splits = tf.compat.v1.placeholder(tf.int64, [(shape[0] or 0) + 1])
        return tf.RaggedTensor.from_row_splits(rows, splits, validate=False)
    return set_keras_mask(tf.compat.v1.placeholder(dtype, shape), _placeholder(keras_mask(value)))
