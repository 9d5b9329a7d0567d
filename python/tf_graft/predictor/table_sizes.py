"""Finds the tables that a traced model indexes with its ids as they came."""

from collections.abc import Iterator

import tensorflow as tf

# These give the values of their first input, in another order or shape.
_MOVES = {"Identity", "Cast", "Reshape", "Squeeze", "ExpandDims", "EnsureShape", "StridedSlice"}
_MOVES |= {"GatherV2", "GraftPack", "GraftUnpack", "GraftUnshare"}
# Which input holds the ids. The table is the first.
_LOOKUPS = {"GatherV2": 1, "ResourceGather": 1, "GraftTreeEncode": 2, "GraftTreeEncodeWithSlots": 2}


def table_sizes(graph: tf.Graph, ids: tf.Tensor) -> Iterator[tuple[int, str]]:
    """Yields each table's rows and its op's name. Ids that are hashed first reach no table."""
    same = {ids.name}
    shapes = {id(each.handle): each.shape for each in graph.variables}
    captured = {inner.name: shapes.get(id(outer)) for outer, inner in graph.captures}
    for op in graph.get_operations():
        carried = [each.name in same for each in op.inputs]
        if not any(carried):
            continue
        # Keras's Embedding adds the table's size to negative ids, and so passes the others on.
        is_wrap = op.type == "SelectV2" and carried[2] and op.inputs[0].op.type == "Less"
        if is_wrap or (op.type in _MOVES and carried[0]) or op.type == "ConcatV2":
            same.add(op.outputs[0].name)
        elif op.type == "OneHot" and (depth := tf.get_static_value(op.inputs[1])) is not None:
            yield int(depth), op.name
        elif op.type in _LOOKUPS and carried[_LOOKUPS[op.type]]:
            shape = captured.get(op.inputs[0].name) or op.inputs[0].shape
            by_row = op.type != "GatherV2" or tf.get_static_value(op.inputs[2]) == 0
            if by_row and shape.rank and shape[0] is not None:
                yield shape[0], op.name
