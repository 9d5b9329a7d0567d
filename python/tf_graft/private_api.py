"""Every use of what TensorFlow and Keras keep private.

Each is looked up when it is called, so that a release which drops one cannot break the import.
Those of Keras all have a fallback, with which a correct model still works.
"""

import os
import traceback
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import tensorflow as tf


def is_recorded(tensor: tf.Tensor) -> bool:
    """Whether a tape is recording what is computed from `tensor`. In doubt, it is."""
    try:
        from tensorflow.python.eager.record import should_record_backprop
    except ImportError:
        return True
    return should_record_backprop([tensor])


def unwanted_inputs(op: tf.Operation) -> Collection[int]:
    """The inputs whose gradients the tape will drop. Graphs prune such work by themselves."""
    return getattr(op, "skip_input_indices", None) or ()


def frozen(function: Any) -> Any:
    """A concrete function with constants for its variables, and its calls inlined."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    return convert_variables_to_constants_v2(
        function, lower_control_flow=False, aggressive_inlining=True
    )


def tensorflow_has_started() -> bool:
    """Whether this process has started TensorFlow's threads. In doubt, it has not."""
    try:
        from tensorflow.python.eager.context import context_safe
    except ImportError:
        return False
    return getattr(context_safe(), "_initialized", False)


def keras_is_inferring_shapes() -> bool:
    """Whether Keras is tracing a call only to learn its shapes, in a graph that it will not run.

    Every graph that `tf.function` traces has a signature, and the one that Keras makes has none.
    """
    graph = tf.compat.v1.get_default_graph()
    return tf.inside_function() and getattr(graph, "structured_input_signature", ()) is None


def keras_is_exporting_onnx() -> bool:
    """Only turns a file that no runtime loads into an error, so a wrong no costs nothing more."""
    exporter = os.path.join("keras", "src", "export", "onnx.py")
    return any(
        frame.f_code.co_filename.endswith(exporter) for frame, _ in traceback.walk_stack(None)
    )


def loaded_objects() -> dict[Any, Any]:
    """While Keras loads a model: the objects that several parts of it hold, by their ids.

    Only files of 0.2.0 that hold one layer in two wrappers need these.
    """
    try:
        from keras.src.backend.common.global_state import get_global_attribute
    except ImportError:
        return {}
    found = get_global_attribute("shared_objects/id_to_obj_map")
    return {} if found is None else found


def keras_mask(tensor: Any) -> Any:
    """The mask that Keras has attached to a tensor, or `None`."""
    return getattr(tensor, "_keras_mask", None)


def keras_logits(tensor: Any) -> Any:
    """What went into the sigmoid or softmax that gave this tensor, or `None`."""
    return getattr(tensor, "_keras_logits", None)


def take_restored_epoch(model: Any) -> int:
    """The epoch at which `BackupAndRestore` wants training to go on. It is forgotten afterwards."""
    epoch, model._initial_epoch = getattr(model, "_initial_epoch", None), None
    return epoch or 0


def with_ndim(ragged: tf.RaggedTensor) -> tf.RaggedTensor:
    """Keras reads `ndim` off each output that it gives to an `activity_regularizer`."""
    ragged.ndim = ragged.shape.rank
    return ragged


def carry_logits(move: Callable[[tf.Tensor], tf.Tensor], tensor: tf.Tensor) -> tf.Tensor:
    """Returns `move(tensor)`, which only moves, zeroes or casts entries.

    Keras attaches the logits to a sigmoid's or softmax's output, and its losses prefer them, since
    a saturated probability has no gradient. Here they are moved likewise, and stay attached.
    """
    moved, logits = move(tensor), keras_logits(tensor)
    if logits is not None:
        moved._keras_logits = move(logits)
    return moved


def with_object_vocabulary(lookup_class: Any) -> Any:
    """Makes a class of `StringLookup`s hold Python strings, not NumPy's of one fixed width."""

    def to_numpy(_: Any, tokens: tf.Tensor) -> Any:
        return np.array([token.decode() for token in tokens.numpy()], object)

    lookup_class._tensor_vocab_to_numpy = to_numpy
    return lookup_class
