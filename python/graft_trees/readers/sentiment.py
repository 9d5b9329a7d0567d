"""Reads the Stanford Sentiment Treebank."""

import re

import numpy as np
from numpy.typing import NDArray

from graft_trees.parents import ROOT
from graft_trees.readers import brackets
from graft_trees.text import decode, error_at
from graft_trees.tree import Tree

PHRASE = "(phrase)"
"""The label of every node that is not a word. No word can equal it."""

_SCORE = re.compile(r"-?[0-9]{1,9}")
_GRADES = set("01234")


def read_sentiment(
    text: str | bytes, *, encoding: str | None = None
) -> tuple[list[Tree], list[NDArray[np.int32]]]:
    """Reads trees such as `(4 (2 a) (4 gem))`, and keeps their scores out of the labels.

    Each bracket becomes one node, labelled with its word or else with `"(phrase)"`.

    Args:
        text: Text, or bytes.
        encoding: That of the bytes, if it is not UTF-8, UTF-16 or UTF-32.

    Returns:
        The trees, and for each the scores of its nodes, as `to_dataset` takes `node_targets`.
        Node 0 is the whole sentence.

    Raises:
        ValueError: With the line and column, if the text is malformed.

    Example:

    >>> graft_trees.read_sentiment("(4 (2 a) (3 gem))")
    ([<Tree of 3 nodes: '(phrase)', 'a', 'gem'>], [array([4, 2, 3], dtype=int32)])
    """
    text = decode(text, encoding)
    read = [_take_scores(text, tree, offsets) for _, tree, offsets in brackets.parse(text)]
    return [tree for tree, _ in read], [scores for _, scores in read]


def _take_scores(text: str, tree: Tree, offsets: list[int]) -> tuple[Tree, NDArray[np.int32]]:
    parents = tree.parents.tolist()
    scored = [node for node, offset in enumerate(offsets) if text[offset] == "("]
    words: dict[int, list[str]] = {}
    for node, offset in enumerate(offsets):
        if text[offset] != "(":
            words.setdefault(parents[node], []).append(tree.labels[node])
    phrases = {parents[node] for node in scored}
    for node in scored:
        if not _SCORE.fullmatch(tag := tree.labels[node]):
            raise error_at(text, offsets[node], f"expected a whole score, got {tag[:40]!r}")
        if (node in words) == (node in phrases):
            raise error_at(text, offsets[node], "a bracket must hold either a word or brackets")
    renumbered = {node: index for index, node in enumerate(scored)} | {ROOT: ROOT}
    # Some copies of the treebank have a plain space in "8 1/2", where it has a no-break one.
    labels = ["\xa0".join(words.get(node, [PHRASE])) for node in scored]
    spans = None if tree.spans is None else tree.spans[scored]
    scores = np.array([int(tree.labels[node]) for node in scored], np.int32)
    return Tree(labels, [renumbered[parents[node]] for node in scored], spans=spans), scores


def refuse_scores_as_labels(trees: list[Tree]) -> None:
    """Raises if the trees are the treebank's, read as plain brackets."""
    words = [label for tree in trees for label in tree.labels if label not in _GRADES]
    if words and any(len(tree) > 2 for tree in trees) and all(map(_has_scores_as_labels, trees)):
        raise ValueError(
            "These trees have sentiment scores as their labels, so a model would read its targets "
            "from its inputs. Read them with read_sentiment, which keeps the scores apart."
        )


def _has_scores_as_labels(tree: Tree) -> bool:
    """Whether each inner node has a grade, and holds either one word or two phrases."""
    below = tree.parents != ROOT
    children = np.bincount(tree.parents[below], minlength=len(tree))
    has_its_siblings = children[tree.parents[below]] == np.where(children[below], 2, 1)
    inner = {tree.labels[node] for node in np.flatnonzero(children)}
    return bool(inner and inner <= _GRADES and has_its_siblings.all())
