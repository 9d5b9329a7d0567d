"""Linear models on the TF-IDF of trees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from graft_trees import Tree
from graft_trees.terms import Terms


class Linear(NamedTuple):
    """Several linear models, whose weighted sum is again one.

    Attributes:
        tables: `[models, terms, outputs]`.
        biases: `[models, outputs]`.
        guesses: The unlabelled examples of which they are surest, and their classes.
    """

    tables: NDArray[Any]
    biases: NDArray[Any]
    guesses: Any = None

    def scores(self, rows: Any) -> NDArray[Any]:
        """Returns `[examples, models, outputs]`."""
        return np.stack([rows @ table for table in self.tables], 1) + self.biases


def tf_idf(terms: Terms, trees: Sequence[Tree]) -> Any:
    """Returns a sparse row for each tree, with a column for each known term."""
    columns, values = [], []
    for ids, weights in map(terms.vector, trees):
        columns.append(ids[is_known := ids < len(terms)])
        values.append(weights[is_known])
    ends = np.cumsum([0, *map(len, columns)])
    parts = np.concatenate(values), np.concatenate(columns), ends
    return scipy.sparse.csr_matrix(parts, (len(trees), len(terms)))
