import numpy as np

from specs import tree_conv, tree_pool
from support import layer_samples, samples
from support.large_batches import large_batches
from support.lazy import layers, tf_graft
from support.native_checks import FLOATS, Batch, expect, normal, pick, row_width
from support.packed_forest import as_forest
from support.runner import RejectedError, widen
from support.samples import floats
from support.spec import Call, LayerCase, RawOp, Spec
from support.tree_reference import Trees


def one_hot_labels(trees, embeddings, labels):
    """Returns `labels` one-hot, but zero on padding."""
    assert (embeddings.ndim, trees.row_shape(labels)) == (2, ())
    padded = trees.pad(labels)[..., 0]
    one_hot = np.zeros((*padded.shape, len(embeddings)))
    for b, item in enumerate(trees.items):
        assert (padded[b, item.real] >= 0).all()
        one_hot[b, item.real, padded[b, item.real].astype(int)] = 1
    return trees.unpad(one_hot, (len(embeddings),))


def raw_encode(outputs, embeddings, filters, labels, max_depth, weighting, **structure):
    trees = Trees(labels, **structure)
    nodes = one_hot_labels(trees, embeddings, labels) @ embeddings
    (convolved,) = tree_conv.raw_conv(None, nodes, filters, max_depth, weighting, **structure)
    return tree_pool.maxima(trees, convolved, outputs[1])


def slots_of(labels, real):
    """Numbers the distinct labels in the order in which they first appear."""
    numbers, slots = {}, np.full(labels.shape, -1, "int32")
    slots[real] = [numbers.setdefault(label, len(numbers)) for label in labels[real].tolist()]
    return slots


def real_mask(trees):
    return trees.unpad(trees.real, ())


def raw_with_slots(outputs, labels, max_depth, weighting, embeddings, filters, **structure):
    encoded = raw_encode(outputs, embeddings, filters, labels, max_depth, weighting, **structure)
    return [*encoded, slots_of(labels, real_mask(Trees(labels, **structure)))]


def sum_by_slot(labels, slots, nodes_grad):
    """Takes the real rows. Returns each slot's label and gradient; a label may have several."""
    owners = []
    for label, slot in zip(labels, slots, strict=True):
        assert 0 <= slot <= len(owners)
        if slot == len(owners):
            owners.append(label)
        assert owners[slot] == label
    return owners, (np.arange(len(owners))[:, None] == slots) @ nodes_grad


def raw_grad(outputs, embeddings, filters, winners, grad, labels, slots, **structure):
    window = structure.pop("max_depth"), structure.pop("weighting")
    want_embeddings, want_filters = structure.pop("want_embeddings"), structure.pop("want_filters")
    trees = Trees(labels, **structure)
    one_hot, real = one_hot_labels(trees, embeddings, labels), real_mask(trees)
    spread = tree_pool.put(trees, grad, winners, filters.shape[2:])
    _, nodes_grad, filters_grad = tree_conv.reference_on(
        trees, one_hot @ embeddings, filters, spread, *window
    )
    (slots,) = slots or [slots_of(labels, real)]
    assert slots.shape == labels.shape
    indices, rows = sum_by_slot(labels[real], slots[real], nodes_grad[real])
    if not want_embeddings:
        indices, rows = [], rows[:0]
    return [indices, rows, filters_grad if want_filters else []]


GRADIENTS = {"want_embeddings": True, "want_filters": True}


def run_grad(run, batch, inputs):
    dtype = inputs["filters"].dtype
    outputs = {"indices": "i8", "rows_grad": dtype, "filters_grad": dtype}
    return run("TreeEncodeGrad", inputs, outputs, **batch.settings | GRADIENTS)


def compare(run, rng, batch, dtype, features, units):
    labels = pick(rng, [3, 500])
    table, filters = normal(rng, dtype, labels, features), normal(rng, dtype, features, 3, units)
    ids, grad = rng.integers(labels, size=batch.shape), normal(rng, dtype, batch.shape[0], units)
    eta = tree_conv.window_weights(batch.items, batch.shape[1], *batch.window)
    operands = eta, widen(table)[ids], widen(filters)
    nodes = tree_conv.convolve(*operands)
    maxima = tree_pool.reference(nodes, batch.items, widen(grad), "max")[0]
    for form, with_slots in zip(batch.forms, rng.permutation([False, True]), strict=True):
        inputs = {"embeddings": table, "filters": filters, "labels": form.given(ids)} | form.inputs
        outputs = {"pooled": dtype, "winners": "i4"} | ({"slots": "i4"} if with_slots else {})
        op = "TreeEncodeWithSlots" if with_slots else "TreeEncode"
        pooled, winners, *slots = run(op, inputs, outputs, **batch.settings)
        expect(slots, [form.expected(slots_of(ids, batch.real))] if with_slots else [])
        inputs |= {"winners": winners, "grad": grad, "slots": slots}
        indices, rows, filters_grad = run_grad(run, batch, inputs)
        # The winners are taken as given, once their values are known to be the maxima.
        won = np.arange(batch.shape[1])[:, None] == winners[:, None]
        nodes_grad, expected = tree_conv.backprop(*operands, won * widen(grad)[:, None])
        table_grad = np.zeros(table.shape)
        np.add.at(table_grad, ids, nodes_grad)
        first = np.zeros(len(indices), bool)
        first[np.unique(indices, return_index=True)[1]] = True
        assert set(np.flatnonzero(table_grad.any(1))) <= set(indices)
        expect(
            [pooled, pooled, rows, filters_grad],
            [maxima, (nodes * won).sum(1), table_grad[indices] * first[:, None], expected],
        )


def check_random(run, rng):
    compare(run, rng, Batch(rng), pick(rng, FLOATS), row_width(rng), row_width(rng))


def check_every_type(run, rng):
    for dtype in FLOATS:
        for widths in (7, 131), (131, 7):
            compare(run, rng, Batch(rng, (2, 20)), dtype, *widths)


def check_large_batches(run, rng):
    for batch in large_batches(rng, 500):
        batch.set_window(pick(rng, [2, 3, 4]), pick(rng, ["paddle", "tbcnn"]))
        compare(run, rng, batch, pick(rng, FLOATS), 3, pick(rng, [5, 8]))


def check_wrong_slots(run, rng):
    """Out of range, ahead of its turn, or another label's."""
    batch = Batch(rng, (4, 9))
    ids = np.arange(batch.real.sum()) % 2
    inputs = {"embeddings": np.ones((2, 1)), "filters": np.ones((1, 3, 1)), "labels": ids}
    inputs |= {"winners": np.full((4, 1), -1, "i4"), "grad": np.ones((4, 1))}
    inputs |= batch.forms[1].inputs
    run_grad(run, batch, inputs | {"slots": [np.int32(ids)]})
    for wrong in -1, 2**31 - 1, 3, 1 - ids[-1]:
        message = ""
        try:
            run_grad(run, batch, inputs | {"slots": [np.int32([*ids[:-1], wrong])]})
        except RejectedError as error:
            message = str(error)
        assert "slots" in message, wrong


def head(_, labels, tree):
    return layers.TreeEncoder(9, 3, 4, weighting="tbcnn")([labels, tree])


SPEC = Spec(
    raw_ops={
        "GraftTreeEncode": RawOp(raw_encode, per_node=["labels"]),
        "GraftTreeEncodeWithSlots": RawOp(raw_with_slots, per_node=["labels"]),
        "GraftTreeEncodeGrad": RawOp(raw_grad, per_node=["labels", "slots"]),
    },
    calls={
        "tree_encode": Call(
            lambda e, w, labels, tree: tf_graft.tree_encode(labels, tree, e, w),
            floats((20, 3), (3, 3, 7)),
            [samples.LABELS, samples.PARENTS],
        ),
        "tree_encode packed": Call(
            lambda e, w, labels, *forest: tf_graft.tree_encode(labels, as_forest(*forest), e, w),
            floats((20, 3), (3, 3, 7)),
            [np.int32([4, 1, 1, 0, 3, 4]), *samples.FOREST],
        ),
    },
    custom_call=True,
    on_tree=lambda nodes, tree, **options: tf_graft.tree_encode(
        np.zeros(nodes.shape[:-1], "i4"), tree, [[1.0]], np.ones((1, 3, 1), "f4"), **options
    ),
    layers={
        "TreeEncoder": LayerCase(
            lambda: layers.TreeEncoder(5, 4, 6, **layer_samples.OPTIONS),
            [layer_samples.LABELS, layer_samples.PARENTS],
            [None, None],
        ),
    },
    head=head,
    packed_head=head,
    random_checks=[check_random],
    large_checks=[check_every_type, check_large_batches, check_wrong_slots],
)
