"""Turns a traced function into ONNX, by way of tf2onnx."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import onnx
import tensorflow as tf
from tf2onnx import tf_loader, tfonnx

from tf_graft.exporting.onnx.assertions import keep_assertions
from tf_graft.exporting.onnx.tidy import graphs, tidy
from tf_graft.exporting.onnx.translations import TRANSLATIONS, mark_gathers_of_vectors
from tf_graft.exporting.portable import refuse_native_ops
from tf_graft.private_api import frozen

OPSET = 18  # The first in which scattering can take a maximum.
_MAX_BYTES = 2**31 - 1  # Of any protocol buffer.


def convert(function: Any, input_names: list[str], metadata: dict[str, str]) -> bytes:
    """`function` takes plain tensors, and gives a dict of them."""
    refuse_native_ops(function.graph.as_graph_def())
    if any(x.dtype == tf.bfloat16 for op in function.graph.get_operations() for x in op.outputs):
        # tf2onnx would quietly use float16, which overflows sooner.
        raise ValueError(
            "ONNX Runtime lacks most bfloat16 ops, so export in float32: build the model again "
            'under the "float32" policy, and call set_weights(trained.get_weights()).'
        )
    weights = sum(x.shape.num_elements() * x.dtype.size for x in function.variables)
    if weights > _MAX_BYTES:
        raise ValueError(f"An ONNX file holds 2 GiB, but the weights take {weights:,} bytes")
    output_names = list(function.structured_outputs)
    names = input_names + output_names
    if len(set(names)) < len(names):
        raise ValueError(f"In ONNX each input and output needs a name of its own, got {names}")

    with _quiet():
        constant = frozen(function)
    if len(constant.inputs) > len(input_names):
        raise ValueError(
            "An ONNX file cannot hold the model's lookup tables, such as StringLookup's. "
            "Export the part of the model that takes ids."
        )
    inputs = [each.name for each in constant.inputs]
    # A traced function gives a dict's values in the order of their keys.
    by_name = dict(zip(sorted(output_names), constant.outputs, strict=True))
    outputs = [by_name[name].name for name in output_names]
    graph_def = constant.graph.as_graph_def(add_shapes=True)
    messages = keep_assertions(graph_def, outputs)
    model = _translate(graph_def, inputs, outputs)
    tidy(model.graph, dict(zip(inputs + outputs, names, strict=True)), messages)
    unknown = sorted(set(_unknown_ops(model.graph)))
    if unknown:
        raise ValueError(f"ONNX has no form of these ops of the model: {', '.join(unknown)}")
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Hides tf2onnx's log, whose errors are raised here, and a warning about unrelated tables."""

    def is_relevant(record: logging.LogRecord) -> bool:
        return "serializing table_initializer" not in record.getMessage()

    logger = logging.getLogger("tf2onnx")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    tf.get_logger().addFilter(is_relevant)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(is_relevant)
        logger.setLevel(level)


def _translate(graph_def: Any, inputs: list[str], outputs: list[str]) -> onnx.ModelProto:
    def spare_copies(graph: Any, ops: Any) -> Any:
        """tf2onnx copies each loop's condition, and by accident the whole graph around it."""
        if graph.outputs == outputs:
            graph.__deepcopy__ = lambda memo: graph
        return ops

    with _quiet(), tf.device("/cpu:0"), tf.Graph().as_default() as graph:
        tf.import_graph_def(tf_loader.tf_optimize(inputs, outputs, graph_def), name="")
        try:
            converted = tfonnx.process_tf_graph(
                graph,
                opset=OPSET,
                input_names=inputs,
                output_names=outputs,
                custom_rewriter=[mark_gathers_of_vectors, spare_copies],
                custom_op_handlers={op: (each, []) for op, each in TRANSLATIONS.items()},
            )
            # tf2onnx's own optimisers are slow, and runtimes do that work when they load a file.
            return converted.make_model("Exported by tf-graft")
        except Exception as error:
            raise ValueError(f"tf2onnx cannot convert the model: {error}") from error


def _unknown_ops(graph: onnx.GraphProto) -> Iterator[str]:
    """tf2onnx only logs the ops that it does not know, and leaves them in."""
    for each in graphs(graph):
        for node in each.node:
            if not onnx.defs.has(node.op_type, OPSET, node.domain):
                yield node.op_type
