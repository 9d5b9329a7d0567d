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
            kept = self._kept(targets, outputs)
            counts = tf.stack(list(map(_rows, tf.nest.flatten(outputs), kept)))
            factors = tf.ones_like(counts)
            if not self._sums_losses:
                parts = tf.math.divide_no_nan(counts, context.all_reduce("SUM", counts))
                factors = parts * self._replicas.count
            tape.watch(factors)
            own = zip(self._by_output(weights, outputs), tf.unstack(factors), strict=True)
            scaled = tf.nest.pack_sequence_as(outputs, [_scaled(*each) for each in own])
            loss = model.compute_loss(inputs, targets, outputs, scaled, training=self._is_training)
            objective = model.optimizer.scale_loss(loss)
        scale = tf.cast(model.optimizer.scale_loss(tf.ones_like(loss)), tf.float32)
        variables = model.trainable_weights if self._is_training else []
        slopes, *gradients = tape.gradient(objective, [factors, *variables])
        if variables:
            model.optimizer.apply(self._for_clipping(gradients), variables)
        model.compute_metrics(inputs, targets, outputs, weights)
        # The loss is linear in each output's factor, so its slope there tells that output's part.
        parts = tf.zeros_like(factors) if slopes is None else factors * slopes / scale
        penalties = tf.cast(loss, tf.float32) - tf.reduce_sum(parts)
        trees = tf.cast(tf.shape(tf.nest.flatten(inputs)[0])[0], tf.float32)
        return tf.concat([parts, [penalties]], 0), tf.concat([counts, [trees]], 0)

    def _kept(self, targets: Any, outputs: Any) -> list[tf.Tensor | None]:
        """For each output whose loss has an `ignore_class`, which targets are of another class."""
        if all(_ignored_class(each) is None for each in tf.nest.flatten(self._model.loss)):
            return [None] * len(tf.nest.flatten(outputs))
        ignored = map(_ignored_class, self._by_output(self._model.loss, outputs))
        return [
            None if kind is None else tf.not_equal(tf.cast(each, tf.float32), kind)
            for each, kind in zip(self._by_output(targets, outputs), ignored, strict=True)
        ]

    def _for_clipping(self, gradients: list[Any]) -> list[Any]:
        """Keras clips each replica's gradients before it sums them, so the first gets their sum."""
        optimizer = getattr(self._model.optimizer, "inner_optimizer", self._model.optimizer)
        clips = optimizer.clipnorm or optimizer.global_clipnorm or optimizer.clipvalue
        if not clips or self._replicas.count == 1:
            return gradients
        context = tf.distribute.get_replica_context()
        is_first = tf.equal(context.replica_id_in_sync_group, 0)
        sums = iter(context.all_reduce("SUM", [each for each in gradients if each is not None]))
        return [
            None if each is None else tf.scalar_mul(tf.cast(is_first, each.dtype), next(sums))
            for each in gradients
        ]

    def _by_output(self, given: Any, outputs: Any) -> list[Any]:
        """Takes weights, targets or losses: one for all outputs, or a list or dict of them."""
        if not tf.nest.is_nested(given):
            return [given] * len(tf.nest.flatten(outputs))
        if isinstance(given, Mapping) and not isinstance(outputs, Mapping):
            return [given.get(name) for name in self._output_names or ()]
        if isinstance(given, Mapping):
            given = {name: given.get(name) for name in outputs}
        return tf.nest.flatten(given)


def _names_of(outputs: Any, model: Any) -> list[str]:
    if isinstance(outputs, Mapping):
        return sorted(outputs)  # As `tf.nest` flattens them.
    if hasattr(model, "output_names"):
        return list(model.output_names)
    # Keras names a subclassed model's outputs after their losses.
    names = [x.name.removesuffix("_loss") for x in model.metrics if x.name.endswith("_loss")]
    return names if len(names) == len(tf.nest.flatten(outputs)) else []


def _scaled(weights: Any, factor: tf.Tensor) -> tf.Tensor:
    # A matrix, since Keras does not divide a loss among the replicas if it stays a scalar.
    return factor[None, None] if weights is None else tf.cast(weights, factor.dtype) * factor


def _ignored_class(loss: Any) -> int | None:
    import keras

    can_ignore = isinstance(loss, keras.losses.SparseCategoricalCrossentropy)
    return loss.get_config().get("ignore_class") if can_ignore else None


def _rows(output: tf.Tensor, kept: tf.Tensor | None) -> tf.Tensor:
    """How many values a loss takes its mean over."""
    mask = keras_mask(output)
    if kept is not None:
        mask = kept if mask is None else mask & tf.reshape(kept, tf.shape(mask))
    if mask is not None:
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
