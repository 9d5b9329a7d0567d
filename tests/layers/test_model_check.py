"""A model that would count its padding is refused, and one that would not is left alone."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

from support.checks import assert_close
from tf_graft import PAD, ROOT, layers

K = keras.layers
WIDTH = 4  # Also the number of nodes in the narrow batch, so that sizes cannot tell axes apart.


def batch(nodes):
    labels, parents = np.zeros((2, nodes), "int32"), np.full((2, nodes), PAD, "int32")
    labels[:, :3], parents[:, :3] = [[3, 1, 4], [2, 5, 0]], [[ROOT, 0, 0], [ROOT, 0, PAD]]
    return [labels, parents]


def embedding(**options):
    return K.Embedding(10, WIDTH, keras.initializers.RandomNormal(0, 1), **options)


def conv(x, tree, activation=None):
    return layers.TreeConv(WIDTH, activation=activation)([x, tree])


class Residual(keras.Layer):
    def __init__(self, after=None):
        super().__init__()
        self.conv, self.after = layers.TreeConv(WIDTH), after or K.Identity()

    def call(self, inputs):
        return self.after(inputs[0] + self.conv(inputs))


class Block(Residual):
    """Declares no support for masks, but its output has the convolution's."""

    def call(self, inputs):
        return self.after(self.conv(inputs))


class Scores(keras.Layer):
    def __init__(self):
        super().__init__()
        self.supports_masking = True

    def call(self, x):
        return x[..., 0]


def nested(x, tree):
    inputs = [keras.Input((None, WIDTH)), keras.Input((None,), dtype="int32")]
    return keras.Model(inputs, inputs[0] + conv(*inputs))([x, tree])


def unpacked(x, tree):
    return layers.Unpack()(layers.Pack()([x, tree]))


LOSES_THE_MASK = {
    "sum": lambda x, tree: x + conv(x, tree),
    "relu of a sum": lambda x, tree: K.Dropout(0.0)(K.ReLU()(x + conv(x, tree, "relu"))),
    "Add": lambda x, tree: K.Add()([x, conv(x, tree, "gelu")]),
    "Concatenate": lambda x, tree: K.Concatenate()([x, conv(x, tree)]),
    "layer of the user's": lambda x, tree: Residual()([x, tree]),
    "nested model": nested,
    "after Unpack": lambda x, tree: unpacked(x, tree) + 1,
    "before the tree layers": lambda x, tree: x,
}
KEEPS_THE_MASK = {
    "Dense": lambda x, tree: K.Dense(WIDTH)(conv(x, tree)),
    "Add": lambda x, tree: K.Add()([conv(x, tree), conv(x, tree)]),
    "Concatenate": lambda x, tree: K.Concatenate()([conv(x, tree), conv(x, tree)]),
    "a tree layer after the sum": lambda x, tree: conv(x + conv(x, tree), tree),
    "layer of the user's": lambda x, tree: Block()([x, tree]),
    "Unpack": unpacked,
}
USES_THE_MASK = {
    "BatchNormalization": lambda x: K.BatchNormalization()(x),
    "Softmax": lambda x: K.Softmax()(Scores()(x))[..., None],
    "MultiHeadAttention": lambda x: K.MultiHeadAttention(2, 2)(x, x),
    "GroupQueryAttention": lambda x: K.GroupQueryAttention(2, 2, 1)(x, x),
    "Attention": lambda x: K.Attention()([x, x]),
    "AdditiveAttention": lambda x: K.AdditiveAttention()([x, x]),
    "GlobalAveragePooling1D": lambda x: x * K.GlobalAveragePooling1D(keepdims=True)(x),
}
IGNORES_THE_MASK = {
    "GlobalMaxPooling1D": lambda x: x * K.GlobalMaxPooling1D(keepdims=True)(x),
    "Activation": lambda x: K.Activation("softmax")(K.Dense(1)(x)[..., 0]),
    "ops.softmax": lambda x: ops.softmax(x, axis=1),
    "ops.mean": lambda x: x * ops.mean(x, 1, keepdims=True),
    "Lambda": lambda x: K.Lambda(lambda each: each - tf.reduce_mean(each, 1, True))(x),
}


def functional(body, nodes=None):
    keras.utils.set_random_seed(0)
    inputs = [keras.Input((nodes,), dtype="int32") for _ in ("labels", "parents")]
    output = body(embedding()(inputs[0]), inputs[1])
    return keras.Model(inputs, layers.TreePool()([output, inputs[1]]))


def assert_refused(model):
    for _ in range(2):
        with pytest.raises(ValueError, match=r"would count the padding(.|\n)*Pack\(\)"):
            model(batch(WIDTH))


def assert_padding_does_not_count(model):
    assert_close(model(batch(WIDTH), training=True), model(batch(64), training=True), 1e-4)


@pytest.mark.parametrize("loses", LOSES_THE_MASK)
@pytest.mark.parametrize("layer", ["BatchNormalization", "Softmax", "GlobalMaxPooling1D"])
def test_every_way_of_losing_the_mask_is_refused(loses, layer):
    across = (USES_THE_MASK | IGNORES_THE_MASK)[layer]
    assert_refused(functional(lambda x, tree: across(LOSES_THE_MASK[loses](x, tree))))


@pytest.mark.parametrize("loses", ["sum", "Concatenate"])
@pytest.mark.parametrize("layer", USES_THE_MASK | IGNORES_THE_MASK)
def test_every_layer_across_nodes_is_refused(loses, layer):
    across = (USES_THE_MASK | IGNORES_THE_MASK)[layer]
    assert_refused(functional(lambda x, tree: across(LOSES_THE_MASK[loses](x, tree))))


@pytest.mark.parametrize("layer", IGNORES_THE_MASK)
def test_a_mask_does_not_help_a_layer_that_ignores_it(layer):
    assert_refused(functional(lambda x, tree: IGNORES_THE_MASK[layer](conv(x, tree))))


@pytest.mark.parametrize(
    ("keeps", "layer"),
    [
        *((each, "BatchNormalization") for each in KEEPS_THE_MASK),
        *(("Add", e) for e in USES_THE_MASK),
    ],
)
def test_a_model_that_keeps_its_mask_runs(keeps, layer):
    model = functional(lambda x, tree: USES_THE_MASK[layer](KEEPS_THE_MASK[keeps](x, tree)))
    assert_padding_does_not_count(model)


def real(tree):
    return ops.not_equal(tree, PAD)


def broadcast(pooled, tree):
    return layers.TreeBroadcast()([pooled, tree])


HARMLESS_AFTER_A_SUM = {
    "each node alone": lambda x, tree: K.Softmax()(K.LayerNormalization()(x)),
    "frozen statistics": lambda x, tree: K.BatchNormalization(trainable=False)(x),
    "after pooling": lambda x, tree: broadcast(
        K.Softmax()(K.BatchNormalization()(layers.TreePool()([x, tree]))), tree
    ),
    "across the batch": lambda x, tree: broadcast(
        K.Softmax(axis=0)(layers.TreePool()([x, tree])), tree
    ),
    "the root alone": lambda x, tree: broadcast(K.Softmax()(x[:, 0]), tree),
    "a mask by hand": lambda x, tree: K.BatchNormalization()(x, mask=real(tree)),
    "an attention mask": lambda x, tree: K.MultiHeadAttention(2, 2)(
        x, x, attention_mask=real(tree)[:, None]
    ),
    "causal attention": lambda x, tree: K.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True),
    "scores lowered by hand": lambda x, tree: ops.softmax(
        ops.where(real(tree)[..., None], x, -1e9), axis=1
    ),
    "a maximum over zeros and more": lambda x, tree: broadcast(
        K.GlobalMaxPooling1D()(conv(x, tree, "relu")), tree
    ),
    "packed": lambda x, tree: (
        lambda rows, forest: layers.Unpack()([K.BatchNormalization()(rows), forest])
    )(*layers.Pack()([x, tree])),
}


@pytest.mark.parametrize("name", HARMLESS_AFTER_A_SUM)
def test_a_lost_mask_that_nothing_needs_is_no_fault(name):
    model = functional(lambda x, tree: HARMLESS_AFTER_A_SUM[name](x + conv(x, tree), tree))
    assert_padding_does_not_count(model)


def normalised_sum(x, tree):
    return K.BatchNormalization()(x + conv(x, tree))


def test_a_fixed_number_of_nodes_is_refused_too():
    assert_refused(functional(normalised_sum, WIDTH))


def test_a_layer_within_a_layer_of_the_users_is_refused():
    assert_refused(functional(lambda *inputs: Residual(K.BatchNormalization())(list(inputs))))


def test_attention_needs_the_mask_of_its_values():
    assert_refused(functional(lambda x, tree: K.MultiHeadAttention(2, 2)(conv(x, tree), x)))


def sequential(between):
    keras.utils.set_random_seed(0)
    stack = [layers.PerNode(embedding()), layers.TreeConv(WIDTH, return_tree=True)]
    stack += [layers.PerNode(between), layers.PerNode(K.BatchNormalization()), layers.TreePool()]
    return keras.Sequential([*stack, K.Dense(1, name="head")], name="stack")


def test_a_sequential_model_is_checked_before_it_is_built():
    assert_refused(sequential(K.Lambda(lambda x: x + x)))
    model = sequential(K.Dense(WIDTH))
    assert_padding_does_not_count(model)
    assert model.weights[-1].path == "stack/head/bias"


def test_a_subclassed_model_is_refused():
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.embed, self.block = embedding(), Residual(K.BatchNormalization())

        def call(self, inputs):
            return self.block([self.embed(inputs[0]), inputs[1]])

    assert_refused(Model())


def test_fit_and_predict_are_refused_also_after_saving(tmp_path):
    functional(normalised_sum).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    model.compile("sgd", "mse")
    for use in model.predict, lambda inputs: model.fit(inputs, np.ones((2, WIDTH))):
        with pytest.raises(ValueError, match=r"batch_normalization.* would count the padding"):
            use(batch(8))


def test_the_check_leaves_no_trace_on_a_call():
    def body(x, tree):
        x = K.Dense(WIDTH, activity_regularizer="l2")(x)
        return K.Dropout(0.5)(K.BatchNormalization()(conv(x, tree)))

    model = functional(body)
    before = [each.numpy() for each in model.variables]
    first, losses = model(batch(8)), model.losses
    assert_close([first, *losses], [model(batch(8)), *model.losses])
    assert len(losses) == 1
    assert_close(before, model.variables)


def test_a_sequential_model_that_is_checked_in_fit_trains():
    model = sequential(K.Dense(WIDTH))
    model.compile("sgd", "mse")
    losses = model.fit(batch(8), np.ones(2), epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("softmax", [K.Softmax(axis=0), lambda x: K.Softmax()(x[:, 0])])
def test_a_softmax_over_packed_rows_is_refused(softmax):
    inputs = [keras.Input((None,), dtype="int32") for _ in ("labels", "parents")]
    model = keras.Model(inputs, softmax(embedding()(layers.Pack()(inputs)[0])))
    with pytest.raises(ValueError, match=r"mix all trees.*TreeSoftmax"):
        model(batch(8))
