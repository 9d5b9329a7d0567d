"""Imports run one way: from the layers down to the ops, and from all of them to `graft_trees`."""

import ast

import pytest

import graft_trees
import tf_graft
from support.checks import run_python
from support.paths import PROJECT, matching

# What each part may not import. The longest prefix of a module's name decides.
HEAVY = ("tensorflow", "keras", "tf_graft")
ROOMS = ("graft_trees.readers", "graft_trees.corpus", "graft_trees.serving", "graft_trees.spec")
ABOVE_THE_OPS = ("tf_graft.layers", "tf_graft.trees", "tf_graft.exporting", "tf_graft.predictor")
FORBIDDEN = {
    "graft_trees.__init__": HEAVY,
    "graft_trees": (*HEAVY, *ROOMS, "pyarrow"),
    **{room: (*HEAVY, *(each for each in ROOMS if each != room)) for room in ROOMS},
    # A spec holds a reader, and may be made from a corpus.
    "graft_trees.spec": (*HEAVY, "graft_trees.serving", "pyarrow"),
    # An exported file names its reader.
    "graft_trees.serving.onnx_predictor": (*HEAVY, "graft_trees.corpus"),
    "graft_trees.commands": HEAVY,
    "graft_trees.spark": HEAVY,
    "tf_graft.estimators": ("tf_graft.ops", "tf_graft.exporting"),
    "tf_graft.ops": ("keras", *ABOVE_THE_OPS),
    "tf_graft.layers": ABOVE_THE_OPS[1:],
    "tf_graft.trees": ("tf_graft.ops", "tf_graft.layers", *ABOVE_THE_OPS[2:]),
    "tf_graft.exporting": ("tf_graft.layers", "tf_graft.trees", "tf_graft.predictor"),
}


def imports_of(path):
    """Also those within functions."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)


@pytest.mark.parametrize("part", FORBIDDEN)
def test_imports_run_one_way(part):
    checked = 0
    for path in matching(PROJECT / "python", "**/*.py"):
        module = ".".join(path.relative_to(PROJECT / "python").with_suffix("").parts)
        if max(filter(module.startswith, FORBIDDEN), key=len, default=None) == part:
            checked += 1
            assert not [n for n in imports_of(path) if n.startswith(FORBIDDEN[part])], module
    assert checked


def test_trees_are_read_stored_and_batched_without_tensorflow(tmp_path):
    script = """
import sys, graft_trees
print(*{"pyarrow", "joblib", "matplotlib"} & sys.modules.keys())
read = graft_trees.Reader("c").map(["int a;"] * 2)
graft_trees.write_corpus(sys.argv[1], ({"tree": tree} for tree in read))
labels, _ = graft_trees.batch(graft_trees.read_corpus(sys.argv[1]), ["", "[UNK]", "declaration"])
print(labels[:, :3].tolist(), *{"tensorflow", "keras", "tf_graft"} & sys.modules.keys())
"""
    assert run_python("-c", script, tmp_path) == "\n[[1, 2, 1], [1, 2, 1]]\n"


def test_both_packages_offer_the_same_objects():
    assert set(tf_graft.trees.__all__) - set(graft_trees.__all__) == {"to_dataset", "vocabulary"}
    for name in graft_trees.__all__:
        assert getattr(tf_graft.trees, name) is getattr(graft_trees, name)


def test_examples_import_public_names_only():
    modules = graft_trees, tf_graft, tf_graft.estimators, tf_graft.layers, tf_graft.trees
    public = {each.__name__ for each in modules}
    public |= {f"{each.__name__}.{name}" for each in modules for name in each.__all__}
    for path in matching(PROJECT / "examples", "*.py"):
        ours = {name for name in imports_of(path) if name.startswith(("tf_graft", "graft_trees"))}
        assert ours <= public, path.name


def test_the_layers_have_three_bases_in_one_line():
    bases = set()
    for name in tf_graft.layers.__all__:
        _, *ours = (c for c in getattr(tf_graft.layers, name).__mro__ if "tf_graft" in c.__module__)
        bases.update(ours)
        assert len(getattr(tf_graft.layers, name).__bases__) == 1
    assert sorted(each.__name__ for each in bases) == ["GraftLayer", "NodeLayer", "TreeLayer"]
