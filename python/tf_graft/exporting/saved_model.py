"""Exports models for serving."""

import contextlib
import fcntl
import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from graft_trees.checks import check_choice
from graft_trees.files import URL_SCHEME, local_file
from tf_graft.exporting.portable import refuse_native_ops, stock_form
from tf_graft.exporting.signatures import UNKNOWN_INPUTS, FlatModel, named_outputs, own_signature
from tf_graft.ops.dispatch import native

_GRAPH = "saved_model.pb"


def export(
    model: Any,
    path: str | os.PathLike[str],
    input_signature: Sequence[Any] | None = None,
    portable: bool = False,
    format: str = "tf_saved_model",
    *,
    example_inputs: Any = None,
) -> None:
    """Writes a SavedModel with `serve` and `serving_default` endpoints, or an ONNX file.

    For a SavedModel this is `model.export()`, except that ragged inputs stay ragged. In
    `serving_default` and in ONNX, a ragged `x` becomes `x_values` and `x_row_splits`.

    Args:
        model: A built Keras model.
        path: The folder to write, or for ONNX the file.
        input_signature: A spec, or a structure of specs, for each argument of the model. By default
            they come from its inputs.
        portable: Write stock TensorFlow ops only, so that the SavedModel loads without this
            package. They are slower. The model itself keeps its native kernels.
        format: `"tf_saved_model"` or `"onnx"`, which implies `portable` and needs the `onnx` extra.
            The file is written only once ONNX Runtime has given the model's outputs.
        example_inputs: For ONNX: a batch, as the model takes it, on which to compare the outputs.
            By default two small ones are made up.

    Raises:
        TypeError: If `model` is no Keras model.
        ValueError: If the model does not declare its inputs and there is no `input_signature`; or
            if ONNX cannot hold the model, or gives other outputs.

    Example:

    >>> import tempfile
    >>> model = keras.Sequential([keras.Input((None, 4)), tf_graft.layers.TTPad(8)])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tf_graft.export(model, folder, portable=True)
    ...     tf.saved_model.load(folder).serve(tf.ones([1, 5, 4])).shape
    TensorShape([1, 8, 4])
    """
    path = os.fspath(path)
    if check_choice("format", format, ("tf_saved_model", "onnx")) == "onnx":
        from tf_graft.exporting.onnx.write import write_onnx  # Needs the extra.

        if not hasattr(model, "built"):
            raise TypeError(
                "model must be a Keras model, such as a Predictor's .model; "
                f"got {type(model).__name__}"
            )
        signature = own_signature(model) if input_signature is None else input_signature
        if signature is None:
            raise ValueError(UNKNOWN_INPUTS)
        write_onnx(model, local_file(path), signature, example_inputs)
        return
    if example_inputs is not None:
        raise ValueError('example_inputs serve only to check an export with format="onnx"')
    if path.endswith(".onnx"):
        warnings.warn(f'{path} will be a SavedModel; for ONNX pass format="onnx"', stacklevel=2)
    inputs = getattr(model, "input", None)
    if input_signature is None and any(getattr(x, "ragged", 0) for x in tf.nest.flatten(inputs)):
        input_signature = own_signature(model)
    # Written elsewhere first, so that a failure leaves an earlier export whole.
    with tempfile.TemporaryDirectory() as draft:
        with native.replaced_by(stock_form if portable else None):
            _write(model, draft, input_signature)
        if portable:
            written = SavedModel.FromString(Path(draft, _GRAPH).read_bytes())
            refuse_native_ops(written.meta_graphs[0].graph_def)
        _publish(Path(draft), path)


def _publish(draft: Path, path: str) -> None:
    """Copies the graph last, so that a graph never stands beside another export's variables."""
    tf.io.gfile.makedirs(path)
    with contextlib.nullcontext() if URL_SCHEME.match(path) else _locked(path):
        if tf.io.gfile.exists(graph := os.path.join(path, _GRAPH)):
            tf.io.gfile.remove(graph)
        for source in sorted(draft.rglob("*"), key=lambda each: (each.name == _GRAPH, each)):
            target = os.path.join(path, source.relative_to(draft))
            if source.is_dir():
                tf.io.gfile.makedirs(target)
            else:
                tf.io.gfile.copy(source, target, overwrite=True)


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _write(model: Any, path: str, signature: Sequence[Any] | None) -> None:
    if any(isinstance(spec, tf.RaggedTensorSpec) for spec in tf.nest.flatten(signature)):
        _export_ragged(model, path, list(signature or ()))
        return
    try:
        model.export(path, input_signature=signature, verbose=False)
    except (TypeError, AttributeError) as error:
        if signature is not None or hasattr(model, "inputs"):
            raise
        raise ValueError(UNKNOWN_INPUTS) from error


def _export_ragged(model: Any, path: str, signature: list[Any]) -> None:
    import keras  # The rest of this package works without it.

    flat = FlatModel(model, signature)

    @tf.function(input_signature=flat.signature)
    def serve(*inputs: Any) -> Any:
        return model(*inputs)

    @tf.function(input_signature=flat.specs, autograph=False)
    def serving_default(*parts: tf.Tensor) -> dict[str, tf.Tensor]:
        return named_outputs(serve(*flat.arguments(parts)))

    archive = keras.export.ExportArchive()
    archive.track(model)
    for name, function in ("serve", serve), ("serving_default", serving_default):
        function.get_concrete_function()
        archive.add_endpoint(name, function)
    archive.write_out(path, verbose=False)
