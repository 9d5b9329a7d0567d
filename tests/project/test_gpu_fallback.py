"""What changes when there is a GPU. TensorFlow's list of devices is made to show one."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_graft
from tf_graft import gpu_fallback, layers
from tf_graft.gpu_fallback import CudaBuild, diagnose

CUDA_12 = CudaBuild((12, 9), (12, 9), [(6, 0), (7, 0), (7, 5), (8, 0), (8, 9), (9, 0)])
CUDA_13 = CudaBuild((13, 0), (13, 0), CUDA_12.architectures[2:])
OBSTACLES = {
    "no CUDA": (None, (8, 0), "built without CUDA. Put the nvcc of CUDA 12 on the PATH"),
    "old driver": (CUDA_13._replace(driver=(12, 4)), (8, 0), "only 12.4. Update the driver"),
    "old card": (CUDA_13, (7, 0), "capability 7.0, only for 7.5, .* Set CUDA_ARCHS=70"),
    "PTX too new": (CUDA_12._replace(driver=(12, 8)), (12, 0), "Set CUDA_ARCHS=120"),
}
PARENTS = np.array([[-1, 0, 0, 1], [-1, 0, -2, -2]], "int32")
NODES = np.random.default_rng(0).normal(size=(2, 4, 3)).astype("float32")


@pytest.fixture
def pretend(monkeypatch):
    def forget():
        gpu_fallback._obstacle.cache_clear()
        gpu_fallback._warn_once.cache_clear()

    def show(build, card, visible=True):
        gpus = [tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")]
        details = {"compute_capability": card}
        monkeypatch.setattr(tf.config, "list_physical_devices", lambda *_: gpus)
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda *_: gpus * visible)
        monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: details)
        monkeypatch.setattr(gpu_fallback, "cuda_build", lambda: build)
        forget()

    yield show
    forget()


def compiled_model(**options):
    nodes, parents = keras.Input((None, 3)), keras.Input((None,), dtype="int32")
    pooled = layers.TreePool()([layers.TreeConv(4)([nodes, parents]), parents])
    model = keras.Model([nodes, parents], keras.layers.Dense(1)(pooled))
    model.compile(keras.optimizers.SGD(0.01), "mse", **options)
    return model


def devices_of_our_ops():
    @tf.function
    def step(nodes, parents):
        with tf.device("/device:GPU:0"), tf.GradientTape() as tape:
            tape.watch(nodes)
            pooled = tf_graft.tree_pool(nodes, parents)
            return tape.gradient(pooled, nodes)

    graph = step.get_concrete_function(NODES, PARENTS).graph
    return [op.device for op in graph.get_operations() if op.type.startswith("Graft")]


@pytest.mark.parametrize("name", OBSTACLES)
def test_a_model_trains_on_the_cpu_after_one_warning(name, pretend):
    build, card, message = OBSTACLES[name]
    pretend(build, card)
    with pytest.warns(RuntimeWarning, match=message) as caught:  # noqa: PT031
        model = compiled_model()
        losses = model.fit([NODES, PARENTS], np.ones(2), epochs=3, verbose=0).history["loss"]
        devices = devices_of_our_ops()
    assert sum("tf-graft" in str(each.message) for each in caught) == 1
    assert not model.jit_compile
    assert losses[-1] < losses[0]
    assert devices == ["/device:CPU:0"] * 2


@pytest.mark.parametrize(("build", "visible"), [(CUDA_12, True), (None, False)])
def test_a_usable_or_hidden_gpu_changes_nothing(build, visible, pretend):
    pretend(build, (8, 6), visible)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        assert compiled_model().jit_compile
        assert devices_of_our_ops() == ["/device:GPU:0"] * 2


class CallsFunctions(keras.Model):
    """Holds none of the package's layers, so Keras cannot know that it should leave XLA off."""

    def __init__(self, prepare):
        super().__init__()
        self.prepare, self.dense = prepare, keras.layers.Dense(1)

    def call(self, inputs):
        return self.dense(tf_graft.tree_pool(*self.prepare(*inputs), "sum"))


def compiles(model, batch):
    """Whether a step of the model, traced as `predict` traces it, holds a function for XLA."""
    graph = model.predict_function.get_concrete_function([(batch,)]).graph.as_graph_def()
    return any(each.attr["_XlaMustCompile"].b for each in graph.library.function)


RAGGED = tuple(tf.RaggedTensor.from_tensor(each, lengths=[4, 2]) for each in (NODES, PARENTS))
UNFIT_FOR_XLA = {
    "pack": (tf_graft.pack, (NODES, PARENTS)),
    "share": (lambda *given: tf_graft.share(*tf_graft.pack(*given)), (NODES, PARENTS)),
    "ragged": (lambda *given: given, RAGGED),
}


@pytest.mark.parametrize("steps_per_execution", [1, 2])
@pytest.mark.parametrize("name", UNFIT_FOR_XLA)
def test_a_plain_compile_works_where_xla_would_not(name, steps_per_execution, pretend):
    pretend(CUDA_12, (8, 6))
    prepare, batch = UNFIT_FOR_XLA[name]
    model = CallsFunctions(prepare)
    model.compile(keras.optimizers.SGD(0.01), "mse", steps_per_execution=steps_per_execution)
    assert model.jit_compile
    model.make_predict_function()  # While Keras still means to compile.
    dataset = tf.data.Dataset.from_tensors((batch, np.ones((2, 1), "f4"))).repeat(2)
    losses = model.fit(dataset, epochs=2, validation_data=dataset, shuffle=False, verbose=0).history
    assert not model.jit_compile
    assert not compiles(model, batch)
    sums = (NODES * (PARENTS != tf_graft.PAD)[..., None]).sum(1)
    expected = sums @ model.dense.kernel.numpy() + model.dense.bias.numpy()
    np.testing.assert_allclose(model.predict(dataset, verbose=0)[:2], expected, atol=1e-5)
    assert losses["val_loss"][-1] == pytest.approx(np.mean((expected - 1) ** 2), rel=1e-4)


@pytest.mark.parametrize(("build", "compiled"), [(CUDA_12, True), (None, False)])
@pytest.mark.filterwarnings("ignore:tf-graft runs its ops on the CPU")
def test_functions_on_padded_input_keep_xla_unless_they_fall_back(build, compiled, pretend):
    pretend(build, (8, 6))
    model = CallsFunctions(lambda *given: given)
    model.compile("sgd", "mse")
    model.make_predict_function()
    assert compiles(model, (NODES, PARENTS)) == model.jit_compile == compiled


def test_int32_labels_stay_on_the_host(pretend):
    pretend(CUDA_12, (8, 6))

    @tf.function
    def prepare(labels, nodes, parents):
        return tf_graft.share(*tf_graft.pack([labels, nodes], parents))

    graph = prepare.get_concrete_function(RAGGED[1], *RAGGED).graph
    moves = [op for op in graph.get_operations() if op.type in ("GatherV2", "Bitcast")]
    placed = {(op.inputs[0].dtype, op.device) for op in moves}
    assert placed == {(tf.int32, "/device:CPU:0"), (tf.float32, "")}


def test_a_machine_with_no_gpu_keeps_xla(monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda *_: [])
    monkeypatch.setattr(gpu_fallback, "cuda_build", lambda: None)
    assert compiled_model(jit_compile=True).jit_compile


def test_machine_code_serves_later_cards_of_its_major_version_and_ptx_the_rest():
    assert diagnose(CUDA_12._replace(driver=(12, 0)), [(6, 1), (8, 6), (9, 0)]) is None
    assert diagnose(CUDA_12, [(12, 0)]) is None
    assert "capability 8.0" in diagnose(CUDA_12._replace(architectures=[(8, 6)]), [(8, 6), (8, 0)])


@pytest.mark.skipif(not tf_graft.has_cuda(), reason="The library was built without CUDA")
def test_the_library_reports_what_it_was_built_for():
    build = gpu_fallback.cuda_build()
    assert build.version[0] in (12, 13)
    assert build.architectures
    with open(tf_graft.library_path(), "rb") as library:
        code = library.read()
    for major, minor in build.architectures:
        assert f"-arch sm_{major}{minor} ".encode() in code
