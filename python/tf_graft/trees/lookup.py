"""The Keras layer that `vocabulary` gives."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from graft_trees.vocabularies import escape
from tf_graft.private_api import with_object_vocabulary


@keras.saving.register_keras_serializable(package="tf_graft")
@with_object_vocabulary
class LabelLookup(keras.layers.StringLookup):
    """A `StringLookup` that takes any Python string.

    Its base keeps tokens in NumPy's fixed-width strings, where each is as large as the longest.
    """

    def set_vocabulary(self, vocabulary: Any, idf_weights: Any = None) -> None:
        if isinstance(vocabulary, list | tuple):
            vocabulary = np.array(vocabulary, object)
        super().set_vocabulary(vocabulary, idf_weights)

    def call(self, inputs: Any) -> Any:
        leaves = tf.nest.flatten(inputs)
        if leaves and all(isinstance(leaf, str) for leaf in leaves):
            inputs = tf.constant(tf.nest.map_structure(escape, inputs))
        return super().call(inputs)
