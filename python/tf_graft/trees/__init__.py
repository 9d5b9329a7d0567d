"""All of `graft_trees`, with a Keras vocabulary and `tf.data` datasets."""

import graft_trees
from graft_trees import *  # noqa: F403
from tf_graft.trees.dataset import to_dataset
from tf_graft.trees.vocabularies import vocabulary

__all__ = ["to_dataset", "vocabulary"]
__all__ += graft_trees.__all__
