import itertools
import math

import numpy as np

from support import layer_samples, samples
from support.activations import ACTIVATIONS, SLOPES
from support.forests import random_parents
from support.large_batches import large_batches
from support.layer_samples import BOTH, OPTIONS, REAL, X
from support.lazy import layers, tf_graft
from support.native_checks import FLOATS, Batch, expect, normal, pick, row_width
from support.packed_forest import as_forest
from support.runner import narrow, widen
from support.samples import floats
from support.spec import Call, LayerCase, RawOp, Spec
from support.tree_reference import Trees


def weights(distance, p, depth, weighting):
    if weighting == "paddle":
        t = (depth - distance) / depth
        left = (1 - t) * p
        return left, (1 - t) * (1 - left), t
    t = (depth - 1 - distance) / (depth - 1) if depth > 1 else 1
    right = (1 - t) * p
    return (1 - t) * (1 - right), right, t


def window_weights(items, rows, depth, weighting):
    """[item, top, member, side]"""
    result = np.zeros((len(items), rows, rows, 3))
    for b, item in enumerate(items):
        for top in item.real:
            level = [(top, 0.5)]
            for distance in range(min(depth, rows)):
                for member, p in level:
                    result[b, top, member] = weights(distance, p, depth, weighting)
                level = [
                    (child, i / (len(siblings) - 1) if len(siblings) > 1 else 0.5)
                    for siblings in (item.children[member] for member, _ in level)
                    for i, child in enumerate(siblings)
                ]
    return result


def convolve(eta, nodes, filters):
    return np.tensordot(np.einsum("buvs,bvf->bufs", eta, nodes, optimize=True), filters, 2)


def backprop(eta, nodes, filters, grad):
    """Returns the gradients of nodes and filters."""
    received = np.einsum("buvs,buo->bvso", eta, grad, optimize=True)
    return np.tensordot(received, filters, [(2, 3), (1, 2)]), np.tensordot(
        nodes, received, [(0, 1)] * 2
    )


def reference(nodes, items, filters, grad, depth=2, weighting="paddle"):
    """Returns the output, and the gradients of nodes and filters."""
    eta = window_weights(items, nodes.shape[1], depth, weighting)
    return convolve(eta, nodes, filters), *backprop(eta, nodes, filters, grad)


def reference_on(trees, nodes, filters, grad, max_depth, weighting):
    """`reference` for a raw op's arguments, in any batch form."""
    features, sides, *units = filters.shape
    assert (sides, len(units)) in [(3, 1), (3, 2)]
    assert (trees.row_shape(nodes), trees.row_shape(grad)) == ((features,), tuple(units))
    assert 1 <= max_depth <= 1024
    output, nodes_grad, filters_grad = reference(
        trees.pad(nodes),
        trees.items,
        filters.reshape(features, 3, math.prod(units)),
        trees.pad(grad),
        max_depth,
        weighting,
    )
    return (
        trees.unpad(output, tuple(units)),
        trees.unpad(nodes_grad, (features,)),
        filters_grad.reshape(filters.shape),
    )


def without_padding(trees, per_node):
    return trees.unpad(trees.pad(per_node) * trees.real[..., None], trees.row_shape(per_node))


def sloped(grad, activated, activation):
    assert [each.shape for each in activated] == [grad.shape] * (activation != "linear")
    return grad * SLOPES[activation](activated[0]) if activated else grad


def raw_conv(_, nodes, filters, max_depth, weighting, bias=(), activation="linear", **structure):
    trees = Trees(nodes, **structure)
    grad = np.zeros(trees.nodes + filters.shape[2:])
    output = reference_on(trees, nodes, filters, grad, max_depth, weighting)[0]
    assert [each.shape for each in bias] in ([], [filters.shape[2:]])
    return [without_padding(trees, ACTIVATIONS[activation](output + sum(bias)))]


def raw_nodes_grad(_, grad, filters, activated, max_depth, weighting, activation, **structure):
    trees, grad = Trees(grad, **structure), sloped(grad, activated, activation)
    nodes = np.zeros(trees.nodes + filters.shape[:1])
    return reference_on(trees, nodes, filters, grad, max_depth, weighting)[1:2]


def raw_filters_grad(_, nodes, grad, max_depth, weighting, **structure):
    trees = Trees(nodes, **structure)
    filters = np.zeros((nodes.shape[-1], 3, *trees.row_shape(grad)))
    return reference_on(trees, nodes, filters, grad, max_depth, weighting)[2:]


def raw_weights_grad(_, nodes, grad, activated, max_depth, weighting, activation, **structure):
    trees, grad = Trees(nodes, **structure), sloped(grad, activated, activation)
    (filters_grad,) = raw_filters_grad(None, nodes, grad, max_depth, weighting, **structure)
    return [filters_grad, without_padding(trees, grad).sum(tuple(range(len(trees.nodes))))]


def raw_grads(_, nodes, filters, **others):
    weights_grads = raw_weights_grad(None, nodes, **others)
    assert weights_grads[0].shape == filters.shape
    return [*raw_nodes_grad(None, filters=filters, **others), *weights_grads]


def run_all(run, nodes, filters, grad, trees, settings):
    """Returns the native output, and the gradients of nodes and filters."""
    calls = [
        ("TreeConv", {"nodes": nodes, "filters": filters}, "output"),
        ("TreeConvNodesGrad", {"grad": grad, "filters": filters}, "nodes_grad"),
        ("TreeConvFiltersGrad", {"nodes": nodes, "grad": grad}, "filters_grad"),
    ]
    return [
        run(op, inputs | trees, {output: nodes.dtype}, **settings, activation="linear")[0]
        for op, inputs, output in calls
    ]


def check_random(run, rng):
    batch, dtype, features, units = Batch(rng), pick(rng, FLOATS), row_width(rng), row_width(rng)
    nodes, grad = (normal(rng, dtype, *batch.shape, size) for size in (features, units))
    filters = normal(rng, dtype, features, 3, units)
    *per_node, filters_grad = reference(
        widen(nodes), batch.items, widen(filters), widen(grad), *batch.window
    )
    for form in batch.forms:
        inputs = form.given(nodes), filters, form.given(grad), form.inputs
        expect(run_all(run, *inputs, batch.settings), [*map(form.expected, per_node), filters_grad])


def compare_fused(run, rng, batch, dtype, activation, features, units):
    nodes, grad = (normal(rng, dtype, *batch.shape, size) for size in (features, units))
    filters, bias = normal(rng, dtype, features, 3, units), normal(rng, dtype, units)
    biases = [bias] if rng.random() < 0.8 else []
    eta = window_weights(batch.items, batch.shape[1], *batch.window)
    if activation == "tanh":
        # Large sums would saturate it, and leave nothing to compare.
        largest = np.abs(convolve(eta, widen(nodes), widen(filters))).max(initial=1)
        nodes = narrow(widen(nodes) / largest, dtype)
    sums = convolve(eta, widen(nodes), widen(filters)) + sum(map(widen, biases))
    output = ACTIVATIONS[activation](sums) * batch.real[..., None]
    rounded = narrow(output, dtype)
    sums_grad = widen(grad) * SLOPES[activation](widen(rounded)) * batch.real[..., None]
    nodes_grad, filters_grad = backprop(eta, widen(nodes), widen(filters), sums_grad)
    settings = batch.settings | {"activation": activation}
    for form in batch.forms:
        x, w = {"nodes": form.given(nodes)}, {"filters": filters}
        activated = [form.given(rounded)] * (activation != "linear")
        upstream = {"grad": form.given(grad), "activated": activated}
        calls = [
            ("TreeConv", x | w | {"bias": biases}, {"output": form.expected(output)}),
            ("TreeConvNodesGrad", upstream | w, {"nodes_grad": form.expected(nodes_grad)}),
            (
                "TreeConvWeightsGrad",
                x | upstream,
                {"filters_grad": filters_grad, "bias_grad": sums_grad.sum((0, 1))},
            ),
        ]
        calls.append(("TreeConvGrads", x | w | upstream, calls[1][2] | calls[2][2]))
        for op, inputs, outputs in calls:
            results = run(op, inputs | form.inputs, dict.fromkeys(outputs, dtype), **settings)
            expect(results, outputs.values())


def check_random_fused(run, rng):
    options = pick(rng, FLOATS), pick(rng, list(ACTIVATIONS)), row_width(rng), row_width(rng)
    compare_fused(run, rng, Batch(rng), *options)


def check_every_activation_in_every_type(run, rng):
    for dtype, activation in itertools.product(FLOATS, ACTIVATIONS):
        compare_fused(run, rng, Batch(rng, (2, 20)), dtype, activation, *rng.permutation([7, 131]))


def check_large_batches(run, rng):
    """Narrow enough for a GPU to sort the patches into tiles."""
    for batch in large_batches(rng, 500):
        for max_depth in 2, pick(rng, [3, 4, 12]):
            batch.set_window(max_depth, pick(rng, ["paddle", "tbcnn"]))
            compare_fused(run, rng, batch, pick(rng, FLOATS), "relu", *rng.permutation([3, 8]))


def check_golden(run, case):
    inputs = [case[name] for name in ("nodes", "filter", "out_grad")] + [{"tree": case["edges"]}]
    settings = {"tree_format": "edges", "weighting": "paddle", "max_depth": case["max_depth"]}
    expect(run_all(run, *inputs, settings), [case["out"], case["nodes_grad"], case["filter_grad"]])


def check_many_rows(run, rng):
    count, features = 9000, 256
    tree = random_parents(rng, count)
    nodes, filters = rng.normal(size=(count, features)), rng.normal(size=(features, 3, 1))
    grad = rng.normal(size=(count, 1))
    settings = {"tree_format": "parents", "weighting": "paddle", "max_depth": 1}
    results = run_all(run, nodes, filters, grad, {"tree": tree}, settings)
    filters_grad = np.zeros(filters.shape)
    filters_grad[:, 2] = nodes.T @ grad
    expect(results, [nodes @ filters[:, 2], grad @ filters[:, 2].T, filters_grad])


SPEC = Spec(
    raw_ops={
        "GraftTreeConv": RawOp(raw_conv, per_node=["nodes"]),
        "GraftTreeConvNodesGrad": RawOp(raw_nodes_grad, per_node=["grad", "activated"]),
        "GraftTreeConvFiltersGrad": RawOp(raw_filters_grad, ["nodes", "grad"], is_emitted=False),
        "GraftTreeConvWeightsGrad": RawOp(
            raw_weights_grad, per_node=["nodes", "grad", "activated"]
        ),
    },
    calls={
        "tree_conv": Call(
            lambda x, w, tree: tf_graft.tree_conv(x, tree, w, 3),
            floats((3, 4, 5), (5, 3, 2, 2)),
            [samples.PARENTS],
        ),
        "tree_conv edges leaky_relu": Call(
            lambda x, w, b, tree, mask: tf_graft.tree_conv(
                x, tree, w, 2, "tbcnn", "edges", mask=mask, bias=b, activation="leaky_relu"
            ),
            floats((3, 4, 5), (5, 3, 6), (6,)),
            [samples.EDGES, samples.MASK],
        ),
        "tree_conv packed relu": Call(
            lambda x, w, b, *forest: tf_graft.tree_conv(
                x, as_forest(*forest), w, bias=b, activation="relu"
            ),
            floats((6, 5), (5, 3, 2, 2), (2, 2)),
            samples.FOREST,
        ),
        "tree_conv packed unbatched tanh": Call(
            lambda x, w, *forest: tf_graft.tree_conv(
                x, as_forest(*forest), w, 3, activation="tanh"
            ),
            floats((4, 2), (2, 3, 3)),
            samples.LONE_FOREST,
        ),
    },
    custom_call=True,
    on_tree=lambda nodes, tree, **options: tf_graft.tree_conv(
        nodes, tree, np.ones((1, 3, 1), "f4"), **options
    ),
    layers={
        "TreeConv": LayerCase(
            lambda: layers.TreeConv(5, 3, activation="tanh", **OPTIONS, padded=True),
            [X, layer_samples.PARENTS],
            [REAL, BOTH],
        ),
        "TreeConv edges": LayerCase(
            lambda: layers.TreeConv(
                1, num_filters=2, weighting="tbcnn", tree_format="edges", padded=True
            ),
            [X, layer_samples.EDGES],
            [np.expand_dims(each, -1).tolist() for each in (REAL, BOTH)],
        ),
    },
    random_checks=[check_random, check_random_fused],
    large_checks=[check_many_rows, check_large_batches, check_every_activation_in_every_type],
    golden_checks={"tree_conv_*": check_golden},
)
