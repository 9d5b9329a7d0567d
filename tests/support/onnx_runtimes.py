"""Each opens an ONNX file, and returns a function from the named inputs to a list of outputs."""

import functools
import sys

import onnx.reference
import onnxruntime
import pytest


def in_onnx_runtime(path):
    return functools.partial(onnxruntime.InferenceSession(path).run, None)


def in_the_reference_evaluator(path):
    return functools.partial(onnx.reference.ReferenceEvaluator(str(path)).run, None)


def in_openvino(path):
    if sys.version_info < (3, 11):
        pytest.skip("OpenVINO needs Python 3.11")
    # Otherwise the import is reported to a server.
    sys.modules["openvino_telemetry"] = None
    import openvino

    # Some processors would compute in bfloat16.
    model = openvino.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda inputs: list(model.create_infer_request().infer(inputs).to_tuple())


OTHER_RUNTIMES = [in_openvino, in_the_reference_evaluator]
