import importlib
import sys

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import tf_graft
from support.checks import assert_close, rngs
from support.forests import SHAPES, random_batch
from support.layer_check import dtype_policy
from support.tree_items import items_of, real_rows
from tf_graft import PAD, ROOT, layers
from tf_graft.exporting.onnx.translations import TRANSLATIONS


def exported(model, folder, **options):
    """Returns a function from the named inputs to the named outputs."""
    tf_graft.export(model, folder / "model.onnx", format="onnx", **options)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    names = [each.name for each in session.get_outputs()]
    return lambda **inputs: dict(zip(names, session.run(names, inputs), strict=True))


def of_function(function, shape=(None,), dtype="float32"):
    class Call(keras.Layer):
        def call(self, x):
            return function(x)

    x = keras.Input(shape, dtype=dtype, name="x")
    return keras.Model(x, Call()(x))


@pytest.fixture(scope="module", params=["parents", "edges"])
def trees(request, tmp_path_factory):
    """Padded nodes with parents, and packed ones with edges."""
    edges, options = request.param == "edges", {"tree_format": request.param}
    x = keras.Input((None, 2), name="x")
    tree = keras.Input((None, 2) if edges else (None,), dtype="int32", name="tree")
    pair = layers.Pack(**options)([x, tree]) if edges else [x, tree]
    cell = keras.layers.GRUCell(2, dropout=0.5)
    per_node = (
        layers.TreeConv(3, 6, **options, padded=True)(pair),
        layers.TreeRNN(cell, **options, padded=True)(pair),
    )
    outputs = [layers.Unpack()([each, pair[1]]) if edges else each for each in per_node]
    model = keras.Model([x, tree], [*outputs, layers.TreePool(**options, padded=True)(pair)])
    specs = [[tf.TensorSpec(each.shape, each.dtype) for each in model.input]]
    run = exported(model, tmp_path_factory.mktemp("trees"))
    return request.param, tf.function(model, input_signature=specs), run


@given(rng=rngs, batch=st.integers(0, 3), rows=st.integers(0, 20), shape=st.sampled_from(SHAPES))
def test_any_batch_gives_the_models_outputs(trees, rng, batch, rows, shape):
    tree_format, model, run = trees
    tree = np.int32(random_batch(rng, batch, rows, tree_format, shape))
    x = np.float32(rng.normal(size=(batch, rows, 2)))
    x[~real_rows(items_of(tree, tree_format, rows), rows).reshape(batch, rows)] = np.nan
    assert_close(list(run(x=x, tree=tree).values()), model([x, tree]))


def test_bad_trees_are_errors_that_name_the_cause(trees):
    tree_format, _, run = trees
    bad_trees = {
        "parents": [
            ([ROOT, 3, 0], "out of range"),
            ([ROOT, -3, 0], "out of range"),
            ([ROOT, 2, 1], "cycle"),
            ([ROOT, PAD, 1], "which is padding"),
            ([ROOT, 0], "one parent for each node"),
        ],
        "edges": [
            ([[0, 1]], "ids start at 1"),
            ([[1, 3], [2, 3]], "two parents"),
            ([[1, 2], [2, 1]], "cycle"),
        ],
    }
    for tree, message in bad_trees[tree_format]:
        with pytest.raises(InvalidArgument, match=message):
            run(x=np.ones((1, 3, 2), "float32"), tree=np.int32([tree]))


def test_loops_carry_only_what_changes(tmp_path):
    def halve(x):
        return tf.while_loop(lambda y: tf.reduce_sum(y) > 1, lambda y: [y * x / 2], [x])[0]

    run = exported(of_function(halve), tmp_path)
    assert run(x=np.float32([[1, 1, 1]]))["output_0"].tolist() == [[0.25] * 3]
    (loop,) = (x for x in onnx.load(tmp_path / "model.onnx").graph.node if x.op_type == "Loop")
    assert len(loop.output) == 1


def test_the_models_own_assertions_are_kept(tmp_path):
    def checked(x):
        tf.debugging.Assert(tf.reduce_all(x < 5), ["too large:", x])
        with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(x > 0), ["too small"])]):
            return tf.identity(x) + 1

    run = exported(of_function(checked), tmp_path)
    assert run(x=np.float32([[1]]))["output_0"] == 2
    for value, message in (9, "too large"), (-1, "too small"):
        with pytest.raises(InvalidArgument, match=message):
            run(x=np.float32([[value]]))


def test_our_translations_equal_tensorflows_ops(tmp_path):
    def many(x):
        whole, rows = tf.cast(x, tf.int32), tf.transpose(x)
        ids = tf.minimum(whole[0], 2)
        return [
            *(whole // 4, whole % 4, whole // -4, x // 4, x % 4),
            *(tf.math.erfc(x), tf.math.expm1(x), tf.math.log1p(tf.abs(x))),
            tf.where(x > 0, x, x / 0 * 0),
            *(whole + 2**26 > 2**26, whole + 2**26 < 2**26, tf.cast(whole, tf.int16) < 3),
            tf.compat.v1.where(rows[:, 0] > 0, rows, -rows),
            tf.reshape(x[:, :0], tf.shape(rows[:0])),
            tf.broadcast_dynamic_shape(tf.shape(x[:, None]), tf.shape(rows[:, :1])),
            tf.math.unsorted_segment_sum(rows, ids, 4),
            tf.math.unsorted_segment_max(rows, ids, 4),
            tf.math.unsorted_segment_sum(x, tf.minimum(whole, 2), 4),
            *(*tf.math.top_k(x, 2), *tf.math.top_k(whole, 0)),
            *(tf.roll(x, -1, 0), tf.roll(x, [1, 8], [0, -1]), tf.roll(x[:0], 1, 0)),
        ]

    x = np.float32([[-7, -1.5, 1e-9, 1, 2.5, 9], [3, 4, 5, -6, 7, 8]])
    outputs = exported(of_function(many), tmp_path)(x=x).values()
    for index, (output, expected) in enumerate(zip(outputs, many(tf.constant(x)), strict=True)):
        # Only erfc loses its smallest values.
        np.testing.assert_allclose(output, expected, 1e-5, 1e-6 * (index == 5), strict=True)


def test_ragged_inputs_and_named_outputs_in_mixed_precision(tmp_path):
    with dtype_policy("mixed_float16"):
        x = keras.Input((None, 2), ragged=True, name="x")
        tree = keras.Input((None,), dtype="int32", ragged=True, name="tree")
        nodes = layers.TreeConv(3)([x, tree])
        model = keras.Model([x, tree], {"nodes": nodes, "all": layers.TreePool()([nodes, tree])})
    tree = tf.ragged.constant([[ROOT, 0, 0], [], [ROOT]])
    x = tree.with_values(tf.reshape(tf.range(8.0), [4, 2]))
    splits, expected = x.row_splits.numpy(), model([x, tree])
    outputs = exported(model, tmp_path, example_inputs=[x, tree])(
        x_values=x.values.numpy(),
        x_row_splits=splits,
        tree_values=tree.values.numpy(),
        tree_row_splits=splits,
    )
    assert_close(outputs["all"], expected["all"])
    assert_close(outputs["nodes_values"], expected["nodes"].values)
    assert outputs["nodes_row_splits"].tolist() == splits.tolist()


def test_a_sequential_that_takes_a_list_needs_its_signature(tmp_path):
    model = keras.Sequential([layers.Pack(), layers.TreePool("sum")])
    x, tree = np.float32([[[1], [2], [4]]]), np.int32([[ROOT, 0, PAD]])
    specs = [[tf.TensorSpec([None, None, 1], name="x"), tf.TensorSpec([None, None], "int32", "t")]]
    with pytest.raises(ValueError, match="no weights yet"):
        exported(model, tmp_path, input_signature=specs)
    model([x, tree])
    with pytest.raises(ValueError, match="Pass input_signature"):
        exported(model, tmp_path)
    assert exported(model, tmp_path, input_signature=specs)(x=x, t=tree)["output_0"] == 3


def test_a_model_that_refuses_made_up_inputs_needs_an_example(tmp_path):
    model = of_function(lambda x: tf.gather(x, [99], axis=1))
    with pytest.warns(UserWarning, match="pass example_inputs"):
        exported(model, tmp_path)
    with pytest.raises(ValueError, match=r"refuses example_inputs: .*99"):
        exported(model, tmp_path, example_inputs=[[1.0]])
    with pytest.raises(ValueError, match="example_inputs do not suit"):
        exported(model, tmp_path, example_inputs=[1.0])
    x = np.arange(100, dtype="float32")[None]
    for example in x, {"x": x}:
        assert exported(model, tmp_path, example_inputs=example)(x=x)["output_0"] == 99


def stateful():
    calls = keras.Variable(0.0)

    def count(x):
        calls.assign_add(1)
        return x * calls

    return of_function(count)


def traced_earlier():
    traced = tf.function(tf_graft.positional_encoding).get_concrete_function(tf.TensorSpec(None))
    return of_function(traced, (3, 2))


def looks_up():
    x = keras.Input((None,), dtype="int32")
    return keras.Model(x, keras.layers.IntegerLookup(vocabulary=[1, 2])(x))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: of_function(tf.math.digamma), "no form of these ops of the model: Digamma"),
        (lambda: of_function(lambda x: tf.random.normal(tf.shape(x))), "is not the model's"),
        (lambda: of_function(lambda x: tf.tanh(tf.cast(x, "bfloat16"))), "export in float32"),
        (stateful, "keeps no state"),
        (traced_earlier, "calls GraftPositionalEncoding from"),
        (looks_up, "lookup tables"),
    ],
)
def test_a_failed_export_leaves_no_file(tmp_path, make, message):
    with pytest.raises(ValueError, match=message):
        exported(make(), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_wrong_translation_is_caught_and_spares_the_earlier_file(tmp_path, monkeypatch):
    model = of_function(lambda x: -x // 2, dtype="int32")
    exported(model, tmp_path)
    before = (tmp_path / "model.onnx").read_bytes()

    def truncate(graph, node, *_):
        node.type = "Div"

    monkeypatch.setitem(TRANSLATIONS, "FloorDiv", truncate)
    with pytest.raises(ValueError, match="it has 0 where the model has -1"):
        exported(model, tmp_path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]


def test_bad_arguments(tmp_path):
    model = of_function(tf.abs)
    with pytest.raises(ValueError, match="format"):
        tf_graft.export(model, tmp_path / "model", format="litert")
    with pytest.raises(ValueError, match="example_inputs serve only"):
        tf_graft.export(model, tmp_path / "model", example_inputs=[[1.0]])
    with pytest.raises(IsADirectoryError, match="one file"):
        tf_graft.export(model, tmp_path, format="onnx")
    with pytest.raises(TypeError, match="must be a Keras model"):
        exported(tf.abs, tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.warns(UserWarning, match="will be a SavedModel"):
        tf_graft.export(model, tmp_path / "model.onnx")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    monkeypatch.delitem(sys.modules, "tf_graft.exporting.onnx")
    with pytest.raises(ImportError, match="pip install tf2onnx`"):
        importlib.import_module("tf_graft.exporting.onnx")
