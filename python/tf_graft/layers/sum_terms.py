"""The estimators' linear models, as a layer."""

from typing import Any

import tensorflow as tf

from graft_trees.terms import Terms
from tf_graft.layers.base import GraftLayer, Shape, serializable


@serializable
class SumTerms(GraftLayer):
    """Multiplies each tree's TF-IDF by a table. A `Predictor` finds the terms here.

    Args:
        terms: What gives the trees their ids and weights.
        units: The size of the output.
        sketch: Have no table, and compute what `Terms.sketch` does. Unknown terms then count too.

    Call arguments:
        inputs: `[ids, weights]`, both `[B, N, K]` and padded with 0.
    """

    _settings = ("units", "sketch")

    def __init__(self, terms: Terms, units: int, sketch: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.terms, self.units, self.sketch = terms, units, sketch

    def build(self, input_shape: Any) -> None:
        if not self.sketch:
            self.table = self.add_weight(shape=(len(self.terms), self.units), initializer="zeros")

    def call(self, inputs: Any) -> tf.Tensor:
        batch = tf.shape(inputs[0])[0]
        ids, weights = (tf.reshape(each, [batch, -1]) for each in inputs)
        if self.sketch:
            signed = tf.where(ids % (2 * self.units) < self.units, weights, -weights)
            places = tf.range(batch)[:, None] * self.units + ids % self.units
            flat = (tf.reshape(each, [-1]) for each in (signed, places))
            sums = tf.math.unsorted_segment_sum(*flat, batch * self.units)
            return tf.reshape(sums, [batch, self.units])
        is_known = ids < len(self.terms)
        rows = tf.gather(self.table, ids * tf.cast(is_known, ids.dtype))
        return tf.matmul(tf.where(is_known, weights, 0.0)[:, None], rows)[:, 0]

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> None:
        return None

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return input_shape[0][0], self.units

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "terms": self.terms.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return super().from_config(config | {"terms": Terms.from_config(config["terms"])})
