"""An optimizer's step follows the model's whole gradient, and leaves frozen weights alone."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from support.batches import random_trees
from support.checks import assert_close, run_python
from support.predictors import index_inputs
from tf_graft import layers, trees

K = keras.layers
FOREST = random_trees(np.random.default_rng(0), 4, features=False)
PAIRS = [tuple(FOREST[:2]), tuple(FOREST[2:])]
LOOKUP = trees.vocabulary(FOREST)
OTHERS = "SGD AdamW RMSprop Adagrad Adadelta Adamax Nadam Adafactor Ftrl Lamb Lion"
OPTIMIZERS = ["Adam", *(pytest.param(name, marks=pytest.mark.slow) for name in OTHERS.split())]


def fit(model, examples):
    data = trees.to_dataset(examples, np.ones(len(examples)), vocabulary=LOOKUP, shuffle=False)
    model.fit(data, shuffle=False, verbose=0)


def siamese(uses):
    inputs, encoder = index_inputs(2 * uses), layers.TreeEncoder(9, 4, 6)
    encoded = sum(encoder(inputs[first : first + 2]) for first in range(0, 2 * uses, 2))
    return keras.Model(inputs, K.Dense(1)(encoded))


def assert_follows_the_summed_gradient(uses, optimizer, **options):
    model, examples = siamese(uses), [pair[:uses] for pair in PAIRS]
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(trees.batch(examples, LOOKUP)) - 1) ** 2)
    summed = list(map(tf.convert_to_tensor, tape.gradient(loss, model.weights)))
    expected = [keras.Variable(each) for each in model.get_weights()]
    optimizer().apply(summed, expected)
    model.compile(optimizer(), "mse", **options)
    fit(model, examples)
    assert_close(model.get_weights(), [each.numpy() for each in expected], 1e-4)


@pytest.mark.parametrize("uses", [1, 2])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_encoder_steps_by_its_summed_gradient(name, uses):
    assert_follows_the_summed_gradient(uses, lambda: getattr(keras.optimizers, name)(0.01))


@pytest.mark.parametrize("uses", [1, 2])
@pytest.mark.parametrize("name", ["Adam", "Adamax"])
@pytest.mark.slow
def test_it_does_under_xla(name, uses):
    optimizer = getattr(keras.optimizers, name)
    assert_follows_the_summed_gradient(uses, lambda: optimizer(0.01), jit_compile=True)


@pytest.mark.parametrize("clip", ["clipnorm", "global_clipnorm", "clipvalue"])
def test_it_does_with_clipping(clip):
    assert_follows_the_summed_gradient(2, lambda: keras.optimizers.SGD(1.0, **{clip: 0.01}))


@pytest.mark.slow
def test_it_does_on_two_replicas():
    script = """
import keras, numpy as np, tensorflow as tf
from tf_graft import layers
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2)
found = []
for strategy in tf.distribute.get_strategy(), tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]):
    with strategy.scope():
        keras.utils.set_random_seed(0)
        inputs = [keras.Input((None,), dtype="int32") for _ in range(2)]
        model = keras.Model(inputs, layers.TreeEncoder(4, 4, 1)(inputs))
        model.compile("adam", "mse")
    batch = [np.int32([[1, 2], [2, 1]]), np.int32([[-1, 0]] * 2)]
    model.fit(batch, np.float32([1, 2]), shuffle=False, verbose=0)
    found.append(model.get_weights()[0])
print(np.allclose(*found, atol=1e-6))
"""
    assert run_python("-c", script) == "True\n"


WRAPPERS = {
    "PerNode": lambda **options: layers.PerNode(K.Dense(4), **options),
    "PerNode of a Pipeline": lambda **options: layers.PerNode(K.Pipeline([K.Dense(4)]), **options),
    "TreeRNN": lambda **options: layers.TreeRNN(K.GRUCell(4), **options),
    "stacked TreeRNN": lambda **options: layers.TreeRNN([K.GRUCell(4), K.GRUCell(4)], **options),
}


def wrapped(wrapper):
    inputs = index_inputs()
    labels, forest = layers.Pack()(inputs)
    nodes = wrapper([K.Embedding(9, 4)(labels), forest])
    pooled = layers.TreePool()(nodes if isinstance(nodes, list | tuple) else [nodes, forest])
    return keras.Model(inputs, K.Dense(1)(pooled))


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_frozen_wrapper_freezes_what_it_holds(name, tmp_path):
    model = wrapped(wrapper := WRAPPERS[name](trainable=False))
    before = wrapper.get_weights()
    model.compile("sgd", "mse")
    fit(model, FOREST)
    assert before
    assert_close(wrapper.get_weights(), before, 0)
    model.save(tmp_path / "model.keras")
    assert len(keras.saving.load_model(tmp_path / "model.keras").trainable_weights) == 3
    wrapper.trainable = True
    assert len(model.trainable_weights) == 3 + len(before)


@pytest.mark.parametrize(
    ("wrapper", "make"), [(layers.PerNode, K.Dense), (layers.TreeRNN, K.GRUCell)]
)
def test_a_layer_in_two_wrappers_loads_as_one(wrapper, make, tmp_path):
    inner = make(4)

    def twice(pair):
        nodes = wrapper(inner)(pair)
        return wrapper(inner)(nodes if isinstance(nodes, list | tuple) else [nodes, pair[1]])

    (model := wrapped(twice)).save(tmp_path / "model.keras")
    loaded, batch = keras.saving.load_model(tmp_path / "model.keras"), trees.batch(FOREST, LOOKUP)
    assert len(loaded.weights) == len(model.weights) == 3 + len(inner.weights)
    assert_close(loaded(batch), model(batch))


def test_a_quantized_layer_in_a_wrapper_loads(tmp_path):
    model, batch = wrapped(layers.PerNode(K.Dense(8))), trees.batch(FOREST, LOOKUP)
    model.quantize("int8")
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(batch), model(batch))
