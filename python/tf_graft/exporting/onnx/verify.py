"""Checks that ONNX Runtime loads a converted model, and gives the original's outputs."""

from typing import Any

import numpy as np
import onnx
import onnxruntime
import tensorflow as tf

from tf_graft.exporting.onnx.examples import Example

# Relative to an output's largest value. These catch a wrong translation, not a different rounding.
_TOLERANCE, _FLOAT16_TOLERANCE = 1e-3, 5e-2
_ONLY_FATAL_LOGS = 4


def verify(contents: bytes, original: Any, examples: list[Example]) -> None:
    ops = original.graph.get_operations()
    dtypes = {each.dtype for op in ops for each in op.outputs}
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_LOGS
    try:
        onnx.checker.check_model(contents)
        session = onnxruntime.InferenceSession(contents, options, ["CPUExecutionProvider"])
        names = [each.name for each in session.get_outputs()]
        results = [session.run(names, example.inputs) for example in examples]
    except Exception as error:
        raise ValueError(f"ONNX Runtime cannot run the converted model: {error}") from error

    tolerance = _FLOAT16_TOLERANCE if tf.float16 in dtypes else _TOLERANCE
    for example, outputs in zip(examples, results, strict=True):
        for name, output in zip(names, outputs, strict=True):
            difference = _difference(output, example.outputs[name], tolerance)
            if difference:
                raise ValueError(f"ONNX Runtime's {name} is not the model's: {difference}")


def _difference(actual: np.ndarray, expected: np.ndarray, tolerance: float) -> str | None:
    if actual.shape != expected.shape:
        return f"it has shape {actual.shape} instead of {expected.shape}"
    if expected.dtype == object:
        actual = np.vectorize(str.encode, [object])(actual)
    if actual.dtype.kind == "f":
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=tolerance)
        same = np.isclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=True)
    else:
        same = actual == expected
    if same.all():
        return None
    return f"it has {actual[~same][0]} where the model has {expected[~same][0]}"
