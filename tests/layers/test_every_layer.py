"""Puts the specs' layers through everything that Keras asks of a layer."""

import pytest

import tf_graft
from specs import LAYERS
from support.layer_check import check_layer


@pytest.mark.parametrize("name", LAYERS)
def test_every_layer(name, tmp_path):
    check_layer(LAYERS[name], tmp_path)


def test_every_layer_is_checked():
    checked = {type(case.make()).__name__ for case in LAYERS.values()}
    # These take a dict or give a new forest, so files of their own check them within models.
    assert checked | {"ChainNodes", "EmbedNodes", "KeepNodes", "Outline", "PackLinks"} == set(
        tf_graft.layers.__all__
    )
