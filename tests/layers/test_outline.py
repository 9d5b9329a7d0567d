import keras
import numpy as np
import pytest
import tensorflow as tf

from support.forests import PAD, ROOT, random_batch
from tf_graft import layers


def reference(parents):
    is_wrapper = np.bincount(parents[parents >= 0], minlength=len(parents)) == 1

    def above(node):
        while node >= 0 and is_wrapper[node]:
            node = parents[node]
        return node

    return np.where(is_wrapper, PAD, [above(each) for each in parents])


def test_random_forests(rng):
    parents = random_batch(rng, 20, 30)
    model = keras.Sequential([keras.Input((None,), dtype="int32"), layers.Outline()])
    np.testing.assert_array_equal(model.predict(parents, verbose=0), [*map(reference, parents)])


def test_a_long_chain_leaves_its_end():
    assert layers.Outline()(np.arange(-1, 999)[None]).numpy().tolist() == [[PAD] * 999 + [ROOT]]


@pytest.mark.usefixtures("on_cpu")
def test_bad_input():
    with pytest.raises(tf.errors.InvalidArgumentError, match="cycle"):
        layers.Outline()(np.int32([[1, 0]]))
    with pytest.raises(ValueError, match=r"\[B, N\]"):
        layers.Outline()(np.int32([ROOT, 0]))
