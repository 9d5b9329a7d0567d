"""Shows which fields a reader's trees have, for an engine that needs a schema before any data."""

import dataclasses
from typing import Any

from graft_trees.readers.grammar_packages import plain_name
from graft_trees.readers.reader import Reader
from graft_trees.tree import Tree

_ESTIMATES = '"Startup Cost": 0, "Total Cost": 1, "Plan Rows": 1, "Plan Width": 1'
_SOURCES = {
    "brackets": "(a b)",
    "c99": "int a;",
    "conllu": "1\ta\ta\tX\t_\t_\t0\troot\t_\t_\n",
    "explain": f'[{{"Plan": {{"Node Type": "Result", {_ESTIMATES}}}}}]',
    "html": "<a></a>",
    "python": "a",
    "toml": "a = 0",
    "xml": "<a></a>",
}


def sample_tree(reader: Any, source: Any = None) -> Tree:
    """Reads `source`; or with a `Reader`, a small one of its language."""
    if not callable(reader):
        raise ValueError(f"This needs one reader of sources, as Reader('c') is; got {reader!r:.80}")
    if source is not None:
        return reader(source)
    if not isinstance(reader, Reader):
        raise ValueError("With a reader of your own, pass like=, a source that it can read")
    language = plain_name(reader.language)
    # No one text is a program of every grammar, but a tree of errors has the same fields.
    is_unknown = language not in _SOURCES and reader.detail != "data"
    lenient = dataclasses.replace(reader, allow_errors=is_unknown, max_bytes=2**10)
    return lenient(_SOURCES.get(language, "0"))
