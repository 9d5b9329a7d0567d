"""What the readers of programs share."""

import re
from typing import NamedTuple

from graft_trees.tree import Tree

NOT_TEXT = re.compile("[\0\ud800-\udfff]")
"""What a Python string may hold, but no program's text."""


class Function(NamedTuple):
    """A function, method or constructor that `Reader.functions` found.

    Attributes:
        name: Its own name, without that of its class.
        tree: What the reader gives for its text alone, with spans that count in the whole file.
        docstring: Its docstring, or the comment right above it; `None` if it has neither.

    Example:

    >>> graft_trees.Reader("python").functions("def stop(): 'Ends it.'")[0][::2]
    ('stop', 'Ends it.')
    """

    name: str
    tree: Tree
    docstring: str | None


def describe_stray(character: str) -> str:
    kind = "NUL" if character == "\0" else f"the surrogate {character!a}"
    return f"{kind} cannot be in a program; is the text's encoding right?"
