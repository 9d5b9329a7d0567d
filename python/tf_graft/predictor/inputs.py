"""Says which inputs a model gets for an example, and checks that it takes them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from graft_trees.batching import NO_INPUTS
from graft_trees.tree import Tree

Layout: TypeAlias = tuple[int | None, ...]
"""For each tree of an example, how many features its nodes have, if any."""


class Input(NamedTuple):
    kind: str
    side: int  # Which of the example's trees it describes.
    spec: tf.TensorSpec


def layout_of(example: Sequence[Tree]) -> Layout:
    return tuple(None if tree.features is None else tree.features.shape[1] for tree in example)


def inputs_for(layout: Layout, has_vocabulary: bool) -> list[Input]:
    """In the order of `trees.batch`."""
    inputs, indices = [], tf.TensorSpec([None, None], tf.int32)
    for side, features in enumerate(layout):
        if has_vocabulary:
            inputs.append(Input("labels", side, indices))
        if features is not None:
            inputs.append(Input("features", side, tf.TensorSpec([None, None, features])))
        elif not has_vocabulary:
            raise ValueError(NO_INPUTS)
        inputs.append(Input("parents", side, indices))
    return inputs


def check_model_takes(model: Any, inputs: list[Input]) -> None:
    """A subclassed model declares no inputs, and objects for itself when it is called."""
    declared = getattr(model, "inputs", None)
    if declared and len(declared) != len(inputs):
        raise ValueError(
            f"The model takes {len(declared)} inputs, but each source gives {len(inputs)}: "
            f"{', '.join(each.kind for each in inputs)}. A model of several trees takes a tuple of "
            "sources for each prediction, and one without labels needs vocabulary=None."
        )


def arranged(model: Any, inputs: list[Input], tensors: Sequence[tf.Tensor]) -> Any:
    """A list, or a dict if the model takes one: Keras would match a list to its sorted keys."""
    declared, kinds = getattr(model, "input", None), [each.kind for each in inputs]
    if not isinstance(declared, Mapping):
        return list(tensors)
    if sorted(declared) != sorted(kinds):
        raise ValueError(
            f"The model takes a dict of {list(declared)}, but each source gives {kinds}. "
            "Use those keys, or a list."
        )
    return dict(zip(kinds, tensors, strict=True))
