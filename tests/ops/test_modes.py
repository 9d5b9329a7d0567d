"""Every op gives the same results however TensorFlow runs it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tf_graft
from specs import CALLS, SPECS
from support.checks import assert_close, finite_bits, run_python, with_gradients
from support.derivatives import differentiated
from support.samples import PARENTS
from tf_graft import ROOT

COMPILED = [name for name, call in CALLS.items() if not call.xla_error]


@pytest.mark.parametrize("shapes", ["static", "unknown sizes", "unknown ranks"])
@pytest.mark.parametrize(
    ("name", "jit_compile"),
    [pytest.param(name, False, id=f"{name}-graph") for name in CALLS]
    + [pytest.param(name, True, id=f"{name}-xla") for name in COMPILED],
)
@pytest.mark.slow
def test_traced_equals_eager(name, jit_compile, shapes):
    run, inputs = differentiated(CALLS[name])
    known = {"static": lambda x: x.shape, "unknown sizes": lambda x: [None] * x.shape.rank}
    specs = [tf.TensorSpec(known.get(shapes, lambda _: None)(x), x.dtype) for x in inputs]
    traced = tf.function(run, input_signature=specs, jit_compile=jit_compile, autograph=False)
    assert_close(traced(*inputs), run(*inputs), 1e-4)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float64], ids=str)
@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.slow
def test_xla_in_the_other_types(name, dtype):
    function, floats, others, _ = CALLS[name]
    inputs = [tf.cast(each, dtype) for each in floats]
    upstream = function(*inputs, *others)

    def run(*inputs):
        return with_gradients(lambda *x: function(*x, *others), inputs, upstream)

    # Chained ops round in between only when they are not fused.
    tolerance = {tf.float16: 4e-3, tf.bfloat16: 3e-2, tf.float64: 1e-7}[dtype]
    assert_close(
        tf.function(run, jit_compile=True, autograph=False)(*inputs), run(*inputs), tolerance
    )


@pytest.mark.parametrize(
    ("family", "name"),
    [(family, name) for family, spec in SPECS.items() for name in spec.calls if name in COMPILED],
)
def test_xla_lowers_all_but_the_custom_calls(family, name):
    run, inputs = differentiated(CALLS[name])
    compiled = tf.function(run, jit_compile=True, autograph=False)
    program = compiled.experimental_get_compiler_ir(*inputs)()
    assert ("custom-call" in program) == SPECS[family].custom_call


@pytest.mark.parametrize("name", [name for name in CALLS if name not in COMPILED])
@pytest.mark.slow
def test_what_xla_cannot_compile_says_why(name):
    run, inputs = differentiated(CALLS[name])
    with pytest.raises(tf.errors.InvalidArgumentError, match=CALLS[name].xla_error):
        tf.function(run, jit_compile=True, autograph=False)(*inputs)


@pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="TensorFlow sees no GPU")
@pytest.mark.parametrize("name", CALLS)
def test_the_gpu_equals_the_cpu(name):
    run, inputs = differentiated(CALLS[name])
    with tf.device("CPU"):
        expected = run(*inputs)
    with tf.device("GPU"):
        results = run(*inputs)
    assert ("GPU" in results[0].device) == tf_graft.has_cuda()
    assert_close(results, expected, 1e-4)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.slow
def test_in_datasets_vectorized_maps_and_jacobians(name):
    function, floats, others, _ = CALLS[name]
    pair = np.stack([floats[0], -floats[0]])

    def run(first):
        return function(first, *floats[1:], *others)

    expected = tf.stack([run(tf.constant(each)) for each in pair])
    assert_close(tf.stack(list(tf.data.Dataset.from_tensor_slices(pair).map(run))), expected)
    assert_close(tf.vectorized_map(run, tf.constant(pair), warn=False), expected)

    first = tf.constant(floats[0])
    with tf.GradientTape() as tape:
        tape.watch(first)
        output = run(first)
    contracted = tf.tensordot(expected[1], tape.jacobian(output, first), output.shape.rank)
    assert_close(contracted, with_gradients(run, [first], expected[1])[1], 1e-4)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.slow
def test_sixteen_threads_at_once(name):
    run, inputs = differentiated(CALLS[name])

    def bits(_):
        return finite_bits(run(*inputs))

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(bits, range(32))) == {bits(None)}


def test_empty_tensors_under_xla():
    @tf.function(jit_compile=True)
    def run(x, tree):
        x = tf_graft.tt_pad(tf_graft.multiply(tf_graft.positional_encoding(x), 2.0), 3)[0]
        return tf_graft.tree_pool(tf_graft.tree_conv(x, tree, tf.ones([2, 3, 4])), tree)

    assert run(tf.ones([0, 5, 2]), tf.ones([0, 5], tf.int32)).shape == [0, 4]
    assert not run(tf.ones([3, 0, 2]), tf.ones([3, 0], tf.int32)).numpy().any()


def test_ragged_trees_under_xla():
    tree = tf.ragged.constant([[ROOT, 0], [], [ROOT]])
    pool = tf.function(tf_graft.tree_pool, jit_compile=True)
    assert pool(tree.with_values([1.0, 2.0, 3.0]), tree, "sum").numpy().tolist() == [3, 0, 3]


def test_a_bad_tree_gives_the_same_error_under_xla():
    pool = tf.function(tf_graft.tree_pool, jit_compile=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match="item 0: node 1 is its own parent"):
        pool(tf.ones([2]), tf.constant([ROOT, 1])).numpy()


def test_a_bad_start_index_gives_nan_under_xla():
    layer = tf_graft.layers.PositionalEncoding(block_size=4)
    run = tf.function(lambda start: layer(tf.ones([3, 2, 2]), start_index=start), jit_compile=True)
    assert np.isnan(run(tf.constant([-1, 2, 3]))).all((1, 2)).tolist() == [True, False, True]


def test_sizes_that_depend_on_data_are_refused_under_xla():
    run = tf.function(lambda x: tf_graft.tt_pad(x[x > 0], 4)[0], jit_compile=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match="needs static shapes"):
        run(tf.constant([1.0, -1.0]))


def test_xla_on_a_function_traced_earlier():
    traced = tf.function(tf_graft.tree_pool).get_concrete_function(tf.ones([3, 4]), PARENTS)
    compiled = tf.function(lambda x, tree: traced(x, tree), jit_compile=True)
    assert compiled(tf.ones([3, 4]), PARENTS).numpy().tolist() == [1, 1, 0]


@pytest.mark.slow
def test_xla_when_the_package_is_imported_late():
    script = """
import tensorflow as tf
tf.function(lambda x: x + 1, jit_compile=True)(tf.ones([2]))
import tf_graft
@tf.function(jit_compile=True)
def run(x, tree, length):
    return tf_graft.tree_pool(tf_graft.tt_unpad(x, length), tree, "sum")
print(float(run(tf.ones([5]), tf.constant([-1, 0]), tf.constant([2], tf.int64))))
"""
    assert run_python("-c", script).strip() == "2.0"
