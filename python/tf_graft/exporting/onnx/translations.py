"""ONNX forms of the ops that tf2onnx translates wrongly, wastefully or not at all."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from tf2onnx import utils

TRANSLATIONS: dict[str, Callable[..., None]] = {}


class _Site:
    """A TensorFlow op in tf2onnx's graph, and the means to write ONNX ops in its place."""

    def __init__(self, graph: Any, node: Any) -> None:
        self._graph, self.node, self.type = graph, node, node.type
        self.inputs = list(node.input)
        self.onnx_dtype = graph.get_dtype(node.output[0])
        self.dtype = helper.tensor_dtype_to_np_dtype(self.onnx_dtype)

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(op, *inputs, outputs=1, **attributes)[0]

    def several(self, op: str, *inputs: Any, outputs: int, **attributes: Any) -> list[str]:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        return self._graph.make_node(op, names, attributes, outputs, infer_shape_dtype=False).output

    def rank(self, tensor: str) -> int:
        rank = self._graph.get_rank(tensor)
        if rank is None:
            raise ValueError(f"the rank of {tensor} is unknown")
        return rank

    def shape(self, tensor: str) -> list[int]:
        return list(self._graph.get_shape(tensor) or ())

    def as_int64(self, tensor: str) -> str:
        if self._graph.get_dtype(tensor) == TensorProto.INT64:
            return tensor
        return self("Cast", tensor, to=TensorProto.INT64)

    def comparable(self, tensor: str) -> str:
        """Older releases of ONNX Runtime compare no integers but int32 and int64."""
        dtype = helper.tensor_dtype_to_np_dtype(self._graph.get_dtype(tensor))
        return self.as_int64(tensor) if dtype != "int32" and np.can_cast(dtype, "int64") else tensor

    def replace(self, results: str | list[str]) -> None:
        node, graph = self.node, self._graph
        ends = list(zip(node.output, node.output_shapes, node.output_dtypes, strict=True))
        graph.remove_node(node.name)
        results = [results] if isinstance(results, str) else results
        for index, (result, (output, shape, dtype)) in enumerate(zip(results, ends, strict=True)):
            name = f"{node.name}/{index}" if index else node.name
            graph.make_node(
                "Identity", [result], name=name, outputs=[output], shapes=[shape], dtypes=[dtype]
            )

    def _constant(self, value: Any) -> str:
        return self._graph.make_const(utils.make_name("constant"), np.asarray(value)).output[0]


_Form = Callable[[_Site], str | list[str]]


def _translates(*ops: str) -> Callable[[_Form], None]:
    def register(form: _Form) -> None:
        def handler(graph: Any, node: Any, *_: Any) -> None:
            site = _Site(graph, node)
            site.replace(form(site))

        TRANSLATIONS.update(dict.fromkeys(ops, handler))

    return register


@_translates("Select", "SelectV2")
def _select(op: _Site) -> str:
    """tf2onnx multiplies by the condition, which lets the NaN of padding through."""
    condition, x, y = op.inputs
    if op.type == "Select" and op.rank(condition) == 1 and op.rank(x) > 1:
        condition = op("Unsqueeze", condition, list(range(1, op.rank(x))))
    if op.dtype == bool:
        return op("Or", op("And", condition, x), op("And", op("Not", condition), y))
    return op("Where", condition, x, y)


@_translates("FloorMod", "FloorDiv")
def _floored(op: _Site) -> str:
    """tf2onnx rounds integer quotients towards zero."""
    x, y = op.inputs
    if op.dtype.kind in "iu":
        rest = op("Mod", x, y)
        return rest if op.type == "FloorMod" else op("Div", op("Sub", x, rest), y)
    quotient = op("Floor", op("Div", x, y))
    return op("Sub", x, op("Mul", quotient, y)) if op.type == "FloorMod" else quotient


@_translates("Less", "Greater")
def _compare(op: _Site) -> str:
    """tf2onnx compares integers as float32, in which those above 2**24 can be equal."""
    return op(op.type, *map(op.comparable, op.inputs))


@_translates("Reshape")
def _reshape(op: _Site) -> str:
    """By default, a size of 0 would mean "as in the input"."""
    return op("Reshape", op.inputs[0], op.as_int64(op.inputs[1]), allowzero=1)


@_translates("TopKV2")
def _top(op: _Site) -> list[str]:
    """ONNX forbids k = 0, so this asks for one more, and has a spare element to give."""
    values, count = op.inputs[0], op("Reshape", op.as_int64(op.inputs[1]), [1])
    lowest = np.array(np.iinfo(op.dtype).min if op.dtype.kind in "iu" else -np.inf, op.dtype)
    padded = op("Pad", values, [0] * (2 * op.rank(values) - 1) + [1], lowest)
    found = op.several("TopK", padded, op("Add", count, 1), outputs=2)
    values, indices = (op("Slice", each, [0], count, [-1]) for each in found)
    return [values, op("Cast", indices, to=op.node.output_dtypes[1])]


@_translates("AddN")
def _sum(op: _Site) -> str:
    """A last term that is a product accumulates onto the other, which spares a pass."""
    *terms, last = op.inputs
    product = op.node.inputs[-1]
    if len(terms) == 1 and product.type == "MatMul" and op.rank(last) == 2 and op.dtype.kind == "f":
        return op("Gemm", *product.input, *terms)
    return functools.reduce(functools.partial(op, "Add"), terms, last)


def mark_gathers_of_vectors(graph: Any, nodes: list[Any]) -> list[Any]:
    """tf2onnx calls this before it translates anything."""
    for node in nodes:
        if node.type == "GatherV2" and all(graph.get_rank(each) == 1 for each in node.input[:2]):
            node.type = "GatherOfVectors"
    return nodes


@_translates("GatherOfVectors")
def _gather_of_vectors(op: _Site) -> str:
    """For single elements this is several times as fast as Gather."""
    return op("GatherElements", *op.inputs[:2])


@_translates("Roll")
def _roll(op: _Site) -> str:
    """tf2onnx's form fails on a scalar shift, and on one that exceeds the axis."""
    rolled, shifts = op.inputs[0], op("Reshape", op.as_int64(op.inputs[1]), [-1])
    for place, axis in enumerate(np.ravel(op.node.inputs[2].get_tensor_value()).tolist()):
        size = op("Gather", op("Shape", rolled), axis)
        sources = op("Sub", op("Range", 0, size, 1), op("Gather", shifts, place))
        rolled = op("Gather", rolled, op("Mod", sources, op("Max", size, 1)), axis=axis)
    return rolled


@_translates("Erfc")
def _erfc(op: _Site) -> str:
    return op("Sub", np.ones((), op.dtype), op("Erf", *op.inputs))


@_translates("Expm1")
def _expm1(op: _Site) -> str:
    """tanh(x / 2) (exp(x) + 1), which does not cancel near 0."""
    (x,), one = op.inputs, np.ones((), op.dtype)
    return op("Mul", op("Tanh", op("Div", x, one + one)), op("Add", op("Exp", x), one))


@_translates("Log1p")
def _log1p(op: _Site) -> str:
    """Corrects log(1 + x) for what rounding the sum has lost."""
    (x,), one = op.inputs, np.ones((), op.dtype)
    total = op("Add", x, one)
    kept, plain = op("Sub", total, one), op("Log", total)
    corrected = op("Add", plain, op("Div", op("Sub", x, kept), total))
    return op("Where", op("Equal", kept, x), plain, corrected)


@_translates("BroadcastArgs")
def _broadcast_shape(op: _Site) -> str:
    x, y = op.inputs
    one, rank = np.ones((), op.dtype), op("Max", op("Shape", x), op("Shape", y))
    x, y = (
        op("Pad", each, op("Concat", op("Sub", rank, op("Shape", each)), [0], axis=0), one)
        for each in (x, y)
    )
    return op("Where", op("Equal", x, one), y, x)


@_translates("UnsortedSegmentSum", "UnsortedSegmentMax")
def _segments(op: _Site) -> str:
    """tf2onnx pads every segment to the longest, and does not drop negative ids."""
    data, ids, count = op.inputs
    rank, id_rank = op.rank(data), op.rank(ids)
    ids, count = op.as_int64(ids), op("Reshape", op.as_int64(count), [1])
    row = op("Shape", data, start=id_rank)
    if id_rank != 1:
        ids = op("Reshape", ids, [-1])
        data = op("Reshape", data, op("Concat", op("Shape", ids), row, axis=0), allowzero=1)
    # The id -1 means a spare last row.
    ids = op("Max", ids, -1)
    if rank > id_rank:
        ids = op("Unsqueeze", ids, list(range(1, rank - id_rank + 1)))
        ids = op("Expand", ids, op("Shape", data))
    is_sum = op.type == "UnsortedSegmentSum"
    # ONNX Runtime reduces no float16.
    dtype = np.dtype("float32") if op.dtype == np.float16 else op.dtype
    if dtype != op.dtype:
        data = op("Cast", data, to=TensorProto.FLOAT)
    start = 0 if is_sum else (np.iinfo if dtype.kind in "iu" else np.finfo)(op.dtype).min
    empty = op("Expand", np.array(start, dtype), op("Concat", op("Add", count, 1), row, axis=0))
    # ScatterND would be shorter, but ONNX Runtime's threads race where its indices repeat.
    full = op("ScatterElements", empty, ids, data, reduction="add" if is_sum else "max")
    kept = op("Slice", full, [0], count)
    return kept if dtype == op.dtype else op("Cast", kept, to=op.onnx_dtype)


@_translates("TensorScatterAdd", "TensorScatterMax")
def _scatter(op: _Site) -> str:
    """Scatters rows by their elements, since ScatterND's threads race where indices repeat."""
    base, indices, updates = op.inputs
    indices, reduction = op.as_int64(indices), "add" if op.type == "TensorScatterAdd" else "max"
    if op.shape(op.inputs[1])[1:] != [1]:
        return op("ScatterND", base, indices, updates, reduction=reduction)
    if (rank := op.rank(updates)) != 2:
        indices = op("Reshape", indices, [-1] + [1] * (rank - 1))
    if rank > 1 and op.shape(updates)[1:] != [1]:
        indices = op("Expand", indices, op("Shape", updates))
    return op("ScatterElements", base, indices, updates, reduction=reduction)
