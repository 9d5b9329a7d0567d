"""Trains a tree model on pairs that are alike, against the other trees of their batch."""

import functools
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import scipy.linalg
from keras import ops
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from graft_trees import Spec, Tree
from tf_graft.estimators import networks
from tf_graft.estimators.base import TreeEstimator

Array = NDArray[Any]

_PAIRS_IN_A_BATCH = 128
# The part of all trees that counts as a tree's neighbours, in each round. With few neighbours, or a
# low temperature, the model splits a group of alike trees into many.
_NEIGHBOURHOODS, _MOST_NEIGHBOURS, _TEMPERATURE = (1 / 160, 1 / 80), 100, 0.5
_GROUP, _SIZE, _DIRECTIONS = 200, 512, 200


def unit_vectors(x: Any) -> Any:
    return keras.layers.UnitNormalization()(x)


def from_neighbours(
    estimator: TreeEstimator, spec: Spec, trees: list[Tree], tf_idf: Any
) -> keras.Model:
    """The neighbours come first from TF-IDF's main directions, and then from the model itself."""
    seeds, chance = networks.seeds_from(estimator.seed), np.random.default_rng(estimator.seed)
    inputs = spec.inputs()
    # Labels that are dropped at random keep a rare one from deciding alone.
    kept = keras.layers.Dropout(0.1, seed=next(seeds))(ops.ones_like(inputs["labels"], "float32"))
    noisy = inputs | {"labels": ops.where(kept > 0, inputs["labels"], 1)}
    pooled = ops.hstack(networks.views(spec, noisy, _units(trees, 512), seeds))
    encoder = keras.Model(inputs, networks.dense(_SIZE // 2, seeds)(pooled))

    vectors, rounds = _main_directions(tf_idf, estimator.seed), len(_NEIGHBOURHOODS)
    draws = _draws(estimator, trees, rounds, len(trees))
    with _Pairs(estimator, spec, encoder, _nearest_loss, [draws * len(trees)] * rounds) as pairs:
        for number, part in enumerate(_NEIGHBOURHOODS):
            if number:
                vectors = networks.outputs_of(encoder, spec, trees)
            count = min(math.ceil(part * len(trees)), _MOST_NEIGHBOURS)
            search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(normalize(vectors))
            firsts = np.tile(np.arange(len(trees)), draws)
            picks = chance.integers(count, size=len(firsts))
            seconds = search.kneighbors(return_distance=False)[firsts, picks]
            pairs.learn(trees, firsts, seconds, firsts, next(seeds))
    return encoder


def from_classes(
    estimator: TreeEstimator,
    spec: Spec,
    trees: list[Tree],
    classes: Array,
    training: Array,
    halfway: Callable[[keras.Model], None],
) -> keras.Model:
    """Learns from the `training` places, shows the model to `halfway`, and learns from all."""
    seeds, chance = networks.seeds_from(estimator.seed), np.random.default_rng(estimator.seed)
    inputs = spec.inputs()
    views = networks.views(spec, inputs, _units(trees, 1800), seeds, width=128)
    encoder = keras.Model(inputs, ops.hstack(views))
    stages = training, np.arange(len(trees))
    draws = _draws(estimator, trees, len(stages), len(trees) // 2, more=1)
    drawn = [np.hstack([_pairs(x, classes, chance) for _ in range(draws)]) for x in stages]
    with _Pairs(estimator, spec, encoder, _class_loss, [each.shape[1] for each in drawn]) as pairs:
        for stage, (firsts, seconds) in zip(stages, drawn, strict=True):
            pairs.learn(trees, firsts, seconds, classes[firsts], next(seeds))
            if stage is training:
                halfway(encoder)
    return encoder


class _Pairs(networks.Training):
    """Trains an encoder in stages, which have so many pairs each."""

    def __init__(
        self, estimator: TreeEstimator, spec: Spec, encoder: Any, loss: Any, stages: list[int]
    ) -> None:
        self._spec, pair = spec, (spec.inputs(), spec.inputs())
        model = keras.Model(pair, ops.stack([encoder(each) for each in pair], 1))
        self._size = min(max(stages[-1] // networks.FEWEST_STEPS, 16), _PAIRS_IN_A_BATCH)
        steps = sum(max(each // self._size, 1) for each in stages)
        title = "training" if estimator.verbose else None
        super().__init__(model, loss, steps, 0.0, title, estimator.strategy)

    def __enter__(self) -> "_Pairs":
        return self

    def learn(
        self, trees: list[Tree], firsts: Array, seconds: Array, keys: Array, seed: int
    ) -> None:
        """Pairs with one key are alike too."""
        # A last batch of a few pairs would have nothing to contrast them with.
        kept = len(keys) // self._size * self._size or None
        pairs = [(trees[a], trees[b]) for a, b in zip(firsts, seconds, strict=True)][:kept]
        self.run(functools.partial(self._spec.dataset, pairs, keys[:kept], seed=seed), self._size)


def _main_directions(tf_idf: Any, seed: int) -> Array:
    """A term of one tree joins no trees, and the first direction is what all trees share."""
    shared = tf_idf[:, tf_idf.getnnz(0) > 1]
    rows = normalize(shared) if shared.shape[1] > 1 else tf_idf
    left, sizes, _ = randomized_svd(rows, _DIRECTIONS, n_iter=3, random_state=seed)
    return (left * sizes)[:, 1:]


def _units(trees: list[Tree], most: int) -> int:
    return min(_GROUP * math.ceil(math.sqrt(len(trees)) / 20), most)


def _draws(
    estimator: TreeEstimator, trees: list[Tree], stages: int, pairs: int, more: int = 0
) -> int:
    """How often each tree gets a new partner in one stage, with `more` than the usual epochs."""
    epochs = estimator.epochs or networks.epochs_for(sum(map(len, trees)), most=24) + more
    fewest = 1 if estimator.epochs else 16 * networks.FEWEST_STEPS // (stages * pairs)
    return max(round(epochs / stages), fewest, 1)


def _pairs(places: Array, classes: Array, chance: np.random.Generator) -> Array:
    """Pairs the places within their classes, at random. One that is left over pairs with itself."""
    order = places[np.lexsort([chance.random(len(places)), classes[places]])]
    runs = np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)
    even = [np.resize(run, len(run) + len(run) % 2) for run in runs]
    return np.concatenate(even).reshape(-1, 2).T


def _nearest_loss(keys: Any, vectors: Any) -> Any:
    """Each tree must pick its partner among those of the batch."""
    firsts, seconds = ops.unstack(ops.normalize(vectors), 2, 1)
    logits = ops.matmul(firsts, ops.transpose(seconds)) / _TEMPERATURE
    return -ops.diagonal(ops.log_softmax(logits, 0) + ops.log_softmax(logits, 1)) / 2


def _class_loss(keys: Any, vectors: Any) -> Any:
    """Each group of units must tell the classes apart alone, as a member of an ensemble does."""
    classes, size = ops.repeat(ops.reshape(keys, [-1]), 2), vectors.shape[-1]
    groups = ops.split(ops.reshape(vectors, (-1, size)), size // _GROUP, 1)
    circle = functools.partial(keras.losses.circle, gamma=256, margin=0.25)
    losses = sum(circle(classes, ops.normalize(group)) for group in groups) / len(groups)
    return ops.mean(ops.reshape(losses, (-1, 2)), 1)


def whitened(outputs: Any, vectors: Array, classes: Array) -> Any:
    """Keeps the main directions, and shrinks those in which one class's examples differ.

    Those say how an example is written, and not what it is. `vectors` are a sample of `outputs`.
    """
    vectors = normalize(vectors)
    if (size := vectors.shape[1]) > _SIZE:
        basis = randomized_svd(vectors, _SIZE, n_iter=2, random_state=0)[2].T
    else:
        basis = np.eye(size)
    styles = vectors @ basis
    for each in np.unique(classes):
        styles[classes == each] -= styles[classes == each].mean(0)
    scatter = (styles.T @ styles).astype(np.float64)
    scatter += np.eye(len(scatter)) * (2 * scatter.diagonal().mean() + 1e-6)
    matrix = scipy.linalg.solve_triangular(np.linalg.cholesky(scatter), basis.T, lower=True).T
    layer = keras.layers.Dense(len(scatter), use_bias=False, kernel_initializer="zeros")
    projected = layer(outputs)
    layer.kernel.assign(matrix)
    return projected
