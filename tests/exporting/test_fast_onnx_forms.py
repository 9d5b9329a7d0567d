"""The forms that only ONNX files use, against the native ops."""

import itertools

import keras
import numpy as np
import onnxruntime
import pytest

import tf_graft
from support.checks import assert_close
from support.forests import SHAPES, random_batch
from tf_graft import PAD, ROOT, layers
from tf_graft.exporting.onnx import fast_forms

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    keras.utils.set_random_seed(0)
    inputs = [keras.Input((None, 3), name="x"), keras.Input((None,), dtype="int32", name="tree")]
    pair = layers.Pack()(inputs)
    outputs = [
        layers.TreeConv(2, max_depth=depth, weighting=x, bias_initializer="normal")(pair)
        for x, depth in itertools.product(("paddle", "tbcnn"), (2, 3, 4))
    ]
    outputs += [layers.TreeNormalization(scope)(pair) for scope in ("node", "tree")]
    model = keras.Model(inputs, [*outputs, layers.TreePool()(pair)])
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    fitted, fitted_rows = [], fast_forms.fitted_rows
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            fast_forms, "fitted_rows", lambda *x: fitted.append(fitted_rows(*x)) or fitted[-1]
        )
        tf_graft.export(model, path, format="onnx")
    # A layer whose rows do not fit falls back to the general form, which would pass these tests
    # too.
    assert [bool(each) for each in fitted] == [True] * len(model.outputs)
    session = onnxruntime.InferenceSession(path)
    return model, lambda x, tree: session.run(None, {"x": x, "tree": np.int32(tree)})


@pytest.mark.parametrize("shape", SHAPES)
def test_any_numbering_and_any_padding(both, shape, rng):
    native, session = both
    for size in (1, 1), (4, 5), (5, 100), (0, 3), (2, 0):
        tree = random_batch(rng, *size, "parents", shape)
        x = np.float32(np.where((tree == PAD)[..., None], np.nan, rng.normal(size=(*size, 3))))
        assert_close(session(x, tree), native([x, tree]), 1e-4)


def exported(model, folder):
    tf_graft.export(model, folder / "model.onnx", format="onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return lambda *x: session.run(None, dict(zip((i.name for i in model.inputs), x, strict=True)))


@pytest.mark.parametrize("tree_format", ["parents", "edges"])
def test_the_encoder_on_padded_and_empty_items(tree_format, tmp_path, rng):
    shapes = {"labels": (None,), "tree": (None,) if tree_format == "parents" else (None, 2)}
    inputs = [keras.Input(shape, dtype="int32", name=name) for name, shape in shapes.items()]
    options = {"tree_format": tree_format, "bias_initializer": "ones"}
    outputs = [layers.TreeEncoder(5, 3, 4, depth, **options)(inputs) for depth in range(1, 6)]
    session = exported(model := keras.Model(inputs, outputs), tmp_path)
    for size in (1, 1), (5, 100), (0, 3), (2, 0):
        tree = np.int32(random_batch(rng, *size, tree_format))
        tree[1:2] = PAD if tree_format == "parents" else 0
        labels = np.int32(rng.integers(1, 5, size))
        assert_close(session(labels, tree), model([labels, tree]))


class Winners(keras.Layer):
    def call(self, inputs):
        return tf_graft.tree_pool(*tf_graft.pack(*inputs), "max", return_winners=True)[1]


def test_the_first_nan_or_else_the_first_maximum_wins(tmp_path, rng):
    inputs = [keras.Input((None, 3), name="x"), keras.Input((None,), dtype="int32", name="tree")]
    session = exported(keras.Model(inputs, Winners()(inputs)), tmp_path)
    x, tree = np.zeros((2, 70, 3), "float32"), np.full((2, 70), PAD, "int32")
    tree[0, 2:] = ROOT
    x[0, [0, 40, 69], 0], x[0, [5, 50, 66], 1], x[0, :, 2] = 1, [np.inf, np.nan, np.nan], -np.inf
    assert session(x, tree)[0].tolist() == [[40, 50, 2], [-1, -1, -1]]


def test_a_large_mean_and_a_large_item(both, rng):
    native, session = both
    x = np.float32(rng.normal(size=(1, 50_000, 3)) + 1e5)
    tree = np.full((1, 50_000), ROOT, "int32")
    assert_close(session(x, tree)[-3:], native([x, tree])[-3:], 1e-4)


def test_nan_and_infinities_stay_in_their_item(both):
    native, session = both
    x = np.float32([[[1, np.nan, -np.inf], [np.inf, 2, -np.inf]], [[1, 2, 4], [3, 5, 6]]])
    tree = np.int32([[ROOT, 0]] * 2)
    found, expected = session(x, tree), native([x, tree])
    np.testing.assert_array_equal(found[-1], expected[-1])
    assert_close([each[2:] for each in found[:-1]], [each[2:] for each in expected[:-1]])


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ([ROOT, 3, 0], "out of range"),
        ([ROOT, -3, 0], "out of range"),
        ([ROOT, PAD, 1], "parent which is padding"),
        ([ROOT, 1, 0], "cycle or a self-loop"),
        ([ROOT, 2, 1], "cycle or a self-loop"),
        ([ROOT, 0], "must begin with the shape of the tree"),
    ],
)
def test_bad_parents_are_an_error(both, tree, message):
    with pytest.raises(Exception, match=message):
        both[1](np.ones((1, 3, 3), "float32"), [tree])
