import numpy as np

from support import samples
from support.large_batches import large_batches
from support.layer_samples import FOREST, PACKED_MASK, PACKED_X
from support.lazy import keras, layers, tf, tf_graft
from support.native_checks import FLOATS, Batch, normal, pick
from support.packed_forest import as_forest
from support.samples import floats
from support.spec import Call, LayerCase, RawOp, Spec
from support.tree_reference import Trees

KINDS = ["depth", "height", "rank", "index"]


def reference(items, shape, kind):
    """Padded, with zeros on the padding."""
    found = {each: np.zeros(shape, "i4") for each in KINDS}
    for b, item in enumerate(items):
        for node in item.top_down():
            found["index"][b, node] = node
            for rank, child in enumerate(item.children[node]):
                found["depth"][b, child] = found["depth"][b, node] + 1
                found["rank"][b, child] = rank
        for node in list(item.top_down())[::-1]:
            heights = [found["height"][b, child] + 1 for child in item.children[node]]
            found["height"][b, node] = max(heights, default=0)
    return found[kind]


def raw_positions(_, nodes, kind, **structure):
    trees = Trees(nodes, **structure)
    trees.row_shape(nodes)
    return [trees.unpad(reference(trees.items, trees.exists.shape, kind)[..., None], ())]


def compare(run, rng, batch, kind):
    nodes = normal(rng, pick(rng, FLOATS), *batch.shape, *pick(rng, [(), (0,), (3,)]))
    expected = reference(batch.items, batch.shape, kind)
    for form in batch.forms:
        inputs = {"nodes": form.given(nodes)} | form.inputs
        (found,) = run("TreePositions", inputs, {"positions": "i4"}, **batch.settings, kind=kind)
        np.testing.assert_array_equal(found, form.expected(expected))


def check_random(run, rng):
    compare(run, rng, Batch(rng), pick(rng, KINDS))


def check_large_batches(run, rng):
    for batch in large_batches(rng, 4000):
        for kind in KINDS:
            compare(run, rng, batch, kind)


def on_tree(nodes, tree, tree_format="parents"):
    """The public function takes only a forest, but the op takes every form of trees."""
    from tf_graft.ops.dispatch import native
    from tf_graft.ops.tree_input import TreeInput

    trees = TreeInput.of(tree, tree_format, None).arguments(nodes)
    heights = native.graft_tree_positions(nodes, **trees, kind="height")
    return nodes * tf.cast(heights, nodes.dtype)[..., None]


def encoded_by(kind):
    def encode(x, *forest):
        positions = tf_graft.tree_positions(as_forest(*forest), kind)
        return tf_graft.positional_encoding(x, positions=positions)

    return Call(encode, floats((6, 3)), samples.FOREST)


def packed_head(nodes, labels, forest):
    heights, ranks = (layers.TreePositions(kind)(forest) for kind in ("height", "rank"))
    nodes = layers.PositionalEncoding(scale=1)(nodes, positions=heights)
    nodes += keras.layers.Embedding(3, 4)(keras.ops.minimum(ranks, 2))
    return layers.TreePool("mean")([nodes, forest])


SPEC = Spec(
    raw_ops={"GraftTreePositions": RawOp(raw_positions, per_node=["nodes"])},
    calls={f"tree_positions {kind}": encoded_by(kind) for kind in ("height", "rank")},
    custom_call=True,
    on_tree=on_tree,
    layers={
        "TreePositions": LayerCase(
            lambda: layers.TreePositions("depth"),
            [PACKED_X, FOREST],
            [None, None],
            PACKED_MASK,
            dtype="int32",
        ),
    },
    packed_head=packed_head,
    random_checks=[check_random],
    large_checks=[check_large_batches],
)
