"""Turns what users pass into what the ops take, or says what is wrong with it."""

from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tf_graft.private_api import keras_is_inferring_shapes

# A tensor, a TensorFlow or Keras variable, a NumPy array, a list or a number.
TensorLike: TypeAlias = Any

FLOAT_TYPES = (tf.float16, tf.bfloat16, tf.float32, tf.float64)


def check_index_dtype(name: str, dtype: Any) -> None:
    # Keras rebuilds a subclassed model by tracing it on floats. If that fails, it loads no weights.
    if not tf.as_dtype(dtype).is_integer and not keras_is_inferring_shapes():
        raise TypeError(
            f"{name} must hold integers, got {tf.as_dtype(dtype).name}. If it comes from "
            'keras.Input, which is float32 by default, pass dtype="int32" there.'
        )


def checked(value: Any, condition: tf.Tensor, *message: Any) -> tf.Tensor:
    """Returns `value`, once `condition` has been found to hold everywhere."""
    # tf.Assert would wrap each check in a conditional, with two functions of its own.
    check = tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=message, summarize=8)
    with tf.control_dependencies([check]):
        return tf.identity(value)


def has_dtype(value: TensorLike) -> bool:
    return hasattr(value, "dtype")


def is_list_of_tensors(values: Any) -> bool:
    """Nested lists of numbers or strings are one tensor."""
    return isinstance(values, list | tuple) and any(
        hasattr(each, "shape") and each.shape != () for each in values
    )


def dense_tensor(name: str, value: TensorLike, dtype_hint: tf.DType | None = None) -> tf.Tensor:
    if isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        raise TypeError(
            f"{name} must be a dense tensor, got a {type(value).__name__}; pad it first"
        )
    return tf.convert_to_tensor(value, dtype_hint=dtype_hint, name=name)


def index_tensor(name: str, value: TensorLike) -> tf.Tensor:
    """Converts to int32 or int64."""
    tensor = dense_tensor(name, value)
    if not has_dtype(value) and tensor.shape.num_elements() == 0:
        return tf.cast(tensor, tf.int32)
    check_index_dtype(name, tensor.dtype)
    return tensor if tensor.dtype in (tf.int32, tf.int64) else tf.cast(tensor, tf.int64)


def is_array(value: TensorLike) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def plain_tensor(name: str, value: TensorLike, dtype: tf.DType) -> tf.Tensor:
    """Converts numbers, lists and arrays to `dtype`. A tensor must have it already."""
    if has_dtype(value) and not is_array(value):
        tensor = dense_tensor(name, value)
        if tensor.dtype != dtype:
            raise TypeError(f"{name} must be {dtype.name} to match, got {tensor.dtype.name}")
        return tensor
    if is_array(value) and value.dtype.kind in "fc" and not (dtype.is_floating or dtype.is_complex):
        raise TypeError(f"{name} must be {dtype.name} to match, got {value.dtype}")
    if dtype.is_integer and not any(map(tf.is_tensor, tf.nest.flatten(value))):
        array = np.asarray(value)
        if array.size and (array.min() < dtype.min or array.max() > dtype.max):
            raise ValueError(f"{name} spans {array.min()}..{array.max()}, beyond {dtype.name}")
    return tf.convert_to_tensor(value, dtype, name=name)


def _leader(values: dict[str, TensorLike]) -> str | None:
    """The argument that decides the type: the first tensor or variable, else the first array."""
    typed = [name for name, value in values.items() if has_dtype(value)]
    return min(typed, key=lambda name: is_array(values[name]), default=None)


def tensors_of_one_type(**values: TensorLike) -> list[tf.Tensor]:
    leader = _leader(values)
    if leader is None:
        # Whole numbers follow the floats beside them.
        leader = max(values, key=lambda name: tf.convert_to_tensor(values[name]).dtype.is_floating)
    values[leader] = dense_tensor(leader, values[leader])
    return [plain_tensor(name, value, values[leader].dtype) for name, value in values.items()]


def float_tensors(**values: TensorLike) -> list[tf.Tensor]:
    """As `tensors_of_one_type`, for floats. Numbers and lists alone become float32."""
    leader = _leader(values)
    if leader is None:
        leader = next(iter(values))
        values[leader] = dense_tensor(leader, values[leader], tf.float32)
    dtype = tf.as_dtype(values[leader].dtype)
    if dtype not in FLOAT_TYPES:
        raise TypeError(f"{leader} must be float16, bfloat16, float32 or float64; got {dtype.name}")
    return tensors_of_one_type(**values)


def float_tensors_with(optional: dict[str, TensorLike | None], **values: TensorLike) -> list[Any]:
    """As `float_tensors`, then each optional value as the raw ops take it: a list of 0 or 1."""
    given = values | {name: value for name, value in optional.items() if value is not None}
    tensors = dict(zip(given, float_tensors(**given), strict=True))
    lists = [[tensors[name]] if name in tensors else [] for name in optional]
    return [*(tensors[name] for name in values), *lists]
