"""The loop over epochs and batches, with Keras's callbacks."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf

from graft_trees.checks import check_integer
from tf_graft.private_api import take_restored_epoch
from tf_graft.training.replicas import Replicas
from tf_graft.training.steps import Step

Batches = Callable[[tuple[int, int]], tf.data.Dataset]


def fit(
    model: Any,
    batches: Batches,
    *,
    validation: Batches | None = None,
    epochs: int = 1,
    callbacks: Iterable[Any] | None = None,
    verbose: int = 1,
) -> Any:
    """Trains a compiled model under the `tf.distribute` strategy in whose scope it was built.

    A step is that of one device on the replicas' batches joined, for targets of trees and of nodes.
    The reported loss is the mean over all the epoch's trees, or all its nodes; or with the
    reduction `"sum"`, the mean of the steps' sums. On several workers, each calls this with the
    same arguments, and only the chief shows progress and writes files.

    Args:
        model: A compiled Keras model whose weights exist.
        batches: Takes a `shard`, which is `(index, count)`, and gives that replica's dataset of
            `(inputs, targets)` or `(inputs, targets, weights)`. All must have equally many batches,
            as they do if the shard is passed on to `Spec.dataset`.
        validation: The same for data on which the model is scored after each epoch.
        epochs: The number of passes over the data.
        callbacks: Keras callbacks, such as `EarlyStopping` and `BackupAndRestore`.
        verbose: 0 shows nothing, 1 a progress bar, and 2 a line for each epoch.

    Returns:
        A `keras.callbacks.History`.

    Raises:
        TypeError: If `batches` is no function, or gives no dataset.
        ValueError: If the model is not built and compiled, or has a `train_step` or `test_step` of
            its own. On several replicas, also if it has its own `compute_loss` or a loss that is no
            plain mean or sum, if it accumulates gradients, or if the datasets differ in length.

    Example:

    >>> spec = tf_graft.trees.Spec(None, examples := [tf_graft.trees.from_brackets("(a b)")] * 4)
    >>> x, forest, _ = tf_graft.layers.EmbedNodes(spec, 2)(inputs := spec.inputs())
    >>> model = keras.Model(inputs, keras.layers.Dense(1)(tf_graft.layers.TreePool()([x, forest])))
    >>> model.compile("sgd", "mse")
    >>> def batches(shard):
    ...     return spec.dataset(examples, [1.0] * 4, shuffle=True, shard=shard)
    >>> first, second = tf_graft.fit(model, batches, epochs=2, verbose=0).history["loss"]
    >>> second < first
    True
    """
    import keras  # The package's functions work without it.

    check_integer("epochs", epochs, 0)
    _check_model(model, validates=validation is not None)
    replicas = Replicas(model.distribute_strategy)
    with replicas.strategy.scope():
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
    training = _Pass(model, replicas, "batches", batches, training=True)
    scoring = validation and _Pass(model, replicas, "validation", validation, training=False)

    given = list(callbacks or ())
    restores = any(isinstance(each, keras.callbacks.BackupAndRestore) for each in given)
    hooks = keras.callbacks.CallbackList(
        given if replicas.is_chief else [each for each in given if not _writes(each)],
        add_history=True,
        add_progbar=bool(verbose and replicas.is_chief),
        model=model,
        verbose=verbose,
        epochs=epochs,
        steps=training.length,
    )
    model.stop_training, logs = False, {}
    hooks.on_train_begin()
    (first_epoch,) = replicas.totals([take_restored_epoch(model)])
    if restores:
        replicas.copy_from_chief([*model.weights, *model.optimizer.variables])
    for epoch in range(first_epoch, epochs):
        hooks.on_epoch_begin(epoch)
        logs = training.run(hooks.on_train_batch_begin, hooks.on_train_batch_end)
        if scoring:
            hooks.on_test_begin()
            scores = scoring.run(hooks.on_test_batch_begin, hooks.on_test_batch_end)
            hooks.on_test_end(scores)
            logs |= {f"val_{name}": value for name, value in scores.items()}
        hooks.on_epoch_end(epoch, logs)
        if replicas.totals([model.stop_training])[0]:
            break
    if epochs:
        model.optimizer.finalize_variable_values(model.trainable_weights)
    hooks.on_train_end(logs)
    return model.history


class _Pass:
    """Takes this worker's replicas through their datasets, in step with all the others."""

    def __init__(
        self, model: Any, replicas: Replicas, name: str, batches: Batches, training: bool
    ) -> None:
        if not callable(batches):
            raise TypeError(f"{name} must be a function from a shard to a dataset")
        self._model, self._replicas, self._name, self._is_training = model, replicas, name, training
        self._datasets = [batches((each, replicas.count)) for each in replicas.local]
        if not all(isinstance(each, tf.data.Dataset) for each in self._datasets):
            raise TypeError(f"{name} must give a tf.data.Dataset, got {self._datasets[0]!r:.80}")
        self._step = Step(model, replicas, [x.element_spec for x in self._datasets], training)
        if (length := int(self._datasets[0].cardinality())) == tf.data.INFINITE_CARDINALITY:
            raise ValueError(f"{name} must give one epoch, but its dataset never ends")
        self.length = length if length >= 0 else None

    def run(self, begin: Callable[..., None], end: Callable[..., None]) -> dict[str, Any]:
        self._step.reset()
        logs = None
        for number, batches in enumerate(self._batches()):
            begin(number)
            end(number, dict(logs := self._step(batches)))
        if logs is None:
            raise ValueError(f"{self._name} gave a dataset without batches")
        return logs

    def _batches(self) -> Iterator[list[Any]]:
        """A worker that stopped by itself would leave the others waiting for its gradients."""
        iterators = list(map(iter, self._datasets))
        while True:
            batches = [next(each, None) for each in iterators]
            own = [sum(each is not None for each in batches), self._model.stop_training]
            ready, stopping = self._replicas.totals(own)
            if not ready or (stopping and self._is_training):
                return
            if ready < self._replicas.count:
                raise ValueError(
                    f"{self._name} must give each replica equally many batches, but only {ready} "
                    f"of {self._replicas.count} have another. Pass the shard on to Spec.dataset."
                )
            yield batches


def _check_model(model: Any, validates: bool) -> None:
    import keras

    if not isinstance(model, keras.Model) or not model.compiled or model.optimizer is None:
        raise ValueError("model must be a Keras model that is compiled with an optimizer")
    if not model.built:
        raise ValueError("The model has no weights yet. Call it once, in the strategy's scope.")
    are_several = model.distribute_strategy.num_replicas_in_sync > 1
    # How a compute_loss of one's own should be divided among replicas cannot be known.
    for name in "train_step", *["test_step"] * validates, *["compute_loss"] * are_several:
        if getattr(type(model), name) is not getattr(keras.Model, name):
            raise ValueError(
                f"This cannot use the model's own {name}. Give its loss to compile, or to add_loss."
            )
    if are_several and model.optimizer.gradient_accumulation_steps:
        raise ValueError("Keras cannot accumulate gradients on several replicas")


def _writes(callback: Any) -> bool:
    from keras import callbacks

    files = callbacks.BackupAndRestore, callbacks.CSVLogger, callbacks.ModelCheckpoint
    reports = callbacks.ProgbarLogger, callbacks.RemoteMonitor, callbacks.TensorBoard
    return isinstance(callback, files + reports)
