"""Makes a forest of a link, over the rows that `pack` gave."""

import tensorflow as tf

from graft_trees.parents import PAD
from tf_graft.ops.arguments import TensorLike, checked, index_tensor
from tf_graft.ops.forest import Forest, forest_tensors, node_count
from tf_graft.ops.pack import pack, unpack
from tf_graft.ops.tree_input import is_ragged


def pack_links(links: TensorLike, forest: Forest, name: str | None = None) -> Forest:
    """Gives a second forest over the same packed rows, so that any tree op works along a link.

    Args:
        links: For each node, the index of another within its item, `ROOT` for none, or `PAD`:
            `[B, N]`, `[N]` or ragged, as the parents were. A link may have no cycle.
        forest: The forest that `pack` gave.
        name: A name for the op.

    Returns:
        A forest with the same rows as `forest`, in which the links are the parents.

    Raises:
        tf.errors.InvalidArgumentError: With the item and the node, if `links` and `forest` disagree
            about which nodes are real, or if an index is out of range or in a cycle.

    Example:

    >>> rows, syntax = tf_graft.pack([1.0, 10.0, 100.0], [tf_graft.ROOT, 0, 0])
    >>> uses = tf_graft.pack_links([tf_graft.ROOT, tf_graft.ROOT, 1], syntax)
    >>> tf_graft.tree_aggregate(rows, uses, "parent").numpy().tolist()
    [0.0, 0.0, 10.0]
    """
    with tf.name_scope(name or "pack_links"):
        forest = forest_tensors(forest)
        links = index_tensor("links", links.to_tensor(PAD) if is_ragged(links) else links)
        real = unpack(tf.ones([node_count(forest)], tf.int32), forest) > 0
        if not real.shape.is_compatible_with(links.shape):
            raise ValueError(
                f"links must have shape {real.shape} like the parents, got {links.shape}"
            )
        due, given = tf.shape(real), tf.shape(links)
        links = checked(links, tf.equal(due, given), "links must have shape", due, "got", given)
        agrees = tf.equal(real, tf.not_equal(links, PAD))
        problem = "links must be PAD exactly where the forest has no node, but not at [item, node]"
        links = checked(links, agrees, problem, tf.where(~agrees)[:1])
        return pack(links, links)[1]
