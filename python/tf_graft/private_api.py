"""Every use of what TensorFlow and Keras keep private.

Each is looked up when it is called, so that a release which drops one cannot break the import.
"""

import contextlib
import copy
import inspect
import itertools
from collections.abc import Callable, Collection, Iterator
from types import FrameType
from typing import Any, NamedTuple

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


def keras_is_inferring_shapes() -> bool:
    """Whether Keras is tracing a call only to learn its shapes, in a graph that it will not run."""
    return tf.inside_function() and "scratch_graph" in tf.compat.v1.get_default_graph().name


def _frames() -> Iterator[FrameType]:
    """This thread's calls in progress, from the innermost outwards."""
    frame = inspect.currentframe()
    while frame and (frame := frame.f_back):
        yield frame


def keras_is_exporting_onnx() -> bool:
    return any(each.f_globals.get("__name__") == "keras.src.export.onnx" for each in _frames())


def cancel_xla_for_keras_step() -> None:
    """If Keras is tracing a step of `fit`, `evaluate` or `predict`, that step will run uncompiled.

    Keras turns XLA on in `compile()` when it sees a GPU, before it knows what the model calls.
    """
    if tf.executing_eagerly():
        return
    outer = list(itertools.dropwhile(lambda each: not _is_keras_step(each), _frames()))
    for frame in outer:
        if options := frame.f_locals.get("tracing_options"):
            # TensorFlow reads these once the trace is done.
            if options.attributes.pop("_XlaMustCompile", False):
                options.attributes.pop("_noinline", None)
                outer[0].f_locals["self"].jit_compile = False
            return


def _is_keras_step(frame: FrameType) -> bool:
    place = frame.f_globals.get("__name__"), frame.f_code.co_name
    return place == ("keras.src.backend.tensorflow.trainer", "one_step_on_data")


class LayerCall(NamedTuple):
    layer: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def outermost_layer_call() -> LayerCall | None:
    """The call in progress that no other layer made, unless it is on symbolic tensors."""
    import keras

    code = inspect.unwrap(keras.Layer.__call__).__code__
    calls = [each for each in _frames() if each.f_code is code]
    if not calls:
        return None
    call = LayerCall(*(calls[-1].f_locals[name] for name in ("self", "args", "kwargs")))
    return None if any(map(keras.backend.is_keras_tensor, tf.nest.flatten(call.args))) else call


@contextlib.contextmanager
def own_call_context() -> Iterator[None]:
    """Within a layer's call, keeps another call from changing its `training` or its losses."""
    from keras.src.backend.common import global_state

    context = global_state.get_global_attribute("current_call_ctx")
    global_state.set_global_attribute("current_call_ctx", copy.copy(context))
    try:
        yield
    finally:
        global_state.set_global_attribute("current_call_ctx", context)


def sublayers(layer: Any) -> list[Any]:
    """The layer and all that it holds, at any depth."""
    return layer._flatten_layers()


def loaded_objects() -> dict[Any, Any]:
    """While Keras loads a model: the objects that several parts of it share, by their ids."""
    from keras.src.backend.common import global_state

    found = global_state.get_global_attribute("shared_objects/id_to_obj_map")
    return {} if found is None else found


def keras_mask(tensor: Any) -> Any:
    """The mask that Keras has attached to a tensor, or `None`."""
    return getattr(tensor, "_keras_mask", None)


def set_keras_mask(tensor: tf.Tensor, mask: Any) -> tf.Tensor:
    tensor._keras_mask = mask
    return tensor


def keras_logits(tensor: Any) -> Any:
    """What went into the sigmoid or softmax that gave this tensor, or `None`."""
    return getattr(tensor, "_keras_logits", None)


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
