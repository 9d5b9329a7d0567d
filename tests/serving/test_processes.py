"""Predictors in other processes: pickled, and after a fork."""

import pickle

import numpy as np
import pytest

import graft_trees
import tf_graft
from support import predictors
from support.checks import run_python
from support.paths import PROJECT

ONNX = PROJECT / "tests/data/serving/version_1.onnx"
SOURCES = ["x = 1", "while x: f(x)"]
FORK = """
import os, signal, sys, time
{load}
expected = served(["x = 1\\n" * 5000])
time.sleep(0.5)  # The helper threads fall asleep.
for is_used in False, True:
    if not (child := os.fork()):
        signal.alarm(20)
        try:
            print(is_used and (served(["x = 1\\n" * 5000]) == expected).all())
        except RuntimeError as error:
            print(error)
        sys.stdout.flush()
        del served
        {leave}(0)
    assert os.waitpid(child, 0)[1] == 0
print((served(["x = 1\\n" * 5000]) == expected).all())
"""
POOL = """
import multiprocessing, tensorflow as tf, tf_graft
def predict(sources):
    return tf_graft.Predictor.load("saved")(sources)
{before}
with multiprocessing.get_context("fork").Pool(1) as pool:
    try:
        print(pool.apply_async({task}, [["x"]]).get(120).shape)
    except RuntimeError as error:
        print(error)
"""


def own_reader(source):
    return predictors.READER(source.strip("#"))


@pytest.mark.parametrize("reader", [predictors.READER, own_reader])
def test_predictors_are_pickled_after_use(reader):
    for served in (
        tf_graft.Predictor(predictors.encoder_model(), predictors.LOOKUP, reader),
        graft_trees.OnnxPredictor(ONNX, own_reader if reader is own_reader else None),
    ):
        expected, copy = served(SOURCES), pickle.loads(pickle.dumps(served))
        np.testing.assert_array_equal(copy(SOURCES), expected)
        assert copy.reader == served.reader


def test_an_onnx_predictor_works_after_a_fork_and_lets_the_child_exit():
    load = f"import graft_trees; served = graft_trees.OnnxPredictor({str(ONNX)!r}, threads=4)"
    assert run_python("-c", FORK.format(load=load, leave="sys.exit")) == "False\nTrue\nTrue\n"


@pytest.mark.slow
def test_a_predictor_raises_after_a_fork(tmp_path):
    served = tf_graft.Predictor(predictors.encoder_model(), predictors.LOOKUP, predictors.READER)
    served.save(tmp_path / "saved")
    load = "import tf_graft; served = tf_graft.Predictor.load('saved')"
    printed = run_python("-c", FORK.format(load=load, leave="os._exit"), cwd=tmp_path)
    _, in_the_child, in_the_parent = printed.splitlines()
    assert ("Load the predictor after the fork" in in_the_child, in_the_parent) == (True, "True")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("in_the_parent", "task", "works"),
    [
        ("", "predict", True),
        ("tf.ones(1)", "predict", False),
        ("served = tf_graft.Predictor.load('saved')", "served", False),
    ],
)
def test_a_forked_pool_never_hangs(tmp_path, in_the_parent, task, works):
    served = tf_graft.Predictor(predictors.encoder_model(), predictors.LOOKUP, predictors.READER)
    served.save(tmp_path / "saved")
    printed = run_python("-c", POOL.format(before=in_the_parent, task=task), cwd=tmp_path)
    assert ("(1, 3)" if works else "Load the predictor after the fork") in printed
