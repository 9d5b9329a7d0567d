"""How the classifier and the regressor learn: several models, weighed on held-out examples."""

import contextlib
import functools
import math
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import keras
import numpy as np
from numpy.typing import NDArray

from graft_trees import Spec, Tree, read_corpus, write_corpus
from graft_trees.terms import Terms
from tf_graft.estimators import networks
from tf_graft.estimators.base import TreeEstimator, term_inputs
from tf_graft.estimators.examples import Examples
from tf_graft.estimators.folds import folds_of
from tf_graft.estimators.linear import Linear, tf_idf
from tf_graft.layers.sum_terms import SumTerms

Array = NDArray[Any]

_LINEAR_WEIGHTS = 2**23


class Task(Protocol):
    """What differs between classes and numbers. Scores are `[examples, models, outputs]`.

    Attributes:
        outputs: How many numbers a model gives for each example.
        dropout: That of the tree models' heads.
    """

    outputs: int
    dropout: float

    def loss(self, targets: Any, scores: Any) -> Any:
        """That of the tree models, for each example."""

    def linear_models(self, terms: Any, targets: Array, unlabeled: Any) -> Linear:
        """Fits linear models to rows of TF-IDF."""

    def weigh(self, scores: Array, targets: Array, trusted: int = 0) -> tuple[Array, Array]:
        """Returns the best weight for each model, and a bias. In doubt, one model is `trusted`."""

    def score(self, outputs: Array, targets: Array) -> float:
        """How good `[examples, outputs]` are."""


class Learned(NamedTuple):
    """The joint model's tensors, and how it was weighed."""

    spec: Spec
    inputs: networks.Inputs
    outputs: keras.KerasTensor
    weights: dict[str, float]
    held_out_scores: dict[str, float]
    held_out_targets: Array


def learn(
    estimator: TreeEstimator, task: Task, examples: Examples, targets: Array, unlabeled: list[Tree]
) -> Learned:
    """`targets` has one for each source, and so can be more than the trees that are in memory."""
    known, everything = targets[examples.indices], examples.trees + unlabeled
    folds = folds_of(examples, known if task.outputs > 1 else None, estimator.seed)
    spec = estimator._spec(everything, min(1 + len(everything) // 20, 2 + len(everything) // 10000))
    terms = Terms.of(everything, min(max(_LINEAR_WEIGHTS // task.outputs, 2**12), 2**18))
    rows = tf_idf(terms, everything)
    inputs, scores = spec.inputs(), []
    # A last tree model on all examples is worth its time only if a fold lacks many of them.
    # Otherwise the fold's model gets that time, and only the linear ones are fitted again.
    refits = (3 if spec.means else 1) * (sum(len(x) for _, x in folds) > len(targets) / 10)
    runs = folds + [(np.arange(len(known)), np.arange(0))] * refits
    models = []
    with ThreadPoolExecutor(1) as beside:
        for number, (training, held_out) in enumerate(runs):
            if number <= len(folds):
                # The linear models take one core, so they are fitted beside the tree models.
                given = rows[training], known[training], rows[len(known) :]
                linear = beside.submit(task.linear_models, *given)
            if refits:
                final = linear
            elif number == len(folds) - 1:
                final = beside.submit(task.linear_models, rows[: len(known)], known, given[2])
            trees, answers = examples.at(training), known[training]
            if unlabeled:
                chosen, guesses = linear.result().guesses
                trees, answers = trees + [unlabeled[i] for i in chosen], np.r_[answers, guesses]
            seeds = networks.seeds_from(estimator.seed, number)
            with _training_data(examples, held_out, trees, answers, targets) as data:
                model = keras.Model(inputs, _scores(spec, inputs, task, len(data[0]), seeds))
                title = f"training {number + 1} of {len(runs)}"
                _train(estimator, model, task, spec, data, title, next(seeds), 1 if refits else 2)
            models.append(model)
            if len(held_out):
                by_trees = networks.outputs_of(model, spec, examples.at(held_out))
                scores.append(np.hstack([by_trees, linear.result().scores(rows[held_out])]))
    members, fitted = [each.output for each in models[-max(refits, 1) :]], final.result()
    held_out = np.concatenate([part for _, part in folds])

    found, answers, views = np.concatenate(scores), known[held_out], members[0].shape[1]
    weights, bias = task.weigh(found, answers, trusted=views)
    inputs = inputs | (added := term_inputs(terms))
    layer = SumTerms(terms, task.outputs)
    outputs = layer(list(added.values()))
    layer.table.assign(np.tensordot(weights[views:], fitted.tables, 1))
    for member in members:
        outputs += keras.ops.sum(member * np.float32(weights[:views, None] / len(members)), 1)
    outputs += np.float32(bias + weights[views:] @ fitted.biases)

    def score(models: slice) -> float:
        own, own_bias = task.weigh(found[:, models], answers, views if models == slice(None) else 0)
        return task.score(np.tensordot(found[:, models], own, (1, 0)) + own_bias, answers)

    shares = weights * found.std((0, 2))
    of_trees = float(shares[:views].sum() / (shares.sum() or 1))
    parts = {"model": slice(None), "trees": slice(views), "linear": slice(views, None)}
    return Learned(
        spec,
        inputs,
        outputs,
        {"trees": of_trees, "linear": float(shares[views:].sum() / (shares.sum() or 1))},
        {name: score(models) for name, models in (parts | {"constant": slice(0)}).items()},
        answers,
    )


def _scores(
    spec: Spec, inputs: networks.Inputs, task: Task, examples: int, seeds: networks.Seeds
) -> Any:
    """Each view learns the task alone: `[B, views, outputs]`."""
    units = min(max(8 * round(0.75 * math.sqrt(examples)), 128), 600)
    scores = []
    for x in networks.views(spec, inputs, units, seeds):
        for layer in networks.dense(units, seeds, "relu"), networks.dense(task.outputs, seeds):
            x = layer(keras.layers.Dropout(task.dropout, seed=next(seeds))(x))
        scores.append(x)
    return keras.ops.stack(scores, 1)


@contextlib.contextmanager
def _training_data(
    examples: Examples, held_out: Array, trees: list[Tree], answers: Array, targets: Array
) -> Iterator[tuple[Any, Any, int]]:
    """Yields trees and targets as `Spec.dataset` takes them, and about how many nodes they have."""
    mean_size = sum(map(len, trees)) / len(trees)
    if examples.corpus is None:
        yield trees, answers, round(mean_size * len(trees))
        return

    def rows() -> Iterator[dict[str, Any]]:
        yield from ({"tree": x, "y": targets[index]} for index, x in examples.all_but(held_out))
        labelled = len(examples.trees) - len(held_out)
        for tree, guess in zip(trees[labelled:], answers[labelled:], strict=True):
            yield {"tree": tree, "y": guess}

    with tempfile.TemporaryDirectory() as folder:
        write_corpus(folder, rows())
        corpus = read_corpus(folder)
        yield corpus, "y", round(mean_size * len(corpus))


def _train(
    estimator: TreeEstimator,
    model: keras.Model,
    task: Task,
    spec: Spec,
    data: tuple[Any, Any, int],
    title: str,
    seed: int,
    effort: int,
) -> None:
    trees, targets, nodes = data
    size = min(max(math.sqrt(len(trees)), 32), 128)
    # Equal batches, since batch normalisation learns nothing from a last one of a single tree.
    count = max(round(len(trees) / size), 1)
    # The stack that trees with numbers get learns more slowly.
    usual = effort * networks.epochs_for(nodes) * (2 if spec.means else 1)
    epochs = estimator.epochs or max(usual, networks.FEWEST_STEPS // count)
    size = -(-len(trees) // count)
    steps = epochs * -(-len(trees) // size)
    batches = functools.partial(spec.dataset, trees, targets, seed=seed)
    shown = title if estimator.verbose else None
    with networks.Training(model, task.loss, steps, 0.1, shown, estimator.strategy) as training:
        training.run(batches, size, epochs)
