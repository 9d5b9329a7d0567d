"""Where each node stands in its tree."""

import tensorflow as tf

from graft_trees.checks import check_choice
from tf_graft.ops.dispatch import native
from tf_graft.ops.forest import Forest, forest_tensors
from tf_graft.ops.tree_input import TreeInput

KINDS = ("depth", "height", "rank", "index")

tf.no_gradient("GraftTreePositions")


def tree_positions(forest: Forest, kind: str, name: str | None = None) -> tf.Tensor:
    """Gives each node a position, for `positional_encoding` or an `Embedding`.

    Args:
        forest: The forest that `pack` gave.
        kind: `"depth"` counts the steps up to the node's root, and `"height"` those down to its
            farthest leaf. `"rank"` counts its earlier siblings, of which a root has none. `"index"`
            is its index within its batch item, as the parents name it.
        name: A name for the op.

    Returns:
        int32 `[M]`, in the order of the packed rows.

    Raises:
        TypeError: If `forest` is no forest.
        ValueError: If `kind` is unknown, or the forest is shared.

    Example:

    >>> _, forest = tf_graft.pack([5, 6, 7, 8], [tf_graft.ROOT, 0, 0, 1])
    >>> [tf_graft.tree_positions(forest, kind).numpy().tolist() for kind in ("depth", "height")]
    [[0, 1, 1, 2], [2, 1, 0, 0]]
    """
    check_choice("kind", kind, KINDS)
    with tf.name_scope(name or "tree_positions"):
        trees = TreeInput.of(forest_tensors(forest))
        rows = trees.one_per_node()
        return native.graft_tree_positions(rows, **trees.arguments(rows), kind=kind)
