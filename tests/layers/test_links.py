"""`pack_links` and `PackLinks`."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_graft
from support.batches import rich_trees
from support.checks import BAD_INPUT, assert_close
from tf_graft import PAD, ROOT, layers, trees

PARENTS = np.int32([[ROOT, 0, 0], [ROOT, 0, PAD]])


@pytest.mark.parametrize(
    "make", [lambda: layers.TreeAggregate("ancestors", "mean"), lambda: layers.TreeLSTM(3)]
)
def test_a_layer_works_along_a_link_as_along_parents(rng, make):
    batch = trees.batch(rich_trees(rng, 5), inputs=["vector", "parents", "use"])
    inputs = {
        name: keras.Input((None, *x.shape[2:]), dtype=x.dtype, name=name)
        for name, x in batch.items()
    }
    rows, syntax = layers.Pack()([inputs["vector"], inputs["parents"]])
    layer = make()
    model = keras.Model(inputs, layer([rows, layers.PackLinks()([inputs["use"], syntax])]))
    assert_close(model(batch), layer(list(tf_graft.pack(batch["vector"], batch["use"]))))


def test_links_may_be_ragged_or_lack_the_batch_axis():
    links, expected = [[2, ROOT, ROOT], [1, ROOT]], [2, 0, 0, 4, 0]
    ragged = tf.ragged.constant([[ROOT, 0, 0], [ROOT, 0]])
    for parents, given in (ragged, tf.ragged.constant(links)), ([ROOT, 0, 0], links[0]):
        rows, syntax = tf_graft.pack(parents, parents)
        found = tf_graft.tree_aggregate(
            tf.range(float(len(rows))), tf_graft.pack_links(given, syntax), "parent"
        )
        assert found.numpy().tolist() == expected[: len(rows)]


@pytest.mark.parametrize("trace", [False, True])
@pytest.mark.parametrize(
    ("links", "message"),
    [
        ([[ROOT, ROOT, PAD], [ROOT] * 3], r"PAD exactly where(.|\n)*0 2"),
        ([[ROOT] * 3, [ROOT] * 3], r"PAD exactly where(.|\n)*1 2"),
        ([[ROOT] * 3], "links must have shape"),
        ([[ROOT] * 3 + [PAD], [ROOT, 0, PAD, PAD]], "links must have shape"),
        ([[ROOT] * 3, [1, 0, PAD]], "item 1.*cycle"),
        ([[ROOT] * 3, [ROOT, 2, PAD]], "item 1.*padding"),
    ],
)
def test_links_that_do_not_suit_the_forest(links, message, trace):
    def run(parents, links):
        return tf_graft.pack_links(links, tf_graft.pack(parents, parents)[1])

    if trace:
        run = tf.function(run, input_signature=[tf.TensorSpec([None, None], tf.int32)] * 2)
    with pytest.raises(BAD_INPUT, match=message):
        run(PARENTS, np.int32(links))


def test_the_layer_says_what_it_takes():
    inputs = [keras.Input((None,), dtype="int32") for _ in range(2)]
    packed, forest = layers.Pack()(inputs)
    with pytest.raises(ValueError, match="not packed"):
        layers.PackLinks()([packed, forest])
    with pytest.raises(TypeError, match="the forest that pack or Pack gave"):
        layers.PackLinks()(inputs)
    with pytest.raises(TypeError, match="links must hold integers"):
        layers.PackLinks()([keras.Input((None,)), forest])
