"""The estimator of vectors."""

import collections
import itertools
import math
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin

from graft_trees import Spec, Tree, split
from graft_trees.corpus.corpus import Corpus
from graft_trees.terms import CONSTANTS, IDS, WEIGHTS, Terms
from tf_graft.estimators import contrast
from tf_graft.estimators.base import TreeEstimator, term_inputs
from tf_graft.estimators.examples import all_trees, listed
from tf_graft.estimators.linear import tf_idf
from tf_graft.estimators.retrieval import map_at_r
from tf_graft.estimators.targets import classes_unless_continuous
from tf_graft.layers.sum_terms import SumTerms
from tf_graft.predictor import Predictor

Array = NDArray[Any]

# Without classes nothing says what should be alike. A quarter lets the tree model's groups show,
# while TF-IDF still decides which of a group is a copy.
_WITHOUT_CLASSES = {"trees": 0.25, "labels": 0.05, "runs": 0.7}
_WITH_CLASSES = {"trees": 4 / 6, "labels": 1 / 6, "runs": 1 / 6}
_COST_OF_A_CHANGE = 0.06
_WHITENING_SAMPLE = 2**13
_MOST_WITHOUT_CLASSES, _MOST_HELD_OUT = 2**15, 2000
_CLASSES_TO_HOLD_SOME_OUT = 10
_UNITS_EXPLAINED = 8


class Embedder(TransformerMixin, TreeEstimator):
    """Gives unit vectors whose cosine is high for sources that are alike.

    A vector joins that of a tree model with the TF-IDF of the labels and of their runs.

    Args:
        language: A name that `Reader` takes, which is then read as fully as it can be; or a
            `Reader`. With `None` the model takes only trees.
        epochs: How often the tree model sees each example. By default this follows from the data.
        seed: The same seed gives the same model.
        verbose: With 0 it shows no progress.
        strategy: The `tf.distribute` strategy under which the tree model trains.

    Attributes:
        predictor_: The `Predictor`, which gives what `transform` does.
        weights_: How much the `"trees"`, the `"labels"` and the `"runs"` count in a cosine.

    Example:

    >>> sources = [f"while x < {n}: f(x)" for n in range(5)] + [f"y = {n}" for n in range(5)]
    >>> vectors = tf_graft.estimators.Embedder("python", verbose=0).fit_transform(sources)
    >>> bool(vectors[0] @ vectors[1] > vectors[0] @ vectors[9])
    True
    """

    def fit(self, X: Any, y: Any = None) -> "Embedder":
        """Learns what is alike.

        Args:
            X: Texts, bytes, trees or functions; or a corpus. Those that cannot be read, and empty
                ones, are named in a warning and left out.
            y: Each one's class, or the name of a corpus's column. Alike then means of one class,
                for new classes too. Without it, or if it holds fractions as for a regression, each
                tree learns to be near its neighbours by TF-IDF.

        Raises:
            ValueError: If there are not two different examples; or with `y`, if a class is missing
                or NaN, or if there are not two classes of two or more examples.
        """
        examples = self._examples(X, y, check_targets=classes_unless_continuous)
        if examples.targets is None:
            trees = list(dict.fromkeys(examples.trees))
            if len(trees) < 2:
                raise ValueError("X must hold two or more different sources")
            chosen = np.random.default_rng(self.seed).permutation(len(trees))
            return self._fit_neighbours([trees[i] for i in chosen[:_MOST_WITHOUT_CLASSES]])
        _, classes, counts = np.unique(
            examples.targets[examples.indices], return_inverse=True, return_counts=True
        )
        if np.sum(counts > 1) < 2:
            raise ValueError("y must hold two or more classes that each have two or more examples")
        paired = np.flatnonzero(counts[classes] > 1)
        return self._fit_classes(examples.at(paired), classes[paired])

    def fit_transform(self, X: Any, y: Any = None) -> NDArray[np.float32]:
        """Learns from the sources, reading each only once, and returns their vectors.

        Args:
            X: Texts, bytes, trees or functions; or a corpus.
            y: Each one's class, if any; or the name of a corpus's column.

        Raises:
            ValueError: With its index, if a source cannot be read.
        """
        if not isinstance(X, Corpus):
            X = all_trees(listed(X), self._reader(), self.verbose)
        return self.fit(X, y).transform(X)

    def transform(self, X: Any) -> NDArray[np.float32]:
        """Returns a unit vector for each source.

        Args:
            X: Texts, bytes, trees or functions; or a corpus.

        Raises:
            ValueError: With its index, if a source cannot be read.
        """
        return self._outputs(X)

    def explain(self, source: Any) -> dict[int, float]:
        """Returns `{line: weight}`: how much each line counts in the vector's largest entries.

        Args:
            source: A text, bytes, a tree or a function.

        Raises:
            ValueError: If the source cannot be read, or if its tree knows no lines.
        """
        weights: dict[int, float] = collections.defaultdict(float)
        for unit in np.argsort(self.transform([source])[0] ** 2)[-_UNITS_EXPLAINED:].tolist():
            for line, weight in self.predictor_.explain(source, unit=unit).items():
                weights[line] += weight / _UNITS_EXPLAINED
        return dict(weights)

    def _fit_neighbours(self, trees: list[Tree]) -> "Embedder":
        spec = self._spec(trees, min(1 + len(trees) // 20, 2 + len(trees) // 1000))
        terms = Terms.of(trees)
        encoder = contrast.from_neighbours(self, spec, trees, tf_idf(terms, trees))
        return self._finish(spec, *_parts(encoder, terms, WEIGHTS), _WITHOUT_CLASSES)

    def _fit_classes(self, trees: list[Tree], classes: Array) -> "Embedder":
        kinds = len(np.unique(classes))
        is_open = kinds >= _CLASSES_TO_HOLD_SOME_OUT
        # A label that is rarer than a class marks one class, and teaches nothing about new ones.
        rare = len(trees) // max(kinds, 64) if is_open else min(len(trees) // 20, 1)
        spec, terms = self._spec(trees, 1 + rare), Terms.of(trees)
        share = min(0.2, max(_MOST_HELD_OUT / len(trees), is_open * 12 / kinds))
        # Twins in different classes may join all classes into one set, so only classes are split.
        keys = classes.tolist() if is_open else trees
        training, held_out = split(keys, (1 - share, share), seed=self.seed)
        sample = np.random.default_rng(self.seed).permutation(held_out)[:_MOST_HELD_OUT]
        weights: dict[str, float] = {}

        def parts_from(encoder: keras.Model, places: Array) -> tuple[Any, dict[str, Any]]:
            inputs, parts = _parts(encoder, terms, CONSTANTS)
            some = np.random.default_rng(self.seed).permutation(places)[:_WHITENING_SAMPLE]
            vectors = Predictor(keras.Model(inputs, parts), spec)([trees[i] for i in some])
            for name in "trees", "labels":
                shrunk = contrast.whitened(parts[name], vectors[name], classes[some])
                parts[name] = contrast.unit_vectors(shrunk)
            return inputs, parts

        def weigh(encoder: keras.Model) -> None:
            predictor = Predictor(keras.Model(*parts_from(encoder, training)), spec)
            weights.update(_best_weights(predictor([trees[i] for i in sample]), classes[sample]))

        encoder = contrast.from_classes(self, spec, trees, classes, training, weigh)
        return self._finish(spec, *parts_from(encoder, np.arange(len(trees))), weights)

    def _finish(
        self, spec: Spec, inputs: Any, parts: dict[str, Any], weights: dict[str, float]
    ) -> "Embedder":
        joined = keras.ops.hstack([math.sqrt(weights[name]) * x for name, x in parts.items()])
        model = keras.Model(inputs, contrast.unit_vectors(joined))
        self.predictor_, self.weights_ = Predictor(model, spec), dict(weights)
        return self


def _parts(encoder: keras.Model, terms: Terms, of_labels: str) -> tuple[Any, dict[str, Any]]:
    """Returns the inputs, and three unit vectors for each tree. `of_labels` names their weights."""
    added = term_inputs(terms, {IDS, WEIGHTS, of_labels})
    labels = [added[name][:, :, :1] for name in (IDS, of_labels)]
    runs = [added[name][:, :, 1:] for name in (IDS, WEIGHTS)]
    parts = {
        "trees": encoder.output,
        "labels": SumTerms(terms, 512, sketch=True)(labels),
        "runs": SumTerms(terms, 1024, sketch=True)(runs),
    }
    return encoder.input | added, {name: contrast.unit_vectors(x) for name, x in parts.items()}


def _best_weights(vectors: dict[str, Array], classes: Array) -> dict[str, float]:
    """Other weights than the usual ones must win clearly, since the tree model is half trained."""
    cosines = np.stack([vectors[name] @ vectors[name].T for name in _WITH_CLASSES], -1)
    usual = np.array(list(_WITH_CLASSES.values()))
    sixths = np.array([x for x in itertools.product(range(7), repeat=3) if sum(x) == 6]) / 6

    def merit(weights: Array) -> float:
        distance = np.abs(weights - usual).sum()
        return map_at_r(cosines @ np.float32(weights), classes) - _COST_OF_A_CHANGE * distance

    best = max(sixths, key=merit)
    return dict(zip(_WITH_CLASSES, best.tolist(), strict=True))
