"""Trains one model on one device and on two worker processes, with a target for each node."""

import functools
import json
import os
import socket
import subprocess
import sys

import keras
import tensorflow as tf

import tf_graft
from tf_graft import layers, trees

PROGRAMS = [trees.from_python(f"x = {'f(' * n}1{')' * n}") for n in range(16)]
IS_A_CALL = [[float(label == "Call") for label in each.labels] for each in PROGRAMS]
SPEC, BATCH_SIZE = trees.Spec(None, PROGRAMS), 4


def batches(shard: tuple[int, int]) -> tf.data.Dataset:
    """Without shuffling, the workers' batches together are those of one device."""
    options = {"batch_size": BATCH_SIZE // shard[1], "shuffle": False, "shard": shard}
    return SPEC.dataset(PROGRAMS, node_targets=IS_A_CALL, **options)


def train(strategy: tf.distribute.Strategy, name: str) -> None:
    keras.utils.set_random_seed(0)
    with strategy.scope():
        x, forest, _ = layers.EmbedNodes(SPEC, 8)(inputs := SPEC.inputs())
        model = keras.Model(inputs, layers.TreeConv(1, activation="sigmoid")([x, forest]))
        model.compile(keras.optimizers.SGD(2.0), "binary_crossentropy")
    first, *_, last = tf_graft.fit(model, batches, epochs=5, verbose=0).history["loss"]
    print(f"{name} takes the loss from {first:.4f} to {last:.4f}")


def start_two_workers() -> None:
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]}
    configs = ({"cluster": cluster, "task": {"type": "worker", "index": n}} for n in range(2))
    variables = (os.environ | {"TF_CONFIG": json.dumps(each)} for each in configs)
    # The workers finish at the same moment, so on a shared output their lines would run together.
    start = functools.partial(subprocess.Popen, stdout=subprocess.PIPE, text=True)
    workers = [start([sys.executable, __file__], env=each) for each in variables]
    try:
        for worker in workers:
            print(worker.communicate(timeout=300)[0], end="")
            if worker.returncode:
                raise SystemExit("a worker failed")
    finally:
        for worker in workers:
            worker.kill()


if __name__ == "__main__":
    tf.config.set_visible_devices([], "GPU")
    if "TF_CONFIG" in os.environ:
        train(tf.distribute.MultiWorkerMirroredStrategy(), "a worker")
    else:
        train(tf.distribute.get_strategy(), "one device")
        start_two_workers()
