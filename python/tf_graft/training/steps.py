"""One step on all replicas, as if one device had their batches joined."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_graft.private_api import keras_mask
from tf_graft.training.replicas import Replicas


class Step:
    """Takes a batch for each local replica, and returns the figures since the last `reset`.

    Keras's loss is the mean of the replicas' means, which is wrong where their batches differ in
    size, as their numbers of nodes always do. So each output is weighed by its part of the rows.
    """

    def __init__(self, model: Any, replicas: Replicas, specs: list[Any], training: bool) -> None:
        self._model, self._replicas, self._is_training = model, replicas, training
        self._sums_losses = _sums_losses(model, replicas.count)
        # Workers that traced at different steps would number their messages differently.
        self._run = tf.function(self._on_all, input_signature=[specs], autograph=False)
        self._sums: dict[str, Any] = {}
        self._output_names: list[str] | None = None

    def reset(self) -> None:
        self._model.reset_metrics()
        self._sums.clear()

    def __call__(self, batches: list[Any]) -> dict[str, Any]:
        if self._output_names is None:
            self._build(batches[0])
        (losses, counts), metrics = tf.nest.map_structure(np.float64, self._run(batches))
        counts = np.ones(len(counts)) if self._sums_losses else counts
        for name, count in zip(self._loss_names(), counts, strict=False):
            if name in metrics:
                metrics[name] = self._mean(name, metrics[name], count)
        metrics["loss"] = np.sum(self._mean("loss", losses, counts))
        return {name: each if each.ndim else float(each) for name, each in metrics.items()}

    def _build(self, batch: Any) -> None:
        """Keras makes the metrics' variables at their first use, which must not be in a replica."""
        import keras

        model = self._model
        inputs, targets, weights = keras.utils.unpack_x_y_sample_weight(batch)
        state = [(each, each.value) for each in model.variables]
        with self._replicas.strategy.scope(), keras.StatelessScope(state):
            outputs = model(inputs, training=False)
            model.compute_loss(inputs, targets, outputs, training=False)
            model.compute_metrics(inputs, targets, outputs, weights)
        self._output_names = _names_of(outputs, model)

    def _mean(self, name: str, value: Any, count: Any) -> Any:
        self._sums[name] = self._sums.get(name, 0) + np.array([value * count, count])
        return self._sums[name][0] / np.maximum(self._sums[name][1], 1)

    def _loss_names(self) -> list[str]:
        return [f"{each}_loss" for each in self._output_names or ()]

    def _on_all(self, batches: list[Any]) -> tuple[Any, dict[str, tf.Tensor]]:
        strategy = self._replicas.strategy
        own = strategy.run(self._on_one, (self._replicas.distributed(batches),))
        totals = [strategy.reduce("SUM", each, None) for each in own]
        metrics: dict[str, tf.Tensor] = {}
        with strategy.scope():
            for metric in self._model.metrics:
                result = metric.result()
                metrics |= result if isinstance(result, dict) else {metric.name: result}
                if metric.name in self._loss_names():  # Keras would give each step equal weight.
                    metric.reset_state()
        return totals, metrics

    def _on_one(self, batch: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns this replica's part of each output's loss and rows, and then the penalties'."""
        import keras

        model, context = self._model, tf.distribute.get_replica_context()
        inputs, targets, weights = keras.utils.unpack_x_y_sample_weight(batch)
        with tf.GradientTape() as tape:
            outputs = model(inputs, training=self._is_training)
            counts = tf.stack(list(map(_rows, tf.nest.flatten(outputs))))
            factors = tf.ones_like(counts)
            if not self._sums_losses:
                parts = tf.math.divide_no_nan(counts, context.all_reduce("SUM", counts))
                factors = parts * self._replicas.count
            tape.watch(factors)
            own = zip(self._by_output(weights, outputs), tf.unstack(factors), strict=True)
            scaled = [by if each is None else tf.cast(each, by.dtype) * by for each, by in own]
            scaled = tf.nest.pack_sequence_as(outputs, scaled)
            loss = model.compute_loss(inputs, targets, outputs, scaled, training=self._is_training)
            objective = model.optimizer.scale_loss(loss)
        scale = tf.cast(model.optimizer.scale_loss(tf.ones_like(loss)), tf.float32)
        variables = model.trainable_weights if self._is_training else []
        slopes, *gradients = tape.gradient(objective, [factors, *variables])
        if variables:
            model.optimizer.apply(gradients, variables)
        model.compute_metrics(inputs, targets, outputs, weights)
        # The loss is linear in each output's factor, so its slope there tells that output's part.
        parts = tf.zeros_like(factors) if slopes is None else factors * slopes / scale
        penalties = tf.cast(loss, tf.float32) - tf.reduce_sum(parts)
        trees = tf.cast(tf.shape(tf.nest.flatten(inputs)[0])[0], tf.float32)
        return tf.concat([parts, [penalties]], 0), tf.concat([counts, [trees]], 0)

    def _by_output(self, weights: Any, outputs: Any) -> list[Any]:
        if not tf.nest.is_nested(weights):
            return [weights] * len(tf.nest.flatten(outputs))
        if isinstance(weights, Mapping) and not isinstance(outputs, Mapping):
            return [weights.get(name) for name in self._output_names or ()]
        if isinstance(weights, Mapping):
            weights = {name: weights.get(name) for name in outputs}
        return tf.nest.flatten(weights)


def _names_of(outputs: Any, model: Any) -> list[str]:
    if isinstance(outputs, Mapping):
        return sorted(outputs)  # As `tf.nest` flattens them.
    return list(getattr(model, "output_names", ()))


def _rows(output: tf.Tensor) -> tf.Tensor:
    """How many values a loss takes its mean over."""
    if (mask := keras_mask(output)) is not None:
        return tf.reduce_sum(tf.cast(mask, tf.float32))
    return tf.cast(tf.reduce_prod(tf.shape(output)[: max(output.shape.rank - 1, 1)]), tf.float32)


def _sums_losses(model: Any, replicas: int) -> bool:
    reductions = {
        getattr(each, "reduction", "mean") for each in tf.nest.flatten(model.loss) if each
    }
    if replicas > 1 and reductions != {"sum"} and reductions - {"mean", "sum_over_batch_size"}:
        raise ValueError(
            'On several replicas, all losses must have the default reduction, or all "sum"; got '
            f"{sorted(map(str, reductions))}"
        )
    return reductions == {"sum"}
