"""A model, traced once for all examples of one layout."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from graft_trees.layout import InputLayout, InputTables
from graft_trees.serving.signature import Signature
from tf_graft.predictor.inputs import arranged, specs_of
from tf_graft.predictor.output_axes import output_axes
from tf_graft.predictor.table_sizes import table_sizes


class Runner:
    """Runs the model on flat inputs.

    Args:
        model: A Keras model.
        layout: Its inputs.
        stored: A signature that was worked out earlier, which is used if it suits the layout.

    Attributes:
        structure: That of the model's outputs.
    """

    def __init__(self, model: Any, layout: InputLayout, stored: Signature | None) -> None:
        self.model, self.layout = model, layout
        function = tf.function(lambda *tensors: self.dense_outputs(tensors), autograph=False)
        self._function = function.get_concrete_function(*specs_of(layout))
        self.structure = self._function.structured_outputs
        if stored and stored.suits(layout):
            axes = stored.outputs
        else:
            axes = output_axes(self.dense_outputs, layout, bool(getattr(model, "inputs", None)))
        self.signature = Signature(layout, axes)

    def check_vocabularies(self, tables: InputTables) -> None:
        graph = self._function.graph
        for index, ids in tables.items():
            for rows, name in table_sizes(graph, graph.inputs[index]):
                if ids.size > rows:
                    raise ValueError(
                        f"The vocabulary of {self.layout.inputs[index].field.name!r} has "
                        f"{ids.size} entries, but the model's table at {name} has only {rows} "
                        "rows. Pass the vocabulary that the model was trained with."
                    )

    def call_model(self, tensors: Sequence[tf.Tensor]) -> Any:
        return self.model(arranged(self.layout, tensors), training=False)

    def outputs(self, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        outputs = self._function(*map(tf.constant, arrays))
        return [each.numpy() for each in tf.nest.flatten(outputs)]

    def dense_outputs(self, tensors: Sequence[tf.Tensor]) -> Any:
        return tf.nest.map_structure(_dense, self.call_model(tensors))


def _dense(output: Any) -> tf.Tensor:
    return output.to_tensor() if isinstance(output, tf.RaggedTensor) else output
