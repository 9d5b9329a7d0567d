"""What our text readers must do with any bytes: raise a ValueError, or read what can be written."""

import re

from graft_trees.text import decode
from support.paths import GOLDEN
from tf_graft import MergeParameter, trees

SAMPLE = (GOLDEN / "merge_param_sample.prototxt").read_bytes()
NET = r"""
name: "net"  # has { and " in a comment
layer { name: "data" top: ["a", "b"] data_param { source: C:\data\train.db scale: 1e-3 } }
layer { name: "first" merge_param { copy_dim1: 1 copy_dim2: 1 } }
layer { merge_param: < copy_dim1: 2, copy_dim2: 2; > name: 'second' note: "merge_param {" }
layer { name: "pos" positional_encoder_param { embed: 8 } }
"""
TREEBANK = "( (S (NP (DT The) (NN café))\n (VP sat)) )\r\n(2 fine)"
_SOLID = re.compile(r"[^\s\ufeff()]+")


def _read(read, *arguments):
    try:
        return read(*arguments)
    except ValueError:
        return None


def check_prototxt(data):
    found = [_read(MergeParameter.from_prototxt, data, layer) for layer in (None, "first")]
    for params in filter(None, found):
        assert MergeParameter.from_prototxt(params.to_prototxt()) == params
    if all(found):
        assert found[0] == found[1]
    return any(found)


def check_from_bytes(data):
    # Few changes keep the byte count right, so the text is also tried behind a true one.
    prefix = bytes([len(data) & 0x7F | 0x80, len(data) >> 7 & 0x7F])
    if len(data) < 2**14:
        expected = _read(MergeParameter.from_prototxt, data)
        assert _read(MergeParameter.from_bytes, prefix + data) == expected
    params = _read(MergeParameter.from_bytes, data)
    assert params is None or MergeParameter.from_bytes(params.to_bytes()) == params
    return params is not None


def check_brackets(data):
    forest, single = _read(trees.read_brackets, data), _read(trees.from_brackets, data)
    assert single == (forest[0] if forest and len(forest) == 1 else None)
    if forest is None:
        return False
    source = decode(data)
    if "*x*" not in source:  # A header's words are skipped.
        labels = " ".join(label for tree in forest for label in tree.labels)
        assert _SOLID.findall(labels) == _SOLID.findall(source)
    if "\\" not in source:  # What a backslash escapes depends on the brackets around it.
        for tree in filter(len, forest):
            assert trees.from_brackets(_bracketed(tree)) == tree
    return True


def _bracketed(tree):
    """Leaves go bare, since only a word may hold a space beyond ASCII."""
    text, unclosed = "", 0
    for node, depth in tree.walk():
        opens = depth == 0 or node in tree.parents
        text += ")" * (unclosed - depth) + ("(" if opens else " ") + tree.labels[node]
        unclosed = depth + opens
    return f"({text}{')' * unclosed})"


# A check, which says whether it read anything, and good inputs to start from.
READERS = {
    "prototxt": (check_prototxt, [SAMPLE, NET.encode()]),
    "from_bytes": (check_from_bytes, [MergeParameter.from_prototxt(SAMPLE).to_bytes()]),
    "brackets": (check_brackets, [TREEBANK.encode(), TREEBANK.encode("utf-16")]),
}
