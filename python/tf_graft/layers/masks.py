"""Runs a layer's rule for its output's mask, on real tensors and on a model's symbolic ones."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import keras
import tensorflow as tf

from tf_graft.layers.base import Shape, serializable
from tf_graft.ops.forest import SHARED_TYPES, forest_shapes

Rule: TypeAlias = Callable[..., Any]


def mask_pair(mask: Any) -> tuple[Any, Any]:
    """The masks of a layer's two inputs. A lone mask belongs to the first."""
    return (mask[0], mask[1]) if isinstance(mask, Sequence) else (mask, None)


def stretched(mask: tf.Tensor | None, shape: tf.Tensor) -> tf.Tensor:
    """Repeats a mask over the axes of `shape` that come after its own."""
    if mask is None:
        return tf.ones(shape, tf.bool)
    return tf.broadcast_to(mask[(..., *[None] * (shape.shape[0] - mask.shape.rank))], shape)


_RULES: dict[str, Rule] = {}


def mask_rule(name: str) -> Callable[[Rule], Rule]:
    """Registers a function from a layer's inputs, their masks and settings to its output's mask.

    Saved models hold `name` and the settings, so neither may change.
    """
    return lambda rule: _RULES.setdefault(name, rule)


@serializable
class OutputMask(keras.Operation):
    """Computes a layer's mask. As an operation, it also works on a model's symbolic tensors."""

    def __init__(
        self, rule: str, shape: Shape, settings: dict[str, Any], name: str | None = None
    ) -> None:
        super().__init__(name=name)
        self.rule, self.shape, self.settings = rule, tuple(shape), settings

    def call(self, inputs: Any, masks: Any) -> Any:
        return _RULES[self.rule](inputs, masks, **self.settings)

    def compute_output_spec(self, inputs: Any, masks: Any) -> keras.KerasTensor:
        return spec_like(keras.tree.flatten(inputs)[0], self.shape, "bool")

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "rule": self.rule,
            "shape": self.shape,
            "settings": self.settings,
        }


def output_mask(rule: str, shape: Shape, inputs: Any, mask: Any, **settings: Any) -> Any:
    return OutputMask(rule, shape, settings)(inputs, mask)


def shapes_of(inputs: Any) -> Any:
    return keras.tree.map_structure(lambda each: tuple(each.shape), inputs)


def forest_spec(padded: Shape, shared: bool = False) -> dict[str, keras.KerasTensor]:
    shapes = forest_shapes(padded, shared)
    return {key: keras.KerasTensor(shape, SHARED_TYPES[key].name) for key, shape in shapes.items()}


def spec_like(other: keras.KerasTensor, shape: Shape, dtype: str) -> keras.KerasTensor:
    """A symbolic tensor that is ragged if `other` is."""
    if not getattr(other, "ragged", False):
        return keras.KerasTensor(shape, dtype)
    return keras.KerasTensor(
        shape, dtype, ragged=True, ragged_rank=1, row_splits_dtype=other.row_splits_dtype
    )


def same_spec(other: keras.KerasTensor) -> keras.KerasTensor:
    """A new symbolic tensor like `other`. Keras does not let a layer give its own input back."""
    return spec_like(other, other.shape, other.dtype)
