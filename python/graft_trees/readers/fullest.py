"""Chooses how to read a language when the user gives only its name."""

from collections.abc import Iterable

from graft_trees.readers import documents
from graft_trees.readers.grammar_packages import plain_name
from graft_trees.readers.reader import BUILT_IN_LANGUAGES, Reader
from graft_trees.tree import Tree


def fullest_reader(language: str, detail: str | None = None) -> Reader:
    """A grammar may recover from errors, since real C and C++ hold macros that it cannot parse."""
    if language in ("brackets", "conllu") or plain_name(language) in documents.FORMATS:
        return Reader(language, detail or "")
    if language == "c99":
        return Reader(language, detail or "tokens")
    return Reader(language, detail or "full", allow_errors=language not in BUILT_IN_LANGUAGES)


def is_empty(tree: Tree, reader: Reader | None) -> bool:
    """A program of nothing but comments still has a root."""
    return len(tree) <= (reader is not None and reader.has_functions)


def is_read_in_full(reader: Reader, trees: Iterable[Tree]) -> bool:
    """If not, a model would learn from one kind of tree, and then be served another."""
    if reader.language == "c99":
        # Its fullest detail gives each identifier the words of its name as children.
        return all(x.labels.index("ID") in x.parents for x in trees if "ID" in x.labels)
    return reader.detail != "full" or all(tree.attributes for tree in trees)
