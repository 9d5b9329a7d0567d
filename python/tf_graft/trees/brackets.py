"""Reads bracketed trees, as the Penn Treebank and the Stanford Sentiment Treebank write them."""

import re
import sys
from collections.abc import Iterator

from tf_graft.ops.tree_input import ROOT
from tf_graft.text import decode
from tf_graft.trees.tree import Tree

# Only ASCII space separates: the sentiment treebank has words with a no-break space inside.
_TOKEN = re.compile(r"(?P<open>\()\s*(?P<label>[^\s()]+)?|(?P<close>\))|[^\s()]+", re.ASCII)


def from_brackets(text: str | bytes) -> Tree:
    """Reads one tree such as `(S (NP I) (VP ran))`. Words become leaves.

    It may be indented over many lines, and wrapped in a bracket with no label, which is dropped.

    Args:
        text: Text, or bytes in UTF-8 or UTF-16.

    Raises:
        ValueError: With the line and column, if the text is malformed or holds a second tree.

    Example:

    >>> tf_graft.trees.from_brackets("( (S (NP I) (VP ran)) )")
    <Tree of 5 nodes: 'S', 'NP', 'I', 'VP', 'ran'>
    """
    text = decode(text)
    trees = _read(text)
    first, second = next(trees, None), next(trees, None)
    if first is None:
        raise _error(text, len(text), "expected '(', but the text is empty")
    if second is not None:
        raise _error(text, second[0], "a second tree begins; read_brackets reads several")
    return first[1]


def read_brackets(text: str | bytes) -> list[Tree]:
    """Reads every tree in a treebank file's text, each as `from_brackets` does.

    Example:

    >>> [len(tree) for tree in tf_graft.trees.read_brackets("(2 fine) (4 (2 a) (4 gem))")]
    [2, 5]
    """
    return [tree for _, tree in _read(decode(text))]


def _read(text: str) -> Iterator[tuple[int, Tree]]:
    """Yields each tree, with the offset at which it begins."""
    labels: list[str] = []
    parents: list[int] = []
    unclosed: list[tuple[int, int]] = []  # Node and offset.
    for token in _TOKEN.finditer(text):
        if token["close"]:
            if not unclosed:
                raise _error(text, token.start(), "')' closes nothing")
            _, start = unclosed.pop()
            if not labels:
                raise _error(text, start, "the bracket is empty")
            if not unclosed:
                yield start, Tree(labels, parents)
                labels, parents = [], []
            continue
        parent = unclosed[-1][0] if unclosed else ROOT
        label = token["label"] if token["open"] else token[0]
        if not token["open"] and parent == ROOT:
            raise _error(text, token.start(), f"expected '(', got {label[:40]!r}")
        if label is None and unclosed:
            raise _error(text, token.start(), "'(' has no label, or a ')' is missing before it")
        if token["open"]:
            unclosed.append((len(labels) if label else ROOT, token.start()))
        if label:
            labels.append(sys.intern(label))
            parents.append(parent)
    if unclosed:
        raise _error(text, unclosed[-1][1], "'(' is never closed")


def _error(text: str, offset: int, problem: str) -> ValueError:
    lines = re.split(r"\r\n?|\n", text[:offset])
    return ValueError(f"line {len(lines)}, column {len(lines[-1]) + 1}: {problem}")
