"""scikit-learn estimators that go from sources and labels to a model that can ship."""

from graft_trees.extras import require

require("sklearn", "tf_graft.estimators")

from tf_graft.estimators.classifier import Classifier  # noqa: E402
from tf_graft.estimators.embedder import Embedder  # noqa: E402
from tf_graft.estimators.regressor import Regressor  # noqa: E402

__all__ = ["Classifier", "Embedder", "Regressor"]
