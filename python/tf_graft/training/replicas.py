"""What the workers of a strategy must tell each other, apart from their gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf


class Replicas:
    """The replicas of a strategy. All workers must call its methods in the same order.

    Attributes:
        count: How many there are, on all workers.
        local: The indices of this worker's.
        is_chief: Whether this worker has the first.
    """

    def __init__(self, strategy: tf.distribute.Strategy) -> None:
        self.strategy, self.count = strategy, strategy.num_replicas_in_sync
        indices = strategy.experimental_distribute_values_from_function(
            lambda context: context.replica_id_in_sync_group
        )
        self.local = [int(each) for each in strategy.experimental_local_results(indices)]
        self.is_chief = 0 in self.local
        vector = [tf.TensorSpec([None], tf.float64)]
        self._sum_over_workers = tf.function(self._summed, input_signature=vector, autograph=False)

    def distributed(self, values: Sequence[Any]) -> Any:
        """Takes a value for each local replica, and gives what `strategy.run` takes."""
        by_index = dict(zip(self.local, values, strict=True))
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: by_index[context.replica_id_in_sync_group]
        )

    def totals(self, counts: Sequence[int]) -> list[int]:
        """Adds up each count over the workers."""
        if len(self.local) == self.count:
            return list(counts)
        return list(map(int, self._sum_over_workers(np.array(counts, np.float64))))

    def copy_from_chief(self, variables: Sequence[Any]) -> None:
        if len(self.local) < self.count:
            for each in variables:
                own = np.float64(each.numpy()).ravel()
                total = self._sum_over_workers(own if self.is_chief else np.zeros_like(own))
                each.assign(tf.cast(tf.reshape(total, each.shape), each.dtype))

    def _summed(self, value: tf.Tensor) -> tf.Tensor:
        values = [value, *[tf.zeros_like(value)] * (len(self.local) - 1)]
        own = self.strategy.run(tf.identity, (self.distributed(values),))
        return self.strategy.reduce("SUM", own, None)
