"""Finds the op in a traced model that reduces over the padding, or over several trees' nodes.

In the graph, the inputs' axis of nodes has an unknown size and every other axis a known one. So an
axis of unknown size in a tensor that comes from those inputs counts nodes too.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

# Besides the model's inputs, a tensor's rows can have these origins.
_PACKED, _UNPACKED = "packed rows", "unpacked rows"

_SOFTMAXES = {"Softmax", "LogSoftmax"}
_ONLY_THE_SHAPE = {"OnesLike", "ZerosLike", "Where"}
_MOVES = {"Identity", "Cast", "Reshape", "Squeeze", "ExpandDims", "BroadcastTo", "Transpose"}
_ARITHMETIC = {"AddV2", "Sub", "Mul", "RealDiv", "Neg", "Relu", "SelectV2", "StridedSlice"}
_LOGIC = {"LogicalAnd", "LogicalNot", "Any"}
_SCORES = {"Sum", "Einsum", "MatMul", "BatchMatMulV2", "BatchMatMulV3"}
# Code that hides entries from a softmax or a maximum lowers them by at least this much.
_HUGE = 1e4


class Fault(NamedTuple):
    op: tf.Operation
    is_packed: bool


def first_fault(graph: tf.Graph) -> Fault | None:
    """Returns the first mean, maximum or softmax whose result depends on the rest of the batch."""
    origins: dict[str, set[str]] = {}
    padded = {_UNPACKED}
    for op in graph.get_operations():
        own = _origins(op, origins)
        origins |= {each.name: own for each in op.outputs if _unknown_axes(each)}
        if _takes_padded_trees(op):
            padded.update(*(origins.get(each.name, ()) for each in op.inputs))
    for op in graph.get_operations():
        if not _reduces_nodes(op):
            continue
        own = origins.get(op.inputs[0].name, set())
        if own & padded and _counts_padding(op):
            return Fault(op, is_packed=False)
        if own == {_PACKED} and op.type in _SOFTMAXES and not _hides_entries(op):
            return Fault(op, is_packed=True)
    return None


def _origins(op: tf.Operation, known: dict[str, set[str]]) -> set[str]:
    if op.type == "Placeholder":
        return {op.name}
    if op.type in ("GraftBuildForest", "GraftPack"):
        return {_PACKED}
    if op.type == "GraftUnpack":
        return {_UNPACKED}
    if op.type in _ONLY_THE_SHAPE:
        return set()
    # A gather has the rows of its indices, so what `tf.boolean_mask` keeps has no origin.
    inputs = op.inputs[1:] if op.type in ("GatherV2", "GatherNd") else op.inputs
    return set().union(*(known.get(each.name, ()) for each in inputs))


def _takes_padded_trees(op: tf.Operation) -> bool:
    attributes = op.node_def.attr if op.type.startswith("Graft") else {}
    lists = (name for name in ("num_splits", "num_forests") if name in attributes)
    return "tree_format" in attributes and not any(attributes[name].i for name in lists)


def _unknown_axes(tensor: tf.Tensor) -> list[int]:
    return [axis for axis in range(tensor.shape.rank or 0) if tensor.shape[axis] is None]


def _reduces_nodes(op: tf.Operation) -> bool:
    if op.type not in ("Mean", "Max", "Sum", *_SOFTMAXES) or not op.inputs[0].dtype.is_floating:
        return False
    values, axes = op.inputs[0], -1 if op.type in _SOFTMAXES else tf.get_static_value(op.inputs[1])
    if axes is None or not (unknown := _unknown_axes(values)):
        return False
    # A reshape can lose the size of a later axis. Only attention's scores have two axes of nodes.
    is_attention = op.type in _SOFTMAXES and any(each.type in _SCORES for each in _nearby(op))
    return bool(
        np.isin(unknown if is_attention else unknown[0], np.mod(axes, len(values.shape))).any()
    )


def _counts_padding(op: tf.Operation) -> bool:
    # Keras's masked means are sums. So a mean has no mask, and a sum is wrong only with a bad one.
    if op.type == "Mean" or any(map(_dilutes_a_mask, _nearby(op))):
        return True
    if op.type == "Sum" or _hides_entries(op):
        return False
    if op.type != "Max":
        return True
    is_a_shift = {each.type for each in op.outputs[0].consumers()} & {"Sub", "StopGradient"}
    return not is_a_shift and not (any(map(_is_relu, _nearby(op))) and _zero_padded(op.inputs[0]))


def _nearby(op: tf.Operation) -> list[tf.Operation]:
    """The ops that give this one its input entry by entry, and the first others behind those."""
    found, pending = {}, [op.inputs[0].op]
    while pending:
        if (each := pending.pop()).name not in found:
            found[each.name] = each
            if each.type in _MOVES | _ARITHMETIC | _LOGIC:
                pending += [tensor.op for tensor in each.inputs]
    return list(found.values())


def _hides_entries(op: tf.Operation) -> bool:
    nearby = _nearby(op)
    # Attention with a mask for its queries alone hides no key.
    masks = [e.outputs[0] for e in nearby if e.type == "ExpandDims" and e.outputs[0].dtype.is_bool]
    if masks and len(op.inputs[0].shape) == 4 and all(each.shape[-1] == 1 for each in masks):
        return False
    return any(each.type == "Log" or _is_huge(each) for each in nearby)


def _is_huge(op: tf.Operation) -> bool:
    if op.type != "Const" or not op.outputs[0].dtype.is_floating:
        return False
    return bool((np.abs(np.float64(tf.get_static_value(op.outputs[0]))) >= _HUGE).any())


def _dilutes_a_mask(op: tf.Operation) -> bool:
    """`Concatenate` shows a node if any input does, and an input without a mask shows them all."""
    if op.type != "ConcatV2" or not op.outputs[0].dtype.is_bool:
        return False
    *masks, axis = op.inputs
    joins_features = masks[0].shape[tf.get_static_value(axis)] is not None
    filled = [each for each in masks if each.op.type in ("Fill", "OnesLike")]
    return joins_features and any(map(_unknown_axes, filled))


def _is_relu(op: tf.Operation) -> bool:
    is_fused = op.type in ("GraftTreeConv", "GraftTreeNormalize")
    return bool(op.get_attr("activation") == b"relu" if is_fused else op.type == "Relu")


def _zero_padded(tensor: tf.Tensor) -> bool:
    """Whether the padding is known to hold zeros, as after a tree op or a product with a mask."""
    op = tensor.op
    if tensor.dtype.is_bool or op.type.startswith(("GraftTree", "GraftUnpack")):
        return True
    if op.type in _MOVES or op.type in ("Relu", "RealDiv", "StridedSlice"):
        return _zero_padded(op.inputs[0])
    if op.type == "SelectV2":  # Dropout.
        return _zero_padded(op.inputs[1])
    combine = {"Mul": any, "AddV2": all}.get(op.type)
    return bool(combine and combine(map(_zero_padded, op.inputs)))
