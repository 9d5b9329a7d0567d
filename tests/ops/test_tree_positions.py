import keras
import numpy as np
import pytest
import tensorflow as tf

from support.checks import BAD_INPUT, assert_close
from tf_graft import PAD, ROOT, layers, pack, positional_encoding, tree_positions

# Two roots and a gap in the first item, and children before their parents in the last.
PARENTS = [[ROOT, 0, PAD, 0, 3, ROOT], [PAD] * 6, [2, 2, ROOT, PAD, PAD, PAD]]
EXPECTED = {
    "depth": [0, 1, 1, 2, 0, 1, 1, 0],
    "height": [2, 0, 1, 0, 0, 0, 0, 1],
    "rank": [0, 0, 1, 0, 0, 0, 1, 0],
    "index": [0, 1, 3, 4, 5, 0, 1, 2],
}


def forest_of(parents):
    return pack(np.int32(parents), np.int32(parents))[1]


@pytest.mark.parametrize("kind", EXPECTED)
def test_matches_a_count_by_hand(kind):
    forest = forest_of(PARENTS)
    for found in tree_positions(forest, kind), layers.TreePositions(kind)(forest):
        assert (found.dtype, found.numpy().tolist()) == (tf.int32, EXPECTED[kind])


def test_depth_and_fan_out_have_no_limit():
    steps = np.arange(100_000)
    chain, star = forest_of(steps - 1), forest_of(np.minimum(steps - 1, 0))
    assert (tree_positions(chain, "depth").numpy() == steps).all()
    assert (tree_positions(chain, "height").numpy() == steps[::-1]).all()
    assert (tree_positions(star, "rank").numpy()[1:] == steps[:-1]).all()


def test_bad_arguments():
    with pytest.raises(ValueError, match="kind must be one of"):
        tree_positions(forest_of(PARENTS), "width")
    with pytest.raises(TypeError, match="the forest that pack or Pack gave"):
        tree_positions(PARENTS, "depth")


@pytest.mark.parametrize("shape", [(5,), (2, 3), (2, 1, 3), (0,)])
def test_positions_pick_rows_of_the_usual_encoding(rng, shape):
    x, positions = rng.normal(size=(*shape, 7)), rng.integers(50, size=shape)
    expected = x * 7**0.5 + positional_encoding(np.zeros((50, 7))).numpy()[positions]
    assert_close(positional_encoding(x, positions=positions), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positions": [0, 1, 2], "start_index": 0}, "start_index"),
        ({"positions": [0, 1]}, "positions"),
        ({"positions": [[0, 1, 2]]}, "positions"),
        ({"positions": [0, -1, 2]}, "positions"),
        ({"positions": [0.0, 1.0, 2.0]}, "positions"),
    ],
)
def test_bad_positions(options, message):
    with pytest.raises((TypeError, *BAD_INPUT), match=message):
        positional_encoding(tf.ones([3, 4]), **options)


def test_the_layer_needs_positions_for_packed_rows():
    for rows in keras.Input((4,)), tf.ones([3, 4]):
        with pytest.raises(ValueError, match="positions"):
            layers.PositionalEncoding()(rows)
    with pytest.raises(BAD_INPUT, match="block_size"):
        layers.PositionalEncoding(block_size=2)(tf.ones([3, 4]), positions=tf.range(3))


def test_a_trees_encoding_does_not_depend_on_its_batch():
    inputs = [keras.Input((None, 4)), keras.Input((None,), dtype="int32")]
    rows, forest = layers.Pack()(inputs)
    positions = layers.TreePositions("index")(forest)
    model = keras.Model(inputs, layers.PositionalEncoding()(rows, positions=positions))
    x, parents = np.ones((2, 3, 4), "float32"), np.int32([[ROOT, 0, PAD], [ROOT, 0, 0]])
    assert_close(model([x, parents])[2:], positional_encoding(x[1]))
