"""Turns TensorFlow's assertions, which converters drop, into ops that fail in any runtime.

ONNX has neither assertions nor an order of execution apart from the flow of data. So each check
becomes a lookup that is out of range if the check fails, and the checked value waits for its
result. Once the graph is in ONNX, `strict_lookup` makes sure that no runtime lets the lookup pass.
"""

from typing import Any

import tensorflow as tf
from onnx import NodeProto, helper

_BOOL, _INT32, _INT64 = (each.as_datatype_enum for each in (tf.bool, tf.int32, tf.int64))


def keep_assertions(graph_def: Any, outputs: list[str]) -> dict[str, str]:
    """Rewrites the graph, and returns the message for each lookup's name."""
    messages: dict[str, str] = {}
    functions = {each.signature.name: each.node_def for each in graph_def.library.function}
    main = _Scope(graph_def.node, functions, messages, in_function=False)
    # A check that guards no `tf.identity` holds up an output instead.
    main.guard(main.nodes[outputs[0].partition(":")[0]], main.rewrite())
    for name, nodes in functions.items():
        if "AssertGuard" not in name:
            _Scope(nodes, functions, messages, in_function=True).rewrite()
    return messages


def strict_lookup(lookup: NodeProto, name: str) -> list[NodeProto]:
    """Returns what replaces a check's Gather, which only ONNX Runtime's CPU provider refuses.

    OpenVINO refuses the index in GatherElements. It would drop the reshape of one element into
    more, which stops the runtimes that let any index pass. All have `name`, which runtimes report.
    """
    (table, failures), (verdict,) = lookup.input, lookup.output
    zero, one, index, first, second, length, kept = (f"{verdict}/{step}" for step in range(7))
    return [
        helper.make_node("Constant", [], [zero], value_ints=[0]),
        helper.make_node("Constant", [], [one], value_ints=[1]),
        helper.make_node("Unsqueeze", [failures, zero], [index]),
        helper.make_node("Gather", [table, index], [first], name),
        helper.make_node("GatherElements", [first, index], [second], f"{name} 2"),
        helper.make_node("Add", [index, one], [length]),
        helper.make_node("Reshape", [second, length], [kept], f"{name} 3"),
        # ONNX Runtime would merge a Squeeze with the reshape.
        helper.make_node("Gather", [kept, failures], [verdict]),
    ]


class _Scope:
    """The nodes of the graph, or of one of its functions."""

    def __init__(
        self, node_list: Any, functions: dict[str, Any], messages: dict[str, str], in_function: bool
    ) -> None:
        self._functions = functions
        self._list, self._messages, self._in_function = node_list, messages, in_function
        self.nodes = {node.name: node for node in node_list}

    def rewrite(self) -> list[str]:
        """Returns the checks that nothing waits for yet."""
        lookups = {}
        for node in list(self.nodes.values()):
            # tf.Assert may hide the op in a conditional, which it follows with an Identity.
            is_guard = node.op in ("If", "StatelessIf") and "AssertGuard" in node.name
            if node.op == "Assert" or is_guard:
                handle = f"{node.name}/Identity" if is_guard else node.name
                lookups[f"^{handle}"] = self._lookup(node)
                for name in {node.name, handle} & self.nodes.keys():
                    self.nodes[name].CopyFrom(type(node)(name=name, op="NoOp"))
        unused = dict(lookups)
        for node in list(self.nodes.values()):
            checks = [each for each in node.input if each in lookups]
            for each in checks:
                node.input.remove(each)
            if node.op == "Identity":
                self.guard(node, [lookups[each] for each in checks])
                for each in checks:
                    unused.pop(each, None)
        return list(unused.values())

    def guard(self, identity: Any, lookups: list[str]) -> None:
        for lookup in lookups:
            value, dtype = identity.input[0], identity.attr["T"].type
            identity.input[0] = self._add("SelectV2", "output", [lookup, value, value], T=dtype)

    def _lookup(self, assertion: Any) -> str:
        # Counting the entries that fail takes fewer ops than a runtime needs for `All`.
        every = self.nodes.get(assertion.input[0].partition(":")[0])
        condition, *axes = every.input[:2] if every and every.op == "All" else assertion.input[:1]
        failed = self._add("LogicalNot", "y", [condition])
        index = self._add("Cast", "y", [failed], SrcT=_BOOL, DstT=_INT64)
        if axes:
            index = self._add("Sum", "output", [index, *axes], T=_INT64, Tidx=_INT32)
        inputs = [self._constant([True]), index, self._constant(0)]
        lookup = self._add(
            "GatherV2", "output", inputs, Tparams=_BOOL, Tindices=_INT64, Taxis=_INT32
        )
        nodes, name = self.nodes, assertion.name
        if assertion.op != "Assert":
            nodes = {x.name: x for x in self._functions[assertion.attr["else_branch"].func.name]}
            assertion = next(node for node in nodes.values() if node.op == "Assert")
        data = (each.partition(":")[0] for each in assertion.input[1:] if each[0] != "^")
        words = [_text(nodes.get(each)) for each in data]
        message = " ".join(each or "..." for each in words) if any(words) else name
        self._messages[lookup.partition(":")[0]] = message
        return lookup

    def _constant(self, value: Any) -> str:
        tensor = tf.make_tensor_proto(value)
        name = self._add("Const", "output", [], dtype=tensor.dtype)
        self._list[-1].attr["value"].tensor.CopyFrom(tensor)
        return name

    def _add(self, op: str, output: str, inputs: list[str], **types: int) -> str:
        name = f"check/{len(self._messages)}/{op}_{len(self._list)}"
        node = self._list.add(name=name, op=op, input=inputs)
        for key, dtype in types.items():
            node.attr[key].type = dtype
        return f"{name}:{output}:0" if self._in_function else name


def _text(node: Any) -> str:
    """Values that are known only at run time cannot be part of a name."""
    if node is None or node.op != "Const":
        return ""
    return b" ".join(node.attr["value"].tensor.string_val).decode(errors="replace")
