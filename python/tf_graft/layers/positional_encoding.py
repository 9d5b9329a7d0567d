"""The positional encoding layer."""

from typing import Any

import keras
import tensorflow as tf

from graft_trees.checks import check_integer
from tf_graft.layers.base import GraftLayer, Shape, serializable
from tf_graft.ops.arguments import TensorLike, check_index_dtype, index_tensor
from tf_graft.ops.positional_encoding import check_positions, check_settings, positional_encoding
from tf_graft.prototxt import read_integers

_MYCAFFE_DEFAULTS = {"embed": 192, "block_size": 128}


@serializable
class PositionalEncoding(GraftLayer):
    """Returns `inputs * scale + PE`, where `PE` holds sinusoids of each step's position.

    `PE[pos, i]` is `sin(a)` for even i and `cos(a)` for odd i.

    Args:
        scale: By default the square root of the width.
        base: Sets the longest wavelength.
        variant: `"mycaffe"` has `a = pos / base ** (2 * i / E)`, and `"transformer"` has
            `a = pos / base ** (2 * (i // 2) / E)`.
        block_size: If set, the number of positions; later ones are refused.
        embed: If set, the width that inputs must have.

    Call arguments:
        inputs: `[B, ..., T, E]`, or with `positions` also packed rows, `[M, E]`. Its mask is kept.
        start_index: The first step's position: an integer, or `[B]`. By default 0.
        positions: Integers that replace 0, 1, 2 and so on, such as those of `TreePositions`. They
            have the shape of `inputs` without its last axis, and exclude `start_index`.

    Returns:
        A tensor shaped like `inputs`.

    Raises:
        ValueError: If the width is not `embed`, if the steps exceed `block_size`, or if input
            without a batch axis has no `positions`.
        tf.errors.InvalidArgumentError: If a position that is known only at run time is out of
            range.

    Example:

    >>> model = keras.Sequential([
    ...     keras.Input((None,), dtype="int32"),
    ...     keras.layers.Embedding(100, 16, mask_zero=True),
    ...     tf_graft.layers.PositionalEncoding()])
    >>> model.output_shape
    (None, None, 16)

    References:
        Vaswani et al. (2017), Attention Is All You Need.
    """

    _settings = ("scale", "base", "variant", "block_size", "embed")

    def __init__(
        self,
        scale: float | None = None,
        base: float = 10000.0,
        variant: str = "mycaffe",
        block_size: int | None = None,
        embed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_settings(scale, base, variant)
        self.scale = None if scale is None else float(scale)
        self.base = float(base)
        self.variant = variant
        self.block_size = None if block_size is None else check_integer("block_size", block_size, 1)
        self.embed = None if embed is None else check_integer("embed", embed, 1)

    @classmethod
    def from_prototxt(
        cls, text: str | bytes, layer: str | None = None, **kwargs: Any
    ) -> "PositionalEncoding":
        """Makes a layer from a `positional_encoder_param` block.

        A layer of the type `PositionalEncoder` that has no such block gets MyCaffe's defaults.

        Args:
            text: Text or bytes: bare fields, the block, or a layer or net that holds one.
            layer: The name of the layer whose block to read, if there are several.
            **kwargs: More arguments for the layer, which override the text's.

        Raises:
            ValueError: With the line, if the text is malformed or has an unknown field.

        Example:

        >>> layer = tf_graft.layers.PositionalEncoding.from_prototxt("embed: 8")
        >>> layer.embed, layer.block_size
        (8, 128)
        """
        keys = {name: name for name in _MYCAFFE_DEFAULTS}
        fields = read_integers(text, "positional_encoder_param", keys, layer, "PositionalEncoder")
        settings: dict[str, Any] = _MYCAFFE_DEFAULTS | fields | kwargs
        return cls(**settings)

    def build(self, input_shape: Shape) -> None:
        self.compute_output_shape(input_shape)

    def call(
        self,
        inputs: tf.Tensor,
        start_index: TensorLike | None = None,
        positions: TensorLike | None = None,
    ) -> tf.Tensor:
        self._check_call(inputs.shape, start_index, positions)
        if self.block_size is not None and positions is not None:
            positions = _positions_within_block(positions, self.block_size)
        elif self.block_size is not None:
            start_index = 0 if start_index is None else start_index
            start_index = _within_block(inputs, start_index, self.block_size)
        return positional_encoding(
            inputs, self.scale, start_index, self.base, self.variant, positions=positions
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        shape = tuple(input_shape)
        if len(shape) < 2:
            raise ValueError(f"inputs must have shape [..., T, E], got {shape}")
        if self.embed is not None and shape[-1] not in (None, self.embed):
            raise ValueError(f"embed is {self.embed}, but inputs of shape {shape} differ in width")
        return shape

    def compute_output_spec(
        self, inputs: Any, start_index: Any = None, positions: Any = None, training: Any = None
    ) -> keras.KerasTensor:
        for name, value in ("start_index", start_index), ("positions", positions):
            if isinstance(value, keras.KerasTensor):
                check_index_dtype(name, value.dtype)
        self._check_call(inputs.shape, start_index, positions)
        return keras.KerasTensor(inputs.shape, self.compute_dtype)

    def _check_call(self, input_shape: Any, start_index: Any, positions: Any) -> None:
        shape = self.compute_output_shape(input_shape)
        if positions is not None:
            check_positions(shape, positions, start_index)
        elif len(shape) == 2 and self.format_version > 1:
            raise ValueError(
                f"inputs of shape {shape} have no batch axis, so the positions would run across "
                "the whole batch. Give packed rows their own, as in "
                'layer(rows, positions=TreePositions("depth")(forest)), or add a batch axis.'
            )
        elif self.block_size is not None and (shape[-2] or 0) > self.block_size:
            raise ValueError(f"inputs has {shape[-2]} steps, past block_size {self.block_size}")


def _within_block(inputs: tf.Tensor, start_index: TensorLike, block_size: int) -> TensorLike:
    start = tf.cast(index_tensor("start_index", start_index), tf.int64)
    problem = f"start_index plus the number of steps is past block_size {block_size}:"
    if isinstance(start_index, int) and inputs.shape[-2] is not None:
        if start_index + inputs.shape[-2] > block_size:
            raise ValueError(f"{problem} {start_index} + {inputs.shape[-2]}")
        return start_index
    steps = tf.shape(inputs, tf.int64)[-2]
    fits = start <= block_size - steps
    with tf.control_dependencies([tf.Assert(tf.reduce_all(fits), [problem, start, "+", steps])]):
        # XLA drops assertions, but turns a negative start into NaN.
        return tf.where(fits, start, tf.constant(-1, tf.int64))


def _positions_within_block(positions: TensorLike, block_size: int) -> tf.Tensor:
    given = tf.cast(index_tensor("positions", positions), tf.int64)
    fits, problem = given < block_size, f"positions must be below block_size {block_size}, got"
    check = tf.Assert(tf.reduce_all(fits), [problem, tf.reduce_max(given)])
    with tf.control_dependencies([check]):
        # XLA drops assertions, but turns a negative position into NaN.
        return tf.where(fits, given, tf.constant(-1, tf.int64))
