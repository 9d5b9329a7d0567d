"""Puts a stock form in the place of a raw op."""

from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

from tf_graft.library import library
from tf_graft.ops.tree_input import shares

Form = TypeVar("Form", bound=Callable[..., Any])

_FORMS: dict[str, Callable[..., Any]] = {}
_ALREADY_SHARED = (
    "A forest that was shared outside the model has no portable form. Put Share inside the model."
)


def stands_for(name: str) -> Callable[[Form], Form]:
    """Registers a function that takes the same arguments as the raw op's wrapper called `name`."""

    def register(form: Form) -> Form:
        _FORMS[name] = form
        return form

    return register


def stock_form(name: str, form: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Returns a stand-in for the raw op's wrapper called `name`: by default, the registered one."""
    if name == "graft_unshare":
        raise ValueError(_ALREADY_SHARED)
    if name not in _FORMS:
        raise ValueError(f"{name} has no portable form: the model must not take gradients inside")

    @tf.autograph.experimental.do_not_convert
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if isinstance(kwargs.get("forest"), list) and shares(kwargs):
            raise ValueError(_ALREADY_SHARED)
        shapes = _native_shapes(name, args, kwargs)
        results = tf.nest.flatten((form or _FORMS[name])(*args, **kwargs))
        outputs = list(map(tf.ensure_shape, results, shapes))
        return outputs[0] if len(outputs) == 1 else outputs

    return stand_in


def refuse_native_ops(graph: Any) -> None:
    """Takes the `GraphDef` that tracing with the stand-ins gave."""
    bodies = graph.node, *(function.node_def for function in graph.library.function)
    ours = sorted({node.op for body in bodies for node in body if node.op.startswith("Graft")})
    if ours:
        raise ValueError(
            f"The model cannot be made portable: it calls {', '.join(ours)} from a tf.function or "
            "SavedModel that was traced earlier. Call the layers or functions directly instead."
        )


def _native_shapes(name: str, args: Any, kwargs: Any) -> list[tf.TensorShape]:
    """Traces the native op in a scratch graph, for the same static shapes and the same errors."""

    def imitate(value: Any) -> Any:
        if not tf.is_tensor(value):
            return value
        known = tf.get_static_value(value) if value.shape.num_elements() == 1 else None
        if known is None:
            return tf.compat.v1.placeholder(value.dtype, value.shape)
        return tf.constant(known, value.dtype)

    with tf.Graph().as_default():
        args, kwargs = tf.nest.map_structure(imitate, (args, kwargs))
        return [each.shape for each in tf.nest.flatten(getattr(library, name)(*args, **kwargs))]
