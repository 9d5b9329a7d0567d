"""Stock ops cannot find equal subtrees in linear time, so a portable model shares nothing."""

import tensorflow as tf

from tf_graft.exporting.portable.stand_ins import stands_for
from tf_graft.ops.forest import no_skeletons


@stands_for("graft_share")
def share(values: list[tf.Tensor], layout: tf.Tensor, forest: tf.Tensor) -> list[tf.Tensor]:
    return [tf.zeros([0], tf.int64), *no_skeletons()]
