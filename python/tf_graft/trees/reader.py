"""Lets Keras save a `Reader`. Readers that 0.2.0 pickled name this module too."""

import keras

from graft_trees import Reader

keras.saving.register_keras_serializable(package="tf_graft")(Reader)
