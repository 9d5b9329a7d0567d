"""What the readers of programs share."""

import re
import sys
from collections.abc import Iterable, Sequence

import numpy as np

from graft_trees.tree import Tree

NOT_TEXT = re.compile("[\0\ud800-\udfff]")
"""What a Python string may hold, but no program's text."""

_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")


def describe_stray(character: str) -> str:
    kind = "NUL" if character == "\0" else f"the surrogate {character!a}"
    return f"{kind} cannot be in a program; is the text's encoding right?"


def name_parts(name: str) -> list[str]:
    """`parseHTTP_reply2` gives parse, http, reply and 2."""
    return [part.lower() for part in _NAME_PART.findall(name)] or [name]


def with_leaves(tree: Tree, words: Iterable[Sequence[str]]) -> Tree:
    """Gives each node its words as first children, which share its span. Preorder is kept."""
    labels: list[str] = []
    counts = []
    for label, added in zip(tree.labels, words, strict=True):
        labels.append(label)
        labels += map(sys.intern, added)
        counts.append(1 + len(added))
    moved = np.cumsum(counts) - counts
    parents = np.repeat(moved, counts)
    parents[moved] = np.where(tree.parents < 0, tree.parents, moved[tree.parents])
    spans = None if tree.spans is None else np.repeat(tree.spans, counts, 0)
    return Tree(labels, parents, spans=spans)
