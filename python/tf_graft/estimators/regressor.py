"""The estimator of numbers."""

import functools
from typing import Any

import keras
import numpy as np
import scipy.optimize
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

from graft_trees import Reader
from tf_graft.estimators import supervised
from tf_graft.estimators.base import TreeEstimator
from tf_graft.estimators.linear import Linear
from tf_graft.estimators.targets import check_numbers
from tf_graft.predictor import Predictor

Array = NDArray[Any]

_PENALTIES = 0.1, 3.0


class Regressor(RegressorMixin, TreeEstimator):
    """Learns a number from sources, with a tree model and a ridge regression on TF-IDF.

    Args:
        language: A name that `Reader` takes, which is then read as fully as it can be; or a
            `Reader`. With `None` the model takes only trees.
        log: Learn the logarithm, for times and sizes whose relative error counts. Predictions are
            still in the unit of `y`.
        epochs: How often the tree model sees each example. By default this follows from the data.
        seed: The same seed gives the same model.
        verbose: With 0 it shows no progress.
        strategy: The `tf.distribute` strategy under which the tree model trains.

    Attributes:
        predictor_: The `Predictor`, which gives what `predict` does.
        weights_: How much the `"trees"` and the `"linear"` model count.
        held_out_scores_: R² on the held-out examples, or on their logarithms, of the whole
            `"model"`, of the `"trees"` and the `"linear"` model alone, and of a `"constant"` guess.

    Example:

    >>> sources = [f"{word} = {n}" for word in ("small", "large") for n in range(5)]
    >>> model = tf_graft.estimators.Regressor("python", log=True, verbose=0)
    >>> bool(model.fit(sources, [1] * 5 + [1000] * 5).predict(["large = 9"])[0] > 300)
    True
    """

    def __init__(
        self,
        language: str | Reader | None = None,
        *,
        log: bool = False,
        epochs: int | None = None,
        seed: int = 0,
        verbose: int = 1,
        strategy: Any = None,
    ) -> None:
        super().__init__(language, epochs=epochs, seed=seed, verbose=verbose, strategy=strategy)
        self.log = log

    def fit(self, X: Any, y: Any, groups: Any = None) -> "Regressor":
        """Trains the models, and weighs them on examples that it holds out.

        Args:
            X: Texts, bytes, trees or functions; or a corpus. Those that cannot be read, and empty
                ones, are named in a warning and left out.
            y: A number for each; or the name of a corpus's column.
            groups: Each one's file, query or the like, or a column's name. A group is held out only
                as a whole.

        Raises:
            ValueError: If a target is missing, NaN or infinite, or with `log` not above 0; or if
                there are not two different examples.
        """
        if y is None:
            raise ValueError("Regressor requires y to be passed, but the target y is None")
        examples = self._examples(X, y, groups, functools.partial(check_numbers, positive=self.log))
        targets = np.log(examples.targets) if self.log else examples.targets
        mean, scale = targets[examples.indices].mean(), targets[examples.indices].std()
        standard = ((targets - mean) / (scale or 1)).astype(np.float32)
        # A relative error asks for the median, and R² for the mean.
        task = _Numbers(delta=0.05 if self.log else 3.0)
        learned = supervised.learn(self, task, examples, standard, [])
        output = keras.layers.Rescaling(float(scale), float(mean))(learned.outputs)
        output = keras.ops.squeeze(keras.ops.exp(output) if self.log else output, -1)
        self.predictor_ = Predictor(keras.Model(learned.inputs, output), learned.spec)
        self.weights_, self.held_out_scores_ = learned.weights, learned.held_out_scores
        return self

    def predict(self, X: Any) -> NDArray[np.float32]:
        """Returns a number for each source.

        Args:
            X: Texts, bytes, trees or functions; or a corpus.

        Raises:
            ValueError: With its index, if a source cannot be read.
        """
        return self._outputs(X)


class _Numbers:
    """The task of predicting targets whose mean is 0 and whose deviation is 1.

    An error counts by its square up to `delta`, and linearly beyond that, as in Huber's loss.
    """

    outputs, dropout = 1, 0.0

    def __init__(self, delta: float) -> None:
        self._delta = delta

    def loss(self, targets: Any, scores: Any) -> Any:
        return keras.losses.huber(keras.ops.reshape(targets, (-1, 1)), scores[..., 0], self._delta)

    def linear_models(self, terms: Any, targets: Array, unlabeled: Any) -> Linear:
        fitted = [Ridge(each, solver="lsqr").fit(terms, targets) for each in _PENALTIES]
        tables = np.array([each.coef_[:, None] for each in fitted])
        return Linear(tables, np.array([[each.intercept_] for each in fitted]))

    def weigh(self, scores: Array, targets: Array, trusted: int = 0) -> tuple[Array, Array]:
        """Minimises the loss by reweighted least squares, with weights that add up to 1.

        Free weights would shrink a fold's model towards the mean for its noise, of which the last
        models, trained on more examples and averaged, have less.
        """
        if not (count := scores.shape[1]):
            return np.empty(0), np.zeros(1)
        errors, weights = np.float64(scores[..., 0] - targets[:, None]), np.ones(count) / count
        for _ in range(20):
            trust = np.sqrt(self._delta / np.maximum(np.abs(errors @ weights), self._delta))
            # The second block divides the weight among models that few examples cannot tell apart.
            rows = np.vstack([errors * trust[:, None], 0.1 * np.eye(count), np.ones(count)])
            weights, _ = scipy.optimize.nnls(rows, np.r_[np.zeros(len(rows) - 1), 1])
            weights /= weights.sum()
        return weights, np.zeros(1)

    def score(self, outputs: Array, targets: Array) -> float:
        return float(r2_score(targets, outputs[:, 0]))
