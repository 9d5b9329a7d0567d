"""Moves between a padded batch and its real nodes."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_graft.ops.arguments import TensorLike, dense_tensor, is_list_of_tensors, plain_tensor
from tf_graft.ops.dispatch import native, outside_xla, take_rows
from tf_graft.ops.forest import Forest, forest_tensors, is_forest, is_shared
from tf_graft.ops.gradients import Gradients, RecordedOp, gradient_of
from tf_graft.ops.share import unshare
from tf_graft.ops.tree_input import TreeInput, flat_rows, is_ragged


def check_not_packed(tree: Any) -> None:
    if is_forest(tree):
        raise TypeError(
            "tree is a forest, so these nodes are packed already. To pack several values, give "
            "them all to one pack or Pack, with the parents or edges."
        )


def pack(
    values: TensorLike | Sequence[TensorLike],
    tree: TensorLike,
    tree_format: str = "parents",
    mask: TensorLike | None = None,
    name: str | None = None,
) -> tuple[Any, Forest]:
    """Drops the padding: gives the batch's M real nodes as rows, and a forest that describes them.

    Rows come item after item, in the order of their indices. Every tree function takes the forest
    in place of `tree`, and so do their gradients. M depends on the data, so XLA cannot compile
    `pack`; it can compile what follows.

    Args:
        values: `[B, N, ...]`, `[N, ...]` or ragged `[B, None, ...]`, of any dtype. Or a list of
            such tensors or arrays.
        tree: Each node's parent, `ROOT` or `PAD`: integers `[B, N]`, unbatched or ragged if
            `values` is.
        tree_format: `"parents"`, or `"edges"` if the tree is `[B, E, 2]` rows of `(parent, child)`,
            counted from 1 and padded with `(0, 0)`.
        mask: A bool for each node. False makes it padding, whatever `tree` holds there.
        name: A name for the op.

    Returns:
        `(packed, forest)`. `packed` is `[M, ...]`, or a list of those if `values` is a list. The
        forest is an opaque structure of tensors.

    Raises:
        TypeError: If `tree` holds no integers, is a forest already, or is ragged while the values
            are not.
        tf.errors.InvalidArgumentError: If the values lack a row for each node; or, with the item
            and the node, if the tree has an index out of range or a cycle.

    Example:

    >>> parents = [[tf_graft.ROOT, 0, 0], [tf_graft.ROOT, tf_graft.PAD, tf_graft.PAD]]
    >>> packed, forest = tf_graft.pack([[1.0, 2.0, 3.0], [4.0, 0.0, 0.0]], parents)
    >>> packed.numpy()
    array([1., 2., 3., 4.], dtype=float32)
    >>> tf_graft.tree_pool(packed, forest, "sum").numpy()
    array([6., 4.], dtype=float32)
    """
    given = TreeInput.of(tree, tree_format, mask)
    check_not_packed(given.tree)
    several = is_list_of_tensors(values)
    members = list(values) if several else [values]
    if len(set(map(is_ragged, members))) > 1:
        raise TypeError("values must be all ragged or all dense, as tree is")
    with tf.name_scope(name or "pack"):
        trees = given.unpacked_arguments(members[0])
        tensors = [dense_tensor("values", flat_rows("values", each)) for each in members]
        with outside_xla():
            words, layout, rows = native.graft_build_forest(tensors[0], **trees)
        forest = Forest(forest=words, layout=layout)
        if is_ragged(given.tree):
            with tf.control_dependencies([_same_splits(members[0], each) for each in members[1:]]):
                packed = [take_rows(each, rows) for each in tensors]
        else:
            packed = [_pack_dense(each, forest) for each in tensors]
    return (packed if several else packed[0]), forest


def unpack(
    packed: TensorLike, forest: Any, padding_value: TensorLike = 0, name: str | None = None
) -> tf.Tensor:
    """Undoes `pack`: puts each row back in its place in the padded batch.

    Args:
        packed: `[M, ...]`, or shared `[S, ...]`, of any dtype.
        forest: From `pack`, or from `share`.
        padding_value: A scalar for the padding. For strings, 0 means the empty string.
        name: A name for the op.

    Returns:
        `[B, N, ...]`, or `[N, ...]` if `pack` got no batch axis. A ragged batch comes back padded
        to its longest item.

    Raises:
        TypeError: If `forest` is no forest, or `padding_value` has another type than the rows.
        tf.errors.InvalidArgumentError: If the number of rows is not that of the forest.

    Example:

    >>> parents = [[tf_graft.ROOT, 0], [tf_graft.ROOT, tf_graft.PAD]]
    >>> packed, forest = tf_graft.pack([[1, 2], [3, 0]], parents)
    >>> tf_graft.unpack(10 * packed, forest, padding_value=-1).numpy().tolist()
    [[10, 20], [30, -1]]
    """
    with tf.name_scope(name or "unpack"):
        if is_shared(forest):
            packed, forest = unshare(packed, forest)
        forest, packed = forest_tensors(forest), dense_tensor("packed", packed)
        padding = _padding(padding_value, packed.dtype)
        if packed.dtype != tf.string:
            return native.graft_unpack(packed, padding, **forest)
        # The kernels move plain bytes, so strings go by their indices. Row 0 is the padding.
        shape = tf.shape(packed, tf.int64)
        rows = native.graft_unpack(tf.range(shape[0]) + 1, tf.zeros((), tf.int64), **forest)
        first = tf.fill(tf.concat([[1], shape[1:]], 0), padding)
        return tf.gather(tf.concat([first, packed], 0), rows)


def _same_splits(first: tf.RaggedTensor, other: tf.RaggedTensor) -> tf.Operation | None:
    ours, theirs = (tf.cast(each.row_splits, tf.int64) for each in (first, other))
    common = tf.minimum(tf.size(ours), tf.size(theirs))
    same = tf.equal(tf.size(ours), tf.size(theirs))
    same &= tf.reduce_all(tf.equal(ours[:common], theirs[:common]))
    return tf.debugging.Assert(same, ["values must have the same row splits, got", ours, theirs])


def _pack_dense(values: tf.Tensor, forest: Forest) -> tf.Tensor:
    if values.dtype != tf.string:
        return native.graft_pack(values, **forest)
    # Packing the strings' indices also checks their shape against the forest.
    layout, shape = forest["layout"], tf.shape(values, tf.int64)
    axes = tf.rank(layout) - 1 if layout.shape.rank is None else layout.shape.rank - 1
    count = tf.reduce_prod(shape[:axes])
    rows = native.graft_pack(tf.reshape(tf.range(count), shape[:axes]), **forest)
    packed = tf.gather(tf.reshape(values, tf.concat([[count], shape[axes:]], 0)), rows)
    if isinstance(axes, int):
        packed.set_shape(rows.shape + values.shape[axes:])
    return packed


def _padding(value: TensorLike, dtype: tf.DType) -> tf.Tensor:
    if isinstance(value, int) and value == 0:
        return tf.zeros((), dtype)
    try:
        padding = plain_tensor("padding_value", value, dtype)
    except TypeError as error:
        raise TypeError(f"padding_value must be {dtype.name} to match, got {value!r}") from error
    if padding.shape.rank:
        raise ValueError(f"padding_value must be a scalar, got shape {padding.shape}")
    return padding


tf.no_gradient("GraftBuildForest")


@gradient_of("GraftPack")
def _pack_gradients(op: RecordedOp, grad: tf.Tensor) -> Gradients:
    forest = op.arguments("layout", "forest")
    return {"values": lambda: native.graft_unpack(grad, tf.zeros((), grad.dtype), **forest)}


@gradient_of("GraftUnpack")
def _unpack_gradients(op: RecordedOp, grad: tf.Tensor) -> Gradients:
    forest = op.arguments("layout", "forest")

    def padding_gradient() -> tf.Tensor:
        is_padding = native.graft_unpack(
            tf.zeros_like(op.inputs["packed"], tf.bool), True, **forest
        )
        return tf.reduce_sum(tf.where(is_padding, grad, tf.zeros((), grad.dtype)))

    return {"packed": lambda: native.graft_pack(grad, **forest), "padding_value": padding_gradient}
