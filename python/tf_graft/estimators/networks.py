"""The estimators' tree models, and how they are trained."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tqdm import tqdm

from graft_trees import Spec, Tree
from tf_graft import fit, layers, optimizers

Inputs = dict[str, keras.KerasTensor]
Seeds = Iterator[int]
"""Every random layer gets a seed of its own, so that `fit` leaves the global generators alone."""

FEWEST_STEPS = 60
_WIDTH = 64
_NODES_OF_WORK = 2**26


def seeds_from(*numbers: int) -> Seeds:
    return itertools.count(int(np.random.default_rng(numbers).integers(2**30)))


def epochs_for(nodes: int, most: int = 100) -> int:
    """Small data is seen often, and large data five times, unless even that is very much."""
    share = _NODES_OF_WORK / nodes
    return min(max(round(math.sqrt(share)), min(round(4 * share), 5), 1), most)


def dense(units: int, seeds: Seeds, activation: str | None = None) -> keras.Layer:
    start = keras.initializers.GlorotUniform(next(seeds))
    return keras.layers.Dense(units, activation, kernel_initializer=start)


def views(spec: Spec, inputs: Inputs, units: int, seeds: Seeds, width: int = _WIDTH) -> list[Any]:
    """Returns one or more vectors for each tree, which later layers treat as separate models."""
    if spec.means:
        return [_stack(spec, inputs, units, seeds)]

    def encoder(depth: int) -> keras.Layer:
        return layers.TreeEncoder(
            len(spec.vocabularies["labels"]),
            width,
            units,
            depth,
            use_bias=False,
            embeddings_initializer=keras.initializers.RandomUniform(-0.05, 0.05, next(seeds)),
            kernel_initializer=keras.initializers.GlorotUniform(next(seeds)),
        )

    labels, parents = inputs["labels"], inputs["parents"]
    pooled = [encoder(3)([labels, tree]) for tree in (parents, layers.Outline()(parents))]
    return [keras.layers.BatchNormalization(momentum=0.9)(each) for each in pooled]


def _stack(spec: Spec, inputs: Inputs, units: int, seeds: Seeds) -> Any:
    """`TreeEncoder` sees only labels, so trees with numbers get convolutions on all fields."""
    x, forest, _ = layers.EmbedNodes(
        spec,
        _WIDTH,
        embeddings_initializer=keras.initializers.RandomNormal(0, 0.3, next(seeds)),
        kernel_initializer=keras.initializers.GlorotUniform(next(seeds)),
    )(inputs)
    x = keras.layers.Dropout(0.1, seed=next(seeds))(x)
    for _ in range(3):
        start = keras.initializers.GlorotUniform(next(seeds))
        mixed = layers.TreeConv(_WIDTH, weighting="tbcnn", kernel_initializer=start)([x, forest])
        x = x + layers.TreeNormalization(activation="relu")([mixed, forest])
    x = dense(units // 2, seeds, "relu")(x)
    return keras.layers.Concatenate()([layers.TreePool(m)([x, forest]) for m in ("max", "mean")])


def outputs_of(model: keras.Model, spec: Spec, trees: list[Tree]) -> NDArray[np.float32]:
    """Runs eagerly, since tracing would take longer than these few batches."""
    order = np.argsort(list(map(len, trees)), kind="stable")
    batches = spec.dataset([trees[each] for each in order], batch_size=256)
    return np.concatenate([model(inputs) for (inputs,) in batches])[np.argsort(order)]


class Training:
    """One schedule of the learning rate, over which the data may change.

    Args:
        model: Its weights are trained in place.
        loss: Gives a loss for each example.
        steps: How many batches all the runs will have together.
        weight_decay: That of Adam.
        title: For the progress bar, or `None` for none.
        strategy: A `tf.distribute` strategy, or `None`.
    """

    def __init__(
        self,
        model: keras.Model,
        loss: Callable[[Any, Any], Any],
        steps: int,
        weight_decay: float,
        title: str | None,
        strategy: Any,
    ) -> None:
        self._model, self._strategy = model, strategy
        self._progress = _Progress(tqdm(desc=title, total=steps, unit=" steps", disable=not title))
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, steps - steps // 20, warmup_target=4e-3, warmup_steps=steps // 20
        )
        with contextlib.nullcontext() if strategy is None else strategy.scope():
            # The model that ships must not belong to a strategy, so a copy is trained.
            self._trained = model if strategy is None else model.from_config(model.get_config())
            optimizer = optimizers.Adam(rate, weight_decay=weight_decay)
            self._trained.compile(optimizer, loss, steps_per_execution=16, jit_compile=False)
        self._trained.set_weights(model.get_weights())

    def __enter__(self) -> "Training":
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.bar.close()

    def run(self, batches: Callable[..., tf.data.Dataset], size: int, epochs: int = 1) -> None:
        """`batches` takes the `batch_size` and the `shard` of `Spec.dataset`."""
        # Keras starts a dataset anew for each epoch, which takes longer than a small epoch does.
        options: dict[str, Any] = {"verbose": 0, "callbacks": [self._progress]}
        if self._strategy is None:
            self._model.fit(batches(batch_size=size).repeat(epochs), shuffle=False, **options)
            return

        def part(shard: tuple[int, int]) -> tf.data.Dataset:
            return batches(batch_size=max(-(-size // shard[1]), 2), shard=shard).repeat(epochs)

        fit(self._trained, part, **options)
        self._model.set_weights(self._trained.get_weights())


class _Progress(keras.callbacks.Callback):
    def __init__(self, bar: Any) -> None:
        super().__init__()
        self.bar = bar

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self.bar.update(int(self.model.optimizer.iterations.numpy()) - self.bar.n)

    def on_train_end(self, logs: Any = None) -> None:
        self.on_train_batch_begin(0)
