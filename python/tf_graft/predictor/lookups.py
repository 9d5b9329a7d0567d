"""Finds where a traced model turns labels into numbers, since integers have no gradient."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from tf_graft.ops.dispatch import native
from tf_graft.ops.gradients import RecordedOp
from tf_graft.ops.tree_input import TREES, WINDOW

_ENCODERS = ("GraftTreeEncode", "GraftTreeEncodeWithSlots")
# Which input holds the ids.
_LOOKUPS = {"GatherV2": 1, "ResourceGather": 1, "OneHot": 0} | dict.fromkeys(_ENCODERS, 2)
_SHAPE_ONLY = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike", "GraftBuildForest"}


class Lookup(NamedTuple):
    op: tf.Operation
    ids: tf.Tensor
    sources: tuple[int, ...]  # The model's inputs that its ids come from.

    def rows_and_gradient(self, upstream: tf.Tensor) -> tuple[tf.Tensor, Any]:
        """What each id stands for, and the gradient of that, given that of the op's output."""
        if self.op.type not in _ENCODERS:
            return self.op.outputs[0], upstream
        # The encoder sums the gradients of equal labels. So give each node a label of its own.
        op = RecordedOp(self.op)
        rows = tf.gather(op.inputs["embeddings"], tf.reshape(self.ids, [-1]))
        own_ids = tf.reshape(tf.range(tf.size(self.ids)), tf.shape(self.ids))
        pooled, _ = native.graft_tree_encode(
            rows, op.inputs["filters"], own_ids, **op.arguments(*TREES, *WINDOW)
        )
        return rows, tf.gradients(pooled, rows, upstream)[0]


def find_lookups(labels: Mapping[int, tf.Tensor]) -> Iterator[Lookup]:
    """Follows each input of ids through the graph that is being traced."""
    sources_in = {tensor.name: {index} for index, tensor in labels.items()}
    for op in tf.compat.v1.get_default_graph().get_operations():
        sources = {each for tensor in op.inputs for each in sources_in.get(tensor.name, ())}
        if not sources or op.type in _SHAPE_ONLY:
            continue
        gives_floats = any(each.dtype.is_floating for each in op.outputs)
        ids = op.inputs[_LOOKUPS[op.type]] if op.type in _LOOKUPS else None
        if gives_floats and ids is not None and ids.name in sources_in and _gives_rows(op):
            yield Lookup(op, ids, tuple(sorted(sources_in[ids.name])))
        elif gives_floats and op.type.endswith("PartitionedCall"):
            raise ValueError(
                "The model hands its labels to a tf.function, inside which they cannot be "
                "followed. Take @tf.function off that code to explain the model."
            )
        else:
            # Bools are masks.
            sources_in |= {each.name: sources for each in op.outputs if each.dtype != tf.bool}


def _gives_rows(op: tf.Operation) -> bool:
    """Whether the axes of the ids come first in the output."""
    if op.type == "OneHot":
        return op.get_attr("axis") in (-1, op.inputs[0].shape.rank)
    return op.type != "GatherV2" or tf.get_static_value(op.inputs[2]) == 0
