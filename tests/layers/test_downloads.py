"""What a GPU would have to download in a loop, going by where its kernels keep their arguments."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels
from tensorflow.python.ops import while_v2

from tf_graft import layers


def gpu_kernels(op_type):
    known = kernels.get_registered_kernels_for_op(op_type).kernel
    return [each for each in known if each.device_type in ("GPU", "DEFAULT")]


def is_on_host(op, arguments, index):
    def allows(constraint):
        given = {each.as_datatype_enum for each in tf.nest.flatten(op.get_attr(constraint.name))}
        return given <= set(constraint.allowed_values.list.type)

    fitting = [each for each in gpu_kernels(op.type) if all(map(allows, each.constraint))]
    if not fitting:
        return True
    counts = [op.get_attr(each.number_attr) if each.number_attr else 1 for each in arguments]
    name = np.repeat([each.name for each in arguments], counts)[index]
    return name in max(fitting, key=lambda each: each.device_type == "GPU").host_memory_arg


def downloads(body):
    def lies_on_host(tensor):
        if tensor.op.type == "Placeholder":
            return tensor.dtype in (tf.int32, tf.resource)
        outputs = tensor.op.op_def.output_arg
        return tensor.op.type == "Const" or is_on_host(tensor.op, outputs, tensor.value_index)

    return [
        tensor.name
        for op in body.get_operations()
        for index, tensor in enumerate(op.inputs)
        if is_on_host(op, op.op_def.input_arg, index) and not lies_on_host(tensor)
    ]


@pytest.mark.skipif(not gpu_kernels("MatMul"), reason="This TensorFlow has no GPU kernels")
@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_level_of_tree_rnn_downloads_nothing(direction):
    layer = layers.TreeRNN(keras.layers.GRUCell(3), direction, padded=True)
    specs = [tf.TensorSpec([None, None, 4]), tf.TensorSpec([None, None], tf.int32)]
    graph = tf.function(layer).get_concrete_function(specs).graph
    (loop,) = (op for op in graph.get_operations() if "While" in op.type)
    assert downloads(while_v2._get_graph(loop, "body", "_body_graph")) == []
