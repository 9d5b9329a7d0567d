"""The estimator of classes."""

import warnings
from typing import Any

import keras
import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.special
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.svm import LinearSVC

from tf_graft.estimators import supervised
from tf_graft.estimators.base import TreeEstimator
from tf_graft.estimators.linear import Linear
from tf_graft.estimators.targets import check_classes
from tf_graft.predictor import Predictor

Array = NDArray[Any]

# In each round of teaching itself, the linear model believes this part of its guesses.
_BELIEVED = 0.2, 0.4, 0.6


class Classifier(ClassifierMixin, TreeEstimator):
    """Learns classes from sources, with a tree model and a linear SVM on TF-IDF.

    Args:
        language: A name that `Reader` takes, which is then read as fully as it can be; or a
            `Reader`. With `None` the model takes only trees.
        epochs: How often the tree model sees each example. By default this follows from the data.
        seed: The same seed gives the same model.
        verbose: With 0 it shows no progress.
        strategy: The `tf.distribute` strategy under which the tree model trains.

    Attributes:
        classes_: The classes, sorted.
        predictor_: The `Predictor`, which gives what `predict_proba` does.
        weights_: How much the `"trees"` and the `"linear"` model count.
        held_out_scores_: The accuracy on the held-out examples of the whole `"model"`, of the
            `"trees"` and the `"linear"` model alone, and of a `"constant"` guess.

    Example:

    >>> sources = [f"while x < {n}: f(x)" for n in range(5)] + [f"y = {n}" for n in range(5)]
    >>> model = tf_graft.estimators.Classifier("python", verbose=0)
    >>> model.fit(sources, ["loop"] * 5 + ["plain"] * 5).predict(["while z: g(z)"]).tolist()
    ['loop']
    """

    def fit(self, X: Any, y: Any, groups: Any = None, unlabeled: Any = None) -> "Classifier":
        """Trains the models, and weighs them on examples that it holds out.

        Args:
            X: Texts, bytes, trees or functions; or a corpus. Those that cannot be read, and empty
                ones, are named in a warning and left out.
            y: Each one's class, a string or an integer; or the name of a corpus's column.
            groups: Each one's file, project or the like, or a column's name. A group is held out
                only as a whole.
            unlabeled: More sources, or a corpus, whose classes are unknown.

        Raises:
            ValueError: If a class is missing or NaN, if there are fewer than two classes, or if no
                class has two different examples.
        """
        if y is None:
            raise ValueError("Classifier requires y to be passed, but the target y is None")
        examples = self._examples(X, y, groups, check_classes, keep_each_target=True)
        classes, counts = np.unique(examples.targets[examples.indices], return_counts=True)
        if len(classes) < 2:
            raise ValueError(f"y must hold two or more classes, but has only {classes.tolist()}")
        others = []
        if unlabeled is not None and (not hasattr(unlabeled, "__len__") or len(unlabeled)):
            # A twin of a held-out example would be learned from, and so flatter the scores.
            labelled = set(examples.trees)
            found = self._examples(unlabeled, name="unlabeled").trees
            others = [each for each in found if each not in labelled]
        targets = np.searchsorted(classes, examples.targets)
        learned = supervised.learn(self, _Classes(counts, self.seed), examples, targets, others)
        if len(unscored := np.delete(classes, learned.held_out_targets)):
            warnings.warn(
                f"The held-out scores say nothing about {len(unscored)} classes, of which no "
                f"example was held out: {unscored.tolist()!r:.400}",
                stacklevel=2,
            )
        model = keras.Model(learned.inputs, keras.layers.Softmax()(learned.outputs))
        names = classes.astype(np.int64) if classes.dtype.kind == "f" else classes
        self.predictor_ = Predictor(model, learned.spec, classes=names)
        self.classes_, self.weights_ = classes, learned.weights
        self.held_out_scores_ = learned.held_out_scores
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float32]:
        """Returns each source's probability for each of `classes_`.

        Args:
            X: Texts, bytes, trees or functions; or a corpus.

        Raises:
            ValueError: With its index, if a source cannot be read.
        """
        return self._outputs(X)

    def predict(self, X: Any) -> Array:
        """Returns each source's likeliest class.

        Args:
            X: Texts, bytes, trees or functions; or a corpus.

        Raises:
            ValueError: With its index, if a source cannot be read.
        """
        best = self._outputs(X).argmax(1)
        return self.classes_[best]

    def _findings(self) -> dict[str, Any]:
        return super()._findings() | {"classes_": self.classes_.tolist()}

    def _restore(self, findings: dict[str, Any]) -> None:
        super()._restore(findings | {"classes_": np.array(findings["classes_"])})


class _Classes:
    """The task of telling classes apart, which have `counts` examples."""

    dropout = 0.2

    def __init__(self, counts: Array, seed: int) -> None:
        self.outputs, self._shares, self._seed = len(counts), counts / counts.sum(), seed

    def loss(self, targets: Any, scores: Any) -> Any:
        due = 0.9 * keras.ops.one_hot(targets, self.outputs) + 0.1 / self.outputs
        logs = keras.ops.mean(keras.ops.log_softmax(scores), 1)
        return -keras.ops.sum(keras.ops.reshape(due, (-1, self.outputs)) * logs, -1)

    def linear_models(self, terms: Any, targets: Array, unlabeled: Any) -> Linear:
        """With unlabelled examples, a second model also learns from the surer guesses."""
        latest = plain = self._svm(terms, targets)
        if not unlabeled.shape[0]:
            return plain
        for part in _BELIEVED:
            chosen, guesses = _surest(latest.scores(unlabeled)[:, 0], part)
            rows = scipy.sparse.vstack([terms, unlabeled[chosen]])
            latest = self._svm(rows, np.r_[targets, guesses])
        tables, biases = np.r_[plain.tables, latest.tables], np.r_[plain.biases, latest.biases]
        return Linear(tables, biases, _surest(latest.scores(unlabeled)[:, 0], _BELIEVED[-1]))

    def weigh(self, scores: Array, targets: Array, trusted: int = 0) -> tuple[Array, Array]:
        """Minimises the log loss, and so calibrates. The classes' frequencies count as a model.

        A class that is not held out is never the answer here, so the loss would favour whatever
        suppresses it. It is therefore left out of the loss, and counts as no rarer than the others.
        """
        scored = np.unique(targets)
        can_compare = len(scored) > 1
        scored = scored if can_compare else np.arange(self.outputs)
        shares, targets = self._shares[scored], np.searchsorted(scored, targets)
        prior = np.log(np.maximum(self._shares, shares.min()))
        models = np.hstack([scores, np.broadcast_to(prior, (len(scores), 1, self.outputs))])
        models = models[..., scored]
        models = models - models.mean(-1, keepdims=True)
        spreads = np.maximum(models.std((0, 2)), 1e-6)
        models /= spreads[:, None]
        # As in Platt's scaling: even if all n held-out examples are right, the next may be wrong.
        doubt = 1 / (len(targets) + 2)
        due = np.tile(doubt * shares / shares.sum(), (len(targets), 1))
        due[np.arange(len(targets)), targets] += 1 - doubt

        # A few examples cannot tell the models apart, so the tree models, which come before the
        # trusted one and need more examples, pay more for their weight.
        usual = np.eye(len(spreads))[trusted]
        strengths = np.where(np.arange(len(spreads)) < trusted, 5, 0.1)

        def loss(weights: Array) -> tuple[float, Array]:
            logs = scipy.special.log_softmax(weights @ models, -1)
            slopes, pulls = np.einsum("emo,eo->m", models, np.exp(logs) - due), strengths * weights
            return pulls @ weights / 2 - np.sum(due * logs), pulls + slopes

        # The trusted model keeps some weight, so that there is always a best class.
        # One class alone says nothing about the others' worth, so they then get none.
        bounds = scipy.optimize.Bounds(usual / 20, np.where(usual + can_compare, np.inf, 0))
        weights = scipy.optimize.minimize(loss, usual, jac=True, bounds=bounds).x / spreads
        return weights[:-1], weights[-1] * prior

    def score(self, outputs: Array, targets: Array) -> float:
        return float(np.mean(outputs.argmax(1) == targets))

    def _svm(self, rows: Any, targets: Array) -> Linear:
        """Crammer and Singer's form learns all classes in one pass, and so is the fastest."""
        svm = LinearSVC(multi_class="crammer_singer", tol=0.1, random_state=self._seed)
        svm.fit(rows, targets)
        # For two classes, it gives only the second's lead.
        signs = np.array([-0.5, 0.5]) if self.outputs == 2 else 1
        return Linear(
            (svm.coef_.T * signs).astype(np.float32)[None], (svm.intercept_ * signs)[None]
        )


def _surest(scores: Array, part: float) -> tuple[Array, Array]:
    """Returns that part of each class's guesses which lead most, and their classes."""
    guesses, (second, first) = scores.argmax(1), np.sort(scores)[:, -2:].T
    order = np.argsort(second - first, kind="stable")
    by_class = [order[guesses[order] == each] for each in np.unique(guesses)]
    chosen = np.concatenate([each[: round(part * len(each))] for each in by_class])
    return chosen, guesses[chosen]
