"""The ways to convolve trees in stock TensorFlow.

These contenders get unpadded trees, with their windows worked out beforehand.
"""

import numpy as np
import tensorflow as tf

from syntax_trees import Trees
from timing import Function


def sparse(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: list[int]
) -> tf.SparseTensor:
    cells = np.stack([rows, columns], 1)[values != 0]
    cells, places = np.unique(cells, axis=0, return_inverse=True)
    return tf.SparseTensor(
        cells, np.float32(np.bincount(places.ravel(), values[values != 0])), shape
    )


def _project(patches: tf.Tensor, filters: tf.Tensor) -> tf.Tensor:
    matrix = tf.reshape(tf.transpose(filters, [1, 0, 2]), [-1, filters.shape[2]])
    return tf.reshape(patches, [-1, matrix.shape[0]]) @ matrix


def by_segments(trees: Trees, depth: int) -> Function:
    """Gathers every member of every window, and sums them by window."""
    tops, members, weights = map(tf.constant, trees.windows(depth))

    def run(nodes: tf.Tensor, filters: tf.Tensor) -> tf.Tensor:
        terms = tf.gather(nodes, members)[:, None, :] * weights[:, :, None]
        return _project(tf.math.unsorted_segment_sum(terms, tops, trees.nodes), filters)

    return run


def _patch_matrix(trees: Trees, depth: int) -> tf.SparseTensor:
    """`[3 M, M]`: times the nodes, it gives each window's left, right and top sums."""
    tops, members, weights = trees.windows(depth)
    rows = (3 * tops[:, None] + np.arange(3)).ravel()
    return sparse(rows, np.repeat(members, 3), weights.ravel(), [3 * trees.nodes, trees.nodes])


def by_sparse_product(trees: Trees, depth: int) -> Function:
    matrix = _patch_matrix(trees, depth)
    return lambda nodes, filters: _project(tf.sparse.sparse_dense_matmul(matrix, nodes), filters)


def by_padded_gather(trees: Trees, depth: int) -> Function:
    """What TBCNN users copy: every window is padded to the largest."""
    tops, members, weights = trees.windows(depth)
    places = np.arange(len(tops)) - np.searchsorted(tops, tops)
    table = np.zeros((trees.nodes, places.max() + 1), "int32")
    coefficients = np.zeros((*table.shape, 3), "float32")
    table[tops, places], coefficients[tops, places] = members, weights
    return lambda nodes, filters: _project(
        tf.matmul(coefficients, tf.gather(nodes, table), transpose_a=True), filters
    )


def by_label_table(trees: Trees, depth: int) -> Function:
    """Takes embeddings instead of nodes, and projects the vocabulary first."""
    tops, members, weights = trees.windows(depth)
    columns = (3 * trees.labels[members][:, None] + np.arange(3)).ravel()
    shape = [trees.nodes, 3 * trees.vocabulary]
    counts = sparse(np.repeat(tops, 3), columns, weights.ravel(), shape)

    def run(embeddings: tf.Tensor, filters: tf.Tensor) -> tf.Tensor:
        table = embeddings @ tf.reshape(filters, [filters.shape[0], -1])
        return tf.sparse.sparse_dense_matmul(counts, tf.reshape(table, [-1, filters.shape[2]]))

    return run
