"""Finishes a converted graph: names its ends and checks, and spares its loops needless copies."""

from collections.abc import Iterator

import numpy as np
import onnx

from tf_graft.exporting.onnx.assertions import strict_lookup


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph and all that are nested in it, the innermost first."""
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)
    yield graph


def tidy(graph: onnx.GraphProto, names: dict[str, str], messages: dict[str, str]) -> None:
    """`names` are for the inputs and outputs, and `messages` for the nodes that check."""
    for each in graphs(graph):
        _separate_names(each, each is graph)
    for each in graphs(graph):
        for node in list(each.node):
            if node.op_type == "Loop":
                _hoist_invariants(each, node)
        for index in reversed(range(len(each.node))):
            node = each.node[index]
            if node.op_type == "Identity":
                del node.input[1:]  # tf2onnx leaves those of the op that it replaced.
            if node.name in messages:
                check = each.node.pop(index)
                for step in reversed(
                    strict_lookup(check, f"{messages[check.name]} (check {index})")
                ):
                    each.node.insert(index, step)
    _rename(graph, names)
    for end in *graph.input, *graph.output:
        for axis, size in enumerate(end.type.tensor_type.shape.dim):
            if not size.HasField("dim_value"):
                size.dim_param = f"{end.name}_{axis}"
    for each in graphs(graph):
        _drop_unused(each)
        _compute_empty_constants(each)


def _separate_names(graph: onnx.GraphProto, is_main: bool) -> None:
    """A loop's body may use names that the graph around it has too, which ONNX forbids."""
    if not is_main:
        own = [each.name for each in (*graph.input, *graph.initializer)]
        own += [name for node in graph.node for name in node.output if name]
        _rename(graph, {name: f"{graph.name}/{name}" for name in own})


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    for each in graphs(graph):
        for value in *each.input, *each.output, *each.initializer, *each.value_info:
            value.name = names.get(value.name, value.name)
        for node in each.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]


def _hoist_invariants(graph: onnx.GraphProto, loop: onnx.NodeProto) -> None:
    """TensorFlow passes all that a body reads from round to round, and a runtime would copy it."""
    (body,) = (each.g for each in loop.attribute if each.name == "body")
    sources = {node.output[0]: node.input[0] for node in body.node if node.op_type == "Identity"}
    # The inputs start with a count and a condition, and the body's outputs with a condition.
    for index in reversed(range(len(loop.input) - 2)):
        inner, outer = body.input[index + 2].name, loop.input[index + 2]
        source = body.output[index + 1].name
        while source in sources:
            source = sources[source]
        if source != inner or len(loop.output) == 1:
            continue
        alias = onnx.helper.make_node("Identity", [outer], [loop.output[index]])
        del loop.input[index + 2], loop.output[index], body.input[index + 2], body.output[index + 1]
        _rename(body, {inner: outer})
        graph.node.insert([*graph.node].index(loop), alias)


def _compute_empty_constants(graph: onnx.GraphProto) -> None:
    """OpenVINO reads a stored tensor that has no elements as a scalar."""
    for tensor in graph.initializer:
        if 0 in tensor.dims:
            name, shape = tensor.name, np.array(tensor.dims, np.int64)
            zero = onnx.helper.make_tensor("zero", tensor.data_type, [1], [0])
            tensor.CopyFrom(onnx.numpy_helper.from_array(shape, f"{name}/shape"))
            node = onnx.helper.make_node("ConstantOfShape", [tensor.name], [name], value=zero)
            graph.node.insert(0, node)


def _drop_unused(graph: onnx.GraphProto) -> None:
    needed = {each.name for each in graph.output}
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if needed.isdisjoint(node.output):
            del graph.node[index]
            continue
        needed.update(node.input)
        for attribute in node.attribute:
            for inner in graphs(attribute.g):
                needed.update(name for each in inner.node for name in each.input)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in needed:
            del graph.initializer[index]
