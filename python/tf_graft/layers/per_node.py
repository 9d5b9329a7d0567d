"""Lets any Keras layer stand between the tree layers of a `Sequential`."""

from typing import Any

import keras

from tf_graft.layers.base import GraftLayer, serializable
from tf_graft.layers.inner_layers import deserialize_inner, serialize_inner
from tf_graft.layers.masks import mask_pair, same_spec


@serializable
class PerNode(GraftLayer):
    """Applies a layer to the first of `[nodes, tree]`, and passes the second on.

    Args:
        layer: Any Keras layer of one input. It gets the nodes' mask. With `trainable=False` here,
            it is frozen too.
        dtype: The dtype policy of both layers. By default that of the inner one.

    Call arguments:
        inputs: `[nodes, tree]`: whatever `layer` takes, and a forest or parents.
        training: Goes to `layer`.

    Returns:
        `[layer(nodes), tree]`.

    Raises:
        TypeError: If `layer` is no Keras layer.
        ValueError: If the input is not a list of two.

    Example:

    >>> layers = tf_graft.layers
    >>> model = keras.Sequential([
    ...     layers.Pack(),
    ...     layers.PerNode(keras.layers.Embedding(10, 4)),
    ...     layers.TreeConv(8, return_tree=True),
    ...     layers.TreePool(),
    ... ])
    >>> model([tf.constant([[3, 1, 4]]), tf.constant([[tf_graft.ROOT, 0, 0]])]).shape
    TensorShape([1, 8])
    """

    def __init__(self, layer: keras.Layer, dtype: Any = None, **kwargs: Any) -> None:
        if not isinstance(layer, keras.Layer):
            raise TypeError(
                f"layer must be a Keras layer, got {layer!r}. Wrap a function in "
                "keras.layers.Lambda."
            )
        super().__init__(dtype=_unquantized(layer) if dtype is None else dtype, **kwargs)
        if self.dtype_policy.name != _unquantized(layer):
            layer.dtype_policy = self.dtype_policy
        self.layer = layer
        if not self.trainable:
            layer.trainable = False
        # Casting is up to the inner layer.
        self.autocast = False

    def build(self, input_shape: Any) -> None:
        # The inner layer builds itself at its first call, which also tells it the dtype.
        self._pair(input_shape, "[nodes, tree]")

    def call(self, inputs: Any, training: bool | None = None) -> list[Any]:
        nodes, tree = self._pair(inputs, "[nodes, tree]")
        return [self.layer(nodes, training=training), tree]

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        # A real output has its mask from the inner layer already.
        if not (keras.backend.is_keras_tensor(inputs[0]) and self.layer.supports_masking):
            return None
        return [self.layer.compute_mask(inputs[0], mask_pair(previous_mask)[0]), None]

    def compute_output_shape(self, input_shape: Any) -> list[Any]:
        nodes, tree = self._pair(input_shape, "[nodes, tree]")
        return [self.layer.compute_output_shape(nodes), tree]

    def compute_output_spec(self, inputs: Any, training: bool | None = None) -> list[Any]:
        nodes, tree = self._pair(inputs, "[nodes, tree]")
        return keras.tree.map_structure(same_spec, [self.layer(same_spec(nodes)), tree])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "layer": serialize_inner(self.layer)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return super().from_config(config | {"layer": deserialize_inner(config["layer"])})


def _unquantized(layer: keras.Layer) -> str:
    """The name of a layer's policy without its quantization: `int8_from_float32` is `float32`."""
    return layer.dtype_policy.name.rpartition("_from_")[2]
