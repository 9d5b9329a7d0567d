"""Two models that between them hold every layer: one on padded nodes, and one on packed ones.

Each is a chain of the layers that keep the nodes, and then each spec's head.
"""

import keras
import numpy as np

import tf_graft
from specs import SPECS
from support.forests import random_batch
from tf_graft import layers

# EmbedNodes takes a spec's inputs, and test_spec_models.py takes it through every kind of file.
LAYERS = set(layers.__all__) - {"EmbedNodes"}


def padded_parts(labels, parents):
    x = layers.PositionalEncoding(block_size=64)(
        keras.layers.Embedding(9, 4, mask_zero=True)(labels)
    )
    x = layers.TreeConv(4, 3, activation="tanh", bias_initializer="normal", padded=True)(
        [x, parents]
    )
    x = layers.BroadcastMultiply()([x, keras.layers.Dense(1, activation="sigmoid")(x)])
    padded, length = layers.TTPad(4, return_length=True)(x)
    x = layers.TTUnpad()([keras.layers.Dense(4)(padded), length])
    return [spec.head(x, labels, parents) for spec in SPECS.values() if spec.head]


def packed_parts(labels, parents):
    outline = layers.TreeEncoder(9, 2, 2)([labels, layers.Outline()(parents)])
    labels, forest = layers.Pack()([labels, parents])
    x = keras.layers.Embedding(9, 4)(labels)
    x = x + layers.TreeConv(4, 3, activation="tanh", bias_initializer="normal")([x, forest])
    # A link is any second array of parents. This one joins no nodes.
    alone = layers.PackLinks()([keras.ops.minimum(parents, tf_graft.ROOT), forest])
    x = x + layers.TreeConv(4)([x, alone])
    heads = [spec.packed_head for spec in SPECS.values() if spec.packed_head]
    return [outline, *(head(x, labels, forest) for head in heads)]


def build(*forms):
    """Joins the parts that each of `forms` makes."""
    keras.utils.set_random_seed(0)
    labels = keras.Input((None,), dtype="int32", name="labels")
    parents = keras.Input((None,), dtype="int32", name="parents")
    parts = [part for form in forms for part in form(labels, parents)]
    output = keras.layers.Dense(1, dtype="float32")(keras.layers.Concatenate()(parts))
    return keras.Model([labels, parents], output)


def batch(size, nodes):
    rng = np.random.default_rng(size)
    parents = random_batch(rng, size, nodes)
    return [np.int32(rng.integers(1, 9, parents.shape) * (parents != tf_graft.PAD)), parents]
