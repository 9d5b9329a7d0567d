"""Traces, converts and checks a model, and only then writes the file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from graft_trees.files import replacing
from tf_graft.exporting.onnx.convert import convert
from tf_graft.exporting.onnx.examples import flat_example, made_up_examples
from tf_graft.exporting.onnx.verify import verify
from tf_graft.exporting.portable import stock_form
from tf_graft.exporting.signatures import FlatModel
from tf_graft.ops.dispatch import native


class _Unchanging(keras.StatelessScope):
    """Keras's cells draw dropout masks that they do not use, so only seeds may be assigned."""

    def add_update(self, update: tuple[keras.Variable, Any]) -> None:
        if "seed" not in update[0].name:
            raise ValueError(f"An ONNX file keeps no state, but the model changes {update[0].path}")


def write_onnx(model: Any, path: Path, signature: Sequence[Any], example_inputs: Any) -> None:
    if not model.built:
        raise ValueError("The model has no weights yet. Build, call or train it before the export.")
    flat = FlatModel(model, signature)
    with _Unchanging():
        # First, or a tf.function within the model would keep the native ops.
        with native.replaced_by(stock_form):
            stock = flat.trace()
        original = flat.trace()
    if example_inputs is None:
        examples = made_up_examples(original, flat.specs)
    else:
        examples = [flat_example(original, flat, example_inputs)]
    contents = convert(stock, [spec.name for spec in flat.specs])
    verify(contents, original, examples)

    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(contents)
