"""A model with a target for each tree and one for each node, to train under any strategy.

As a script, it trains as a worker of `TF_CONFIG`'s cluster, or on two devices, and prints JSON.
"""

import json
import os
import signal
import sys

import keras
import numpy as np
import tensorflow as tf

import tf_graft
from tf_graft import layers, trees

# A replica's trees are every other one, so one has far more nodes, and the last batches differ.
SIZES = [12, 2, 9, 3, 15, 1, 7, 2, 11, 4, 8]
TREES = [
    trees.Tree(["abc"[i % 3] for i in range(n)], np.arange(n) // 2 - (np.arange(n) < 1))
    for n in SIZES
]
SPEC = trees.Spec(None, TREES)
TARGETS = {"tree": np.float32(SIZES)[:, None] / 10}
NODE_TARGETS = {"nodes": [np.arange(size) % 2 for size in SIZES]}


def build():
    keras.utils.set_random_seed(0)
    inputs = SPEC.inputs()
    x, forest, _ = layers.EmbedNodes(SPEC, 4)(inputs)
    x = layers.TreeConv(4, activation="tanh", kernel_regularizer="l2")([x, forest])
    tree = keras.layers.Dense(1)(layers.TreePool()([x, forest]))
    model = keras.Model(inputs, {"tree": tree, "nodes": keras.layers.Dense(2, "softmax")(x)})
    model.compile(
        keras.optimizers.SGD(0.1, momentum=0.5),
        {"tree": "mse", "nodes": "sparse_categorical_crossentropy"},
        loss_weights={"tree": 1, "nodes": 2},
        metrics={"tree": "mae", "nodes": "accuracy"},
    )
    return model


def batches(shard):
    options = {"batch_size": 4 // shard[1], "shuffle": False, "shard": shard}
    weights = np.linspace(0.5, 2, len(TREES))
    return SPEC.dataset(TREES, TARGETS, node_targets=NODE_TARGETS, sample_weight=weights, **options)


def train(strategy, callbacks=()):
    with strategy.scope():
        model = build()
    history = tf_graft.fit(
        model, batches, validation=batches, epochs=3, callbacks=callbacks, verbose=0
    )
    return {"history": history.history, "weights": [x.tolist() for x in model.get_weights()]}


class Dying(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if int(self.model.optimizer.iterations.numpy()) == 4:
            os.kill(os.getpid(), signal.SIGKILL)


def _strategy():
    tf.config.set_visible_devices([], "GPU")
    if "TF_CONFIG" in os.environ:
        return tf.distribute.MultiWorkerMirroredStrategy()
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def _estimate(strategy):
    from support.programs import programs
    from tf_graft.estimators import Classifier, Embedder

    (sources, kinds), (new, _) = programs(6), programs(1, seed=1)
    options = {"verbose": 0, "strategy": strategy, "epochs": 30}
    classifier = Classifier("python", **options).fit(sources, kinds, np.arange(18) % 2)
    embedder = Embedder("python", **options).fit(sources, kinds)
    nearest = (embedder.transform(new) @ embedder.transform(sources).T).argmax(1)
    return [
        classifier.predict(new).tolist(),
        classifier.held_out_scores_["trees"],
        [kinds[i] for i in nearest],
    ]


def other_losses(strategy):
    """Trains a padded model with a mask in several ways. Returns the losses, and then errors."""
    ids = np.int32([[1, 2, 1], [2, 0, 0], [1, 1, 0], [1, 0, 0]])
    targets = np.float32([[1, -1, 0], [0, 1, 0], [1, 1, 0], [-1, 0, 0]])[..., None]
    rows, found = tf.data.Dataset.from_tensor_slices((ids, targets)), []

    def part(shard):
        return rows.shard(shard[1], shard[0]).batch(2 // shard[1])

    def compiled(loss, masks=True, kind=keras.Sequential, **options):
        keras.utils.set_random_seed(0)
        with strategy.scope():
            parts = keras.layers.Embedding(3, 2, mask_zero=masks), keras.layers.Dense(2)
            model = kind([keras.Input((None,), dtype="int32"), *parts])
            model.compile(keras.optimizers.SGD(0.1, **options), loss)
        return model

    class OwnLoss(keras.Sequential):
        def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
            return keras.ops.mean(y_pred)

    for model in (
        compiled("mse"),
        compiled(keras.losses.MeanSquaredError("sum")),
        compiled(keras.losses.SparseCategoricalCrossentropy(True, ignore_class=-1)),
        compiled(lambda y, guess: keras.ops.mean((y - guess) ** 2), masks=False),
        compiled("mse", global_clipnorm=0.05),
        compiled("mse", clipvalue=0.01),
    ):
        found += tf_graft.fit(model, part, epochs=2, verbose=0).history["loss"]
    errors = []
    for refused, given in (
        (model, lambda shard: part(shard).take(1 + shard[0])),
        (compiled("mse", kind=OwnLoss), part),
        (compiled("mse", gradient_accumulation_steps=2), part),
    ):
        try:
            tf_graft.fit(refused, given, verbose=0)
        except ValueError as error:
            errors.append(str(error))
    return found, errors


if __name__ == "__main__":
    if "losses" in sys.argv:
        print(json.dumps(other_losses(_strategy())))
    elif "estimators" in sys.argv:
        print(json.dumps(_estimate(_strategy())))
    else:
        files = [
            keras.callbacks.BackupAndRestore("backup"),
            keras.callbacks.CSVLogger("log.csv"),
            keras.callbacks.ModelCheckpoint("model.keras"),
        ]
        print(json.dumps(train(_strategy(), files + [Dying()] * ("die" in sys.argv))))
