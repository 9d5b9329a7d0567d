"""One check that puts any layer through everything that Keras asks of it."""

import contextlib
import json

import keras
import numpy as np
import tensorflow as tf

from support.checks import assert_close, exact


class Masked(keras.layers.Layer):
    """Attaches a given mask to a tensor."""

    def call(self, inputs):
        return tf.identity(inputs[0])

    def compute_mask(self, inputs, previous_mask=None):
        return inputs[1]


@contextlib.contextmanager
def dtype_policy(name):
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy("float32")


def mask_of(tensor):
    mask = getattr(tensor, "_keras_mask", None)
    return None if mask is None else np.asarray(mask).tolist()


def unwrap(inputs):
    return inputs if len(inputs) > 1 else inputs[0]


def call(layer, inputs):
    """Returns the first output. Any other is a tree or a forest."""
    return first_of(layer(unwrap(inputs)))


def first_of(outputs):
    return outputs[0] if isinstance(outputs, list) else outputs


def constant(value):
    if isinstance(value, dict):
        return {name: tf.constant(part) for name, part in value.items()}
    return tf.constant(value)


def check_layer(case, folder):
    layer, inputs = case.make(), [constant(each) for each in case.inputs]
    mask, masks_out = case.mask, case.masks_out
    output = call(layer, inputs)
    config = layer.get_config()
    copy = type(layer).from_config(json.loads(json.dumps(config)))
    assert json.dumps(copy.get_config()) == json.dumps(config)

    shapes = keras.tree.map_structure(lambda each: tuple(each.shape), inputs)
    stated = first_of(layer.compute_output_shape(unwrap(shapes)))
    assert output.shape.is_compatible_with(stated)

    assert mask_of(output) == masks_out[0]
    masked = call(layer, [Masked()([inputs[0], tf.constant(mask)]), *inputs[1:]])
    assert mask_of(masked) == masks_out[1]

    def symbolic(each):
        free = min(2, each.shape.rank - each.dtype.is_floating)
        return keras.Input(
            batch_shape=[None] * free + list(each.shape[free:]), dtype=each.dtype.name
        )

    symbols = keras.tree.map_structure(symbolic, inputs)
    model = keras.Model(unwrap(symbols), call(layer, symbols))
    assert model.output.dtype == output.dtype
    assert (getattr(model.output, "_keras_mask", None) is None) == (masks_out[0] is None)
    given = unwrap(inputs)

    model.save(folder / "model.keras")
    assert_close(keras.saving.load_model(folder / "model.keras")(given), output)
    model.export(folder / "export", verbose=False)
    exported = tf.saved_model.load(folder / "export")
    assert_close(exported.serve(given), output)

    for policy, tolerance in ("mixed_float16", 1e-2), ("mixed_bfloat16", 5e-2):
        mixed = type(layer).from_config({**config, "dtype": policy})
        call(mixed, inputs)
        mixed.set_weights(layer.get_weights())
        dtype = policy.removeprefix("mixed_") if case.casts else inputs[0].dtype
        assert call(mixed, inputs).dtype == (case.dtype or dtype)
        assert all(weight.dtype == "float32" for weight in mixed.weights)
        assert_close(call(mixed, inputs), output, tolerance)

    if case.dtype:
        return
    # A Dense below the layer learns only if the gradient gets through.
    first = symbols[0]
    if inputs[0].dtype.is_floating:
        first = keras.layers.Dense(first.shape[-1])(first)
    model = keras.Model(unwrap(symbols), call(layer, [first, *symbols[1:]]))
    model.compile(keras.optimizers.SGD(0.01), "mse")
    before = model.get_weights()
    assert np.isfinite(model.train_on_batch(given, np.ones(output.shape)))
    assert before
    for old, new in zip(before, model.get_weights(), strict=True):
        assert np.isfinite(new).all()
        assert (exact(old) != new).any()
