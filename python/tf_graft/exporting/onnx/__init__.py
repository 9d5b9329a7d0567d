"""Writes a model's stock forms as an ONNX file. Importing this needs the `onnx` extra."""

import importlib.util

_MISSING = [
    each for each in ("onnx", "onnxruntime", "tf2onnx") if not importlib.util.find_spec(each)
]
if _MISSING:
    raise ImportError(
        f"An ONNX export needs `pip install {' '.join(_MISSING)}`, or tf-graft's `onnx` extra"
    )
