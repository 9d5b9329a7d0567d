"""`tf_graft.fit` gives one device's results on any number of them."""

import contextlib
import json
import os
import socket
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_graft
from support import distributed
from support.checks import run_python
from support.distributed import NODE_TARGETS, TARGETS, TREES, batches, build
from support.paths import PROJECT
from support.programs import KINDS

SCRIPT, PATH = ("-m", "support.distributed"), {"PYTHONPATH": str(PROJECT / "tests")}


@pytest.fixture(scope="module")
def alone():
    return distributed.train(tf.distribute.get_strategy())


def assert_same(found, expected, epochs=3):
    for ours, theirs in zip(found["weights"], expected["weights"], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert found["history"].keys() == expected["history"].keys()
    for name, values in found["history"].items():
        np.testing.assert_allclose(values, expected["history"][name][-epochs:], 1e-4, err_msg=name)


def test_one_device_takes_keras_steps_and_reports_the_mean_over_all_nodes(alone):
    model = build()
    history = model.fit(batches((0, 1)), epochs=3, shuffle=False, verbose=0).history
    for ours, theirs in zip(alone["weights"], model.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert history.keys() == {name for name in alone["history"] if not name.startswith("val_")}
    for name in "tree_mae", "nodes_accuracy":
        np.testing.assert_allclose(alone["history"][name], history[name], 1e-5, err_msg=name)

    outputs, weights = model(distributed.SPEC.batch(TREES)), np.linspace(0.5, 2, len(TREES))
    tags = np.concatenate(NODE_TARGETS["nodes"])
    of_nodes = -np.log(outputs["nodes"].numpy()[np.arange(len(tags)), tags])
    expected = np.mean(weights * np.ravel(outputs["tree"] - TARGETS["tree"]) ** 2)
    of_nodes = np.mean(np.repeat(weights, distributed.SIZES) * of_nodes)
    expected += 2 * of_nodes + sum(model.losses)
    assert alone["history"]["val_nodes_loss"][-1] == pytest.approx(of_nodes, 1e-5)
    assert alone["history"]["val_loss"][-1] == pytest.approx(float(expected), 1e-5)


def test_a_callback_stops_it_and_the_bar_shows(capsys):
    stop = keras.callbacks.EarlyStopping("loss", min_delta=9, mode="min")
    assert tf_graft.fit(build(), batches, epochs=9, callbacks=[stop]).epoch == [0, 1]
    assert "3/3" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (batches((0, 1)), "function from a shard"),
        (lambda shard: TREES, "must give a tf.data.Dataset"),
        (lambda shard: batches(shard).repeat(), "never ends"),
        (lambda shard: batches(shard).take(0), "without batches"),
    ],
)
def test_bad_batches(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tf_graft.fit(build(), given, verbose=0)


def test_ignored_targets_do_not_count_in_the_mean_of_a_subclassed_model():
    class Both(keras.Model):
        def call(self, x):
            return x, x

    x, tags = np.log(np.float32([[1, 1], [1, 3], [1, 7], [1, 1]])), np.int32([0, -1, 0, 0])
    rows = tf.data.Dataset.from_tensor_slices((x, (tags, x + 1))).batch(2)
    (model := Both())(x)
    model.compile("sgd", [keras.losses.SparseCategoricalCrossentropy(True, -1), "mae"])
    history = tf_graft.fit(model, lambda shard: rows, verbose=0).history
    expected = np.log([2, 8, 2]).mean()
    assert history["sparse_categorical_crossentropy_loss"] == pytest.approx([expected])
    assert history["loss"] == pytest.approx([expected + 1])


@pytest.mark.parametrize("name", ["train_step", "test_step"])
def test_a_step_of_the_models_own_is_refused(name):
    model = type("Own", (keras.Sequential,), {name: lambda self, data: {}})()
    model.add(keras.Input((1,)))
    model.add(keras.layers.Dense(1))
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match=f"own {name}"):
        tf_graft.fit(model, batches, validation=batches)


def test_the_model_must_be_compiled():
    with pytest.raises(ValueError, match="compiled"):
        tf_graft.fit(keras.Sequential(), batches)


@pytest.mark.slow
def test_two_devices(alone, tmp_path):
    assert_same(json.loads(run_python(*SCRIPT, cwd=tmp_path, **PATH)), alone)


@pytest.mark.slow
def test_other_losses_and_clipping_on_two_devices():
    losses, (unequal, own, accumulating) = json.loads(run_python(*SCRIPT, "losses", **PATH))
    expected, errors = distributed.other_losses(tf.distribute.get_strategy())
    np.testing.assert_allclose(losses, expected, 1e-5)
    assert not errors
    assert "only 1 of 2 have another" in unequal
    assert "own compute_loss" in own
    assert "cannot accumulate" in accumulating


@contextlib.contextmanager
def two_workers(folder, *second):
    """Each has a folder of its own, as on a machine of its own."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]}
    with contextlib.ExitStack() as stack:
        workers = []
        for index in range(2):
            (own := folder / str(index)).mkdir(exist_ok=True)
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            options = {"cwd": own, "env": os.environ | PATH | {"TF_CONFIG": config}}
            command = sys.executable, *SCRIPT, *second * index
            workers.append(subprocess.Popen(command, stdout=subprocess.PIPE, **options))
            stack.enter_context(workers[-1])
            stack.callback(workers[-1].kill)
        yield workers


def results_of(workers):
    return [json.loads(each.communicate(timeout=240)[0]) for each in workers]


@pytest.mark.slow
def test_two_workers_of_which_only_the_chief_writes(alone, tmp_path):
    with two_workers(tmp_path) as workers:
        for each in results_of(workers):
            assert_same(each, alone)
    assert [sorted(os.listdir(tmp_path / x)) for x in "01"] == [["log.csv", "model.keras"], []]
    saved = keras.saving.load_model(tmp_path / "0/model.keras")
    np.testing.assert_allclose(saved.get_weights()[0], alone["weights"][0], atol=1e-5)


@pytest.mark.slow
def test_a_job_that_loses_a_worker_goes_on_from_its_backup(alone, tmp_path):
    with two_workers(tmp_path, "die") as workers:
        assert workers[1].wait(240) == -9
    with two_workers(tmp_path) as workers:
        for each in results_of(workers):
            assert_same(each, alone, epochs=2)


@pytest.mark.slow
def test_the_estimators_take_a_strategy():
    assert json.loads(run_python(*SCRIPT, "estimators", **PATH)) == [[*KINDS], 1, [*KINDS]]
