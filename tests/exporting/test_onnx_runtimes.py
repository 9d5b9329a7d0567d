"""The files are standard ONNX, so runtimes other than ONNX Runtime must agree with the model."""

import keras
import numpy as np
import onnx
import pytest

import tf_graft
from graft_trees.terms import Terms
from support import whole_model
from support.checks import assert_close, run_python
from support.forests import random_parents
from support.onnx_runtimes import OTHER_RUNTIMES, in_onnx_runtime, in_openvino
from tf_graft import PAD, ROOT, layers, trees
from tf_graft.exporting.onnx.tidy import graphs
from tf_graft.layers.sum_terms import SumTerms

pytestmark = pytest.mark.slow

RUN = """
import sys, numpy as np, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
for name in sys.argv[1:]:
    labels, parents = np.load(name)
    np.save(name, session.run(None, {"labels": labels, "parents": parents})[0])
assert not {"tensorflow", "keras", "tf_graft"} & set(sys.modules)
"""


def exported(model, folder):
    tf_graft.export(model, folder / "model.onnx", format="onnx")
    return model, folder / "model.onnx"


def test_a_file_of_every_layer(tmp_path):
    whole = whole_model.build(whole_model.padded_parts, whole_model.packed_parts)
    assert {type(layer).__name__ for layer in whole.layers} >= whole_model.LAYERS
    # Each layer's own columns, so that no error hides in a sum.
    model, path = exported(keras.Model(whole.input, whole.layers[-1].input), tmp_path)
    batches = {f"{size}.npy": whole_model.batch(size, nodes) for size, nodes in [(1, 5), (6, 40)]}
    for name, batch in batches.items():
        np.save(path.with_name(name), batch)
    run_python("-c", RUN, *batches, cwd=path.parent)
    others = [runtime(path) for runtime in OTHER_RUNTIMES]
    for name, (labels, parents) in batches.items():
        found = [run({"labels": labels, "parents": parents})[0] for run in others]
        for each in np.load(path.with_name(name)), *found:
            assert_close(each, model([labels, parents]))

    file = onnx.load(path)
    types = {x.data_type for graph in graphs(file.graph) for x in graph.initializer}
    nodes = [node for graph in graphs(file.graph) for node in graph.node]
    types |= {node.attribute[0].i for node in nodes if node.op_type == "Cast"}
    assert onnx.TensorProto.FLOAT in types
    assert onnx.TensorProto.DOUBLE not in types
    assert {node.domain for node in nodes} == {""}


def test_the_layers_that_take_a_specs_inputs_or_terms(tmp_path):
    programs = [trees.from_python(text) for text in ("f(x, x)", "while x: y = x + 1")]
    spec, terms = trees.Spec(None, programs), Terms.of(programs * 2)
    x, forest, _ = layers.EmbedNodes(spec, 4, share=True)(inputs := spec.inputs())
    pairs = [keras.Input((None, 2), dtype=each, name=each) for each in ("int32", "float32")]
    table = SumTerms(terms, 3)
    outputs = [layers.TreePool()([x, forest]), table(pairs), SumTerms(terms, 8, sketch=True)(pairs)]
    rng = np.random.default_rng(0)
    table.set_weights([rng.normal(size=(len(terms), 3))])
    model, path = exported(keras.Model([*inputs.values(), *pairs], outputs), tmp_path)

    ids = rng.integers([len(terms), 2**20], size=(2, 5, 2), dtype="int32")
    arrays = [*trees.batch(programs, spec.vocabularies["labels"]), ids, np.float32(ids % 7)]
    feed = {each.name: array for each, array in zip(model.inputs, arrays, strict=True)}
    for runtime in OTHER_RUNTIMES:
        assert_close(runtime(path)(feed), model(arrays))


@pytest.fixture(scope="module")
def sorting(tmp_path_factory):
    """Layers whose files sort the nodes, in the general form and in the fast one."""
    inputs = [keras.Input((None, 2), name="x"), keras.Input((None,), dtype="int32", name="tree")]
    outputs = [
        layers.TreeConv(2)(layers.Pack()(inputs)),
        layers.TreeConv(2, padded=True)(inputs),
        layers.TreeAggregate("previous_sibling", padded=True)(inputs),
        layers.TreeAggregate("ancestors", padded=True)(inputs),
    ]
    return exported(keras.Model(inputs, outputs), tmp_path_factory.mktemp("sorting"))


def feed_for(parents):
    parents = np.int32(parents)
    return {
        "x": np.float32(np.random.default_rng(0).normal(size=(*parents.shape, 2))),
        "tree": parents,
    }


@pytest.mark.parametrize("runtime", [in_onnx_runtime, in_openvino])
def test_a_tree_whose_sort_keys_would_not_fit_32_bits(sorting, runtime, rng):
    model, path = sorting
    feed = feed_for([random_parents(rng, 70_000)])
    assert_close(runtime(path)(feed), model(list(feed.values())), 1e-4)


@pytest.mark.parametrize("runtime", OTHER_RUNTIMES)
def test_trees_without_an_edge(sorting, runtime):
    """There is nothing to sort then, and TopK must not be asked for nothing."""
    model, path = sorting
    feed = feed_for([[ROOT, PAD], [ROOT, ROOT]])
    assert_close(runtime(path)(feed), model(list(feed.values())))


def letting_any_index_pass(path):
    """As ONNX Runtime does on a GPU."""
    file = onnx.load(path)
    for node in file.graph.node:
        if node.op_type.startswith("Gather") and "(check" in node.name:
            node.op_type = "Identity"
            del node.input[1:]
    return in_onnx_runtime(file.SerializeToString())


@pytest.mark.parametrize("runtime", [*OTHER_RUNTIMES, letting_any_index_pass])
def test_a_bad_tree_is_an_error(sorting, runtime):
    model, path = sorting
    good = feed_for([[ROOT, 0, 0]])
    for parents in [ROOT, 3, 0], [ROOT, -3, 0], [ROOT, 2, 1], [ROOT, PAD, 1]:
        run = runtime(path)  # After any error, OpenVINO's model may refuse good inputs too.
        assert_close(run(good), model(list(good.values())))
        with pytest.raises(Exception, match=r"(?i)bad tree|index|indices"):
            run(feed_for([parents]))
