"""A `Network`'s training step in stock TensorFlow, traced and compiled for one batch."""

import tensorflow as tf

from expert_rows import ExpertRows
from models import Network, training_step
from timing import Function, graph, xla


def _step(network: Network, rows: ExpertRows, sum_patches: Function) -> Function:
    def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        blocks = tf.reshape(tf.transpose(kernel, [1, 0, 2]), [-1, kernel.shape[2]])
        inner = tf.reshape(sum_patches(x), [-1, blocks.shape[0]]) @ blocks
        return tf.concat([x[: rows.leaves] @ kernel[:, 2], inner], 0)

    def forward() -> tf.Tensor:
        x = network.embedding(rows.labels)
        for conv, norm in network.blocks:
            y = convolve(x, tf.convert_to_tensor(conv.kernel)) + conv.bias
            if norm is None:
                x = tf.nn.relu(y)
                continue
            mean, variance = tf.nn.moments(y, [1], keepdims=True)
            standard = (y - mean) * tf.math.rsqrt(variance + norm.epsilon)
            x += tf.nn.relu(standard * norm.gamma + norm.beta)
        trees = len(network.trees.sizes)
        if rows.owners is None:
            return tf.math.unsorted_segment_max(tf.gather(x, rows.members), rows.items, trees)
        return tf.math.unsorted_segment_max(x, rows.owners, trees)

    return training_step(forward, network.weights)


def steps(network: Network, rows: ExpertRows) -> dict[str, Function]:
    matrix = rows.patches
    sums, members = matrix.indices.numpy().T

    def by_segments(x: tf.Tensor) -> tf.Tensor:
        terms = tf.gather(x, members) * matrix.values[:, None]
        return tf.math.unsorted_segment_sum(terms, sums, matrix.shape[0])

    segments = _step(network, rows, by_segments)
    product = _step(network, rows, lambda x: tf.sparse.sparse_dense_matmul(matrix, x))
    return {"segments": graph(segments), "segments + XLA": xla(segments), "sparse": graph(product)}
