"""The settings of `merge`, and their text and binary forms."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from graft_trees.checks import check_integer
from tf_graft.ops.dispatch import native
from tf_graft.prototxt import read_integers

EVERY_STEP = -1
_FIXED = {"copy_axis": 0, "order_major_axis": 1}


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class MergeParameter:
    """Which windows `merge` copies, and to where, under MyCaffe's field names.

    In a name, j is 1 or 2. A negative index counts from the end of the axis that it indexes.

    Args:
        copy_dim{j}: How many steps to take from xj: above 0 when merging, or -1 for every step
            from `src_start_idx{j}` on.
        src_start_idx{j}: The first step read in xj.
        dst_start_idx{j}: The first step written in the output.
        spatialdim_copy_count: How many features to copy in each step; all, unless it is above 0.
        src_spatialdim_start_idx{j}: The first feature read. Needs `spatialdim_copy_count`.
        dst_spatialdim_start_idx{j}: The first feature written. Needs `spatialdim_copy_count`.
        dst_spatialdim: Features in each output step, if above 0.
        copy_count: How many batch items to copy, the rest being zero; 0 means all.
        copy_axis: Always 0.
        order_major_axis: Always 1.

    Raises:
        TypeError: If a field is no integer.
        ValueError: If a field's value is not allowed.

    Example:

    >>> params = tf_graft.MergeParameter(
    ...     src_start_idx1=-1, copy_dim1=1, dst_start_idx2=1, copy_dim2=2)
    >>> params.output_shape((None, 5, 8), (None, 2, 8))
    (None, 3, 8)
    >>> tf_graft.MergeParameter.from_prototxt(params.to_prototxt()) == params
    True
    """

    copy_axis: int = 0
    order_major_axis: int = 1
    copy_count: int = 0
    src_start_idx1: int = 0
    dst_start_idx1: int = 0
    copy_dim1: int = 0
    src_start_idx2: int = 0
    dst_start_idx2: int = 0
    copy_dim2: int = 0
    src_spatialdim_start_idx1: int = 0
    dst_spatialdim_start_idx1: int = 0
    src_spatialdim_start_idx2: int = 0
    dst_spatialdim_start_idx2: int = 0
    spatialdim_copy_count: int = -1
    dst_spatialdim: int = 0

    def __post_init__(self) -> None:
        for name, value in self.get_config().items():
            object.__setattr__(self, name, check_integer(name, value, -(2**31), 2**31 - 1))
            if value != _FIXED.get(name, value):
                raise ValueError(f"{name} must be {_FIXED[name]}, as MyCaffe requires; got {value}")

    def __repr__(self) -> str:
        defaults = MergeParameter().get_config()
        changed = (f"{k}={v}" for k, v in self.get_config().items() if v != defaults[k])
        return f"MergeParameter({', '.join(changed)})"

    def replace(self, **fields: int) -> "MergeParameter":
        """Returns a copy with these fields changed.

        Example:

        >>> tf_graft.MergeParameter(copy_dim1=1).replace(copy_dim2=4)
        MergeParameter(copy_dim1=1, copy_dim2=4)
        """
        return dataclasses.replace(self, **fields)

    def output_shape(
        self, shape1: Sequence[int | None], shape2: Sequence[int | None], time_major: bool = False
    ) -> tuple[int | None, ...]:
        """Returns the shape of `merge`'s output.

        Args:
            shape1: The shape of `x1`. Sizes may be `None`.
            shape2: The shape of `x2`.
            time_major: Whether the shapes are `[T, B, ...]` instead of `[B, T, ...]`.

        Raises:
            ValueError: If a window is out of range, or the batch sizes or features differ.

        Example:

        >>> params = tf_graft.MergeParameter(copy_dim1=1, dst_start_idx2=1, copy_dim2=2)
        >>> params.output_shape((5, None, 8), (2, None, 8), time_major=True)
        (3, None, 8)
        """
        # Asking the op keeps the rules in one place.
        with tf.Graph().as_default():
            x1, x2 = (tf.compat.v1.placeholder(tf.float32, shape) for shape in (shape1, shape2))
            return tuple(native.graft_merge(x1, x2, **op_attributes(self, time_major)).shape)

    def to_prototxt(self) -> str:
        """Returns a `merge_param` block with every field, which MyCaffe reads.

        Example:

        >>> "copy_dim1: 7" in tf_graft.MergeParameter(copy_dim1=7).to_prototxt()
        True
        """
        lines = "".join(f"   {name}: {value}\n" for name, value in self.get_config().items())
        return f"merge_param \n{{\n{lines}}}\n"

    @classmethod
    def from_prototxt(cls, text: str | bytes, layer: str | None = None) -> "MergeParameter":
        """Reads a `merge_param` block of MyCaffe's prototxt.

        Args:
            text: Text or bytes: bare fields, the block, or a layer or net that holds one.
            layer: The name of the layer whose block to read, if there are several.

        Raises:
            ValueError: With the line, if the text is malformed or has an unknown field.

        Example:

        >>> tf_graft.MergeParameter.from_prototxt("merge_param { copy_dim1: 7 }")
        MergeParameter(copy_dim1=7)
        """
        keys = {name: name for name in cls().get_config()}
        # MyCaffe writes four fields under other names than it reads.
        keys |= {name.replace("spatialdim_start", "spatialdim"): name for name in keys}
        return cls(**read_integers(text, "merge_param", keys, layer))

    def to_bytes(self) -> bytes:
        """Returns the text as .NET's `BinaryWriter` writes a string: a byte count, then UTF-8.

        Example:

        >>> tf_graft.MergeParameter().to_bytes()[2:13]
        b'merge_param'
        """
        text = self.to_prototxt().encode()
        prefix, rest = bytearray(), len(text)
        while rest > 0x7F:
            prefix.append(rest & 0x7F | 0x80)
            rest >>= 7
        return bytes([*prefix, rest]) + text

    @classmethod
    def from_bytes(cls, data: bytes) -> "MergeParameter":
        """Reads what `to_bytes` or MyCaffe wrote.

        Args:
            data: A byte count in groups of 7 bits, and then that much prototxt in UTF-8.

        Raises:
            ValueError: If the count is wrong, or the text is malformed.

        Example:

        >>> tf_graft.MergeParameter.from_bytes(bytes([12]) + b"copy_dim1: 7")
        MergeParameter(copy_dim1=7)
        """
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"data must be bytes, got {type(data).__name__}")
        prefix = re.match(rb"[\x80-\xff]{0,4}[\x00-\x7f]", data)
        if not prefix:
            raise ValueError("data does not begin with a 7-bit byte count of at most 5 bytes")
        count = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(prefix[0]))
        text = bytes(data[prefix.end() :])
        if len(text) != count:
            raise ValueError(f"data announces {count} bytes of text, but holds {len(text)}")
        return cls.from_prototxt(text)

    def get_config(self) -> dict[str, int]:
        """Returns the fields, for Keras to save."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def from_config(cls, config: dict[str, int]) -> "MergeParameter":
        """Undoes `get_config`."""
        return cls(**config)


OP_FIELDS = tuple(name for name in MergeParameter().get_config() if name not in _FIXED)


def op_attributes(params: MergeParameter, time_major: bool) -> dict[str, Any]:
    """Returns the raw op's attributes, if the parameters can merge anything at all."""
    if not isinstance(params, MergeParameter):
        raise TypeError(f"params must be a MergeParameter, got {type(params).__name__}")
    fields = {name: getattr(params, name) for name in OP_FIELDS}
    for name, value in fields.items():
        if name == "copy_count":
            check_integer(name, value, 0)
        if name.startswith("copy_dim") and value < 1 and value != EVERY_STEP:
            raise ValueError(f"{name} must be at least 1, or -1 for every step, got {value}")
        if "spatialdim_start" in name and value and params.spatialdim_copy_count <= 0:
            raise ValueError(f"{name} is {value}, which needs spatialdim_copy_count > 0")
    return {**fields, "time_major": bool(time_major)}
