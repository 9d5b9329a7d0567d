"""A model, traced once for all examples of one layout."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from graft_trees.layout import InputLayout
from graft_trees.serving.signature import Signature
from tf_graft.predictor.inputs import arranged, specs_of
from tf_graft.predictor.output_axes import output_axes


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
        function = tf.function(lambda *tensors: self._dense_outputs(tensors), autograph=False)
        self._function = function.get_concrete_function(*specs_of(layout))
        self.structure = self._function.structured_outputs
        if stored and stored.suits(layout):
            axes = stored.outputs
        else:
            axes = output_axes(self._dense_outputs, layout, bool(getattr(model, "inputs", None)))
        self.signature = Signature(layout, axes)

    def call_model(self, tensors: Sequence[tf.Tensor]) -> Any:
        return self.model(arranged(self.layout, tensors), training=False)

    def outputs(self, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        outputs = self._function(*map(tf.constant, arrays))
        return [each.numpy() for each in tf.nest.flatten(outputs)]

    def _dense_outputs(self, tensors: Sequence[tf.Tensor]) -> Any:
        return tf.nest.map_structure(_dense, self.call_model(tensors))


def _dense(output: Any) -> tf.Tensor:
    return output.to_tensor() if isinstance(output, tf.RaggedTensor) else output
