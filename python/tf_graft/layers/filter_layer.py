"""What the convolving layers share: a kernel, a bias and a window."""

import math
from typing import Any

import tensorflow as tf

from graft_trees.checks import check_integer
from tf_graft.layers.activated_layer import ActivatedLayer
from tf_graft.ops.tree_input import check_window


class FilterLayer(ActivatedLayer):
    """A tree layer with a convolution's kernel and bias."""

    def __init__(
        self, units: int, max_depth: int, use_bias: bool, weighting: str, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units = check_integer("units", units, 1)
        self.max_depth = check_window(max_depth, weighting)["max_depth"]
        self.weighting = weighting
        self.use_bias = use_bias

    def _build_filter(self, features: int, units: tuple[int, ...], **options: Any) -> None:
        # On the kernel's own shape, Keras would take F for a spatial axis and start far too small.
        def as_matrix(shape: tuple[int, ...], dtype: str | None = None) -> tf.Tensor:
            matrix = self.kernel_initializer((3 * features, math.prod(units)), dtype=dtype)
            return tf.reshape(matrix, shape)

        self.kernel = self._add("kernel", (features, 3, *units), initializer=as_matrix, **options)
        self.bias = self._add("bias", units, **options) if self.use_bias else None

    def _convolution_arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("max_depth", "weighting", "tree_format")}

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            **self._convolution_arguments(),
            "units": self.units,
            "use_bias": self.use_bias,
        }
