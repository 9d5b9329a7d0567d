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
    "old driver": (CUDA_13._replace(driver=(12, 4)), (8, 0), "only 12.4. Update to .* 13.0 .580"),
    "old card": (CUDA_13, (7, 0), "capability 7.0, only for 7.5, .* Set CUDA_ARCHS=70"),
    "PTX too new": (CUDA_12._replace(driver=(12, 8)), (12, 0), "12.9 .575 .* set CUDA_ARCHS=120"),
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
    pooled = layers.TreePool(padded=True)(
        [layers.TreeConv(4, padded=True)([nodes, parents]), parents]
    )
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


class Subclassed(keras.Model):
    def __init__(self, pack):
        super().__init__()
        self.pack, self.dense = pack, keras.layers.Dense(1)

    def call(self, inputs):
        return self.dense(tf_graft.tree_pool(*self.pack(inputs), "sum"))


RAGGED = tuple(tf.RaggedTensor.from_tensor(each, lengths=[4, 2]) for each in (NODES, PARENTS))


def test_the_error_for_pack_under_xla_names_the_layer_that_works(pretend):
    pretend(CUDA_12, (8, 6))
    with_function, with_layer = Subclassed(lambda x: tf_graft.pack(*x)), Subclassed(layers.Pack())
    for model in with_function, with_layer:
        model.compile("sgd", "mse")
    with pytest.raises(tf.errors.InvalidArgumentError, match="use the Pack layer"):
        with_function.fit([NODES, PARENTS], np.ones(2), verbose=0)
    assert np.isfinite(with_layer.fit([NODES, PARENTS], np.ones(2), verbose=0).history["loss"])


def test_a_model_on_ragged_trees_leaves_xla_off(pretend):
    pretend(CUDA_12, (8, 6))
    inputs = [keras.Input((None, 3), ragged=True), keras.Input((None,), dtype="int32", ragged=True)]
    model = keras.Model(inputs, layers.TreePool()(inputs))
    model.compile("sgd", "mse")
    assert not model.jit_compile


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
