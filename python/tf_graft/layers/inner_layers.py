"""Saves and loads a layer that another layer holds, so that one with two holders stays one."""

import json
from typing import Any

import keras

from tf_graft.private_api import loaded_objects


def serialize_inner(layer: keras.Layer) -> dict[str, Any]:
    # While it saves a model, Keras gives an object an id when it meets it again. It adds that id to
    # the first description too, but an inner layer's has been copied by then. So meet it twice.
    keras.saving.serialize_keras_object(layer)
    return keras.saving.serialize_keras_object(layer)


def deserialize_inner(description: dict[str, Any]) -> keras.Layer:
    # In files of 0.2.0 the first description has no id, so the later ones find it by its settings.
    loaded, identity = loaded_objects(), description.get("shared_object_id")
    settings = json.dumps(_without_ids(description["config"]), sort_keys=True, default=repr)
    if identity is not None and settings in loaded:
        loaded.setdefault(identity, loaded[settings])
    layer = keras.saving.deserialize_keras_object(description)
    if identity is None:
        loaded[settings] = layer
    return layer


def _without_ids(config: Any) -> Any:
    if isinstance(config, dict):
        return {key: _without_ids(config[key]) for key in config if key != "shared_object_id"}
    return list(map(_without_ids, config)) if isinstance(config, list) else config
