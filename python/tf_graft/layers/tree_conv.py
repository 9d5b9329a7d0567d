"""The tree convolution layer."""

from typing import Any

import tensorflow as tf

from graft_trees.checks import check_integer
from tf_graft.layers.base import Shape, serializable
from tf_graft.layers.filter_layer import FilterLayer
from tf_graft.layers.node_layer import NodeLayer
from tf_graft.ops.tree_conv import tree_conv


@serializable
class TreeConv(FilterLayer, NodeLayer):
    """Tree convolution: `activation(tree_conv(nodes, tree, kernel) + bias)`.

    On padded input the padding gives zeros, also after the bias and the activation, and the output
    carries a mask of the real nodes. Keras loses such masks easily, so prefer `Pack`.

    Args:
        units: The size U of each node's output, or O if `num_filters` is set.
        max_depth: How many levels a window spans, from 1 to 1024.
        num_filters: Paddle's K. If set, each node's output is `[units, num_filters]`.
        activation: Any Keras activation. `"relu"`, `"leaky_relu"` and `"tanh"` take no extra pass.
        use_bias: Whether to add a bias: `[U]` or `[O, K]`.
        weighting: `"paddle"` or `"tbcnn"`.
        tree_format: `"parents"` or `"edges"`. A forest needs neither.
        kernel_initializer: Called on the shape `[3 * F, U]`, whose fans are the true ones.
            The other initializer, the regularizers and the constraints are as in `Dense`.
        return_tree: Whether to give `[output, tree]`, for the next layer of a `Sequential`.

    Call arguments:
        inputs: `[nodes, tree]`, as in `tf_graft.tree_conv`. `tree` is a forest, or holds integers.
        mask: Nodes that it hides are padding, whatever `tree` holds there. With a forest it
            must hide none.

    Example:

    >>> padded = [keras.Input((None, 16)), keras.Input((None,), dtype="int32")]
    >>> nodes, forest = tf_graft.layers.Pack()(padded)
    >>> conv = tf_graft.layers.TreeConv(32, activation="relu")
    >>> conv([nodes, forest]).shape
    (None, 32)
    >>> conv(padded).shape
    (None, None, 32)

    References:
        Mou et al. (2016), Convolutional Neural Networks over Tree Structures for Programming
        Language Processing.
    """

    def __init__(
        self,
        units: int,
        max_depth: int = 2,
        num_filters: int | None = None,
        activation: Any = None,
        use_bias: bool = True,
        weighting: str = "paddle",
        tree_format: str = "parents",
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        return_tree: bool = False,
        **kwargs: Any,
    ) -> None:
        weights = {
            "kernel": (kernel_initializer, kernel_regularizer, kernel_constraint),
            "bias": (bias_initializer, bias_regularizer, bias_constraint),
        }
        super().__init__(
            units,
            max_depth,
            use_bias,
            weighting,
            activation=activation,
            weight_options=weights,
            tree_format=tree_format,
            return_tree=return_tree,
            **kwargs,
        )
        self.num_filters = num_filters
        self._units_shape: tuple[int, ...] = (self.units,)
        if num_filters is not None:
            self.num_filters = check_integer("num_filters", num_filters, 1)
            self._units_shape += (self.num_filters,)

    def build(self, input_shape: Any) -> None:
        self._build_filter(self._features(input_shape), self._units_shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_filters": self.num_filters}

    def _compute(self, nodes: Any, tree: Any, mask: Any) -> tf.Tensor | tf.RaggedTensor:
        output = tree_conv(
            nodes,
            tree,
            self.kernel,
            **self._convolution_arguments(),
            mask=mask,
            bias=self.bias,
            activation=self._fused_activation(),
        )
        return self._finish(output, nodes, tree, mask)

    def _row_shape(self, features: int) -> Shape:
        if self.built and features != self.kernel.shape[0]:
            raise ValueError(f"nodes must have {self.kernel.shape[0]} features, got {features}")
        return self._activated_shape(self._units_shape)
