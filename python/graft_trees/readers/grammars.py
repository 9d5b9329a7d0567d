"""Reads the languages of tree-sitter."""

import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graft_trees.extras import require
from graft_trees.readers.grammar_errors import first_error
from graft_trees.readers.nested import preorder
from graft_trees.readers.source import NOT_TEXT, describe_stray, name_parts, with_leaves
from graft_trees.readers.spans import Lines, in_characters
from graft_trees.text import decode, error_at
from graft_trees.tree import Tree

_PUNCTUATION = frozenset("()[]{},;\"'`\n")
_NAME_KIND = re.compile("identifier|name$")
_CURE = "Pass allow_errors=True to read it anyway."


def from_tree_sitter(
    source: Any,
    language: Any = None,
    *,
    label: Callable[[Any], object] = lambda node: node.type,
    keep: Callable[[Any], bool] = lambda node: node.is_named,
    allow_errors: bool = False,
    encoding: str | None = None,
) -> Tree:
    """Reads any language that has a tree-sitter grammar. Needs the `tree-sitter` extra.

    Args:
        source: A `tree_sitter.Tree` or `Node`; or text or bytes, with `language`.
        language: A grammar's name such as `"c"`; or its package, that package's `language`
            function or what it returns, or a `tree_sitter.Language`.
        label: Gives a node's label. By default its type.
        keep: Whether to keep a node and its subtree. By default punctuation, operators and
            keywords are left out.
        allow_errors: Keep tree-sitter's `ERROR` nodes, and replace bad bytes, instead of raising
            `ValueError`.
        encoding: That of the bytes, if it is not UTF-8, UTF-16 or UTF-32.

    Example:

    >>> graft_trees.from_tree_sitter("int x;", "c")
    <Tree of 4 nodes: 'translation_unit', 'declaration', 'primitive_type', 'identifier'>
    """
    return _read(source, language, label, keep, allow_errors, encoding)[0]


def read_in_detail(
    source: str | bytes, language: str, detail: str, allow_errors: bool, encoding: str | None
) -> Tree:
    """What `Reader` gives."""
    label = _kind if detail == "kinds" else _kind_and_operators
    tree, nodes = _read(source, language, label, _is_code, allow_errors, encoding)
    return with_leaves(tree, map(_words, nodes)) if detail == "tokens" else tree


def load_language(language: Any) -> Any:
    tree_sitter = require("tree_sitter", "Parsing with tree-sitter")
    if language is None:
        raise TypeError('To parse text, pass a language, such as "c"')
    if isinstance(language, str):
        name = language.lower().replace("-", "_")
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise ValueError(f'language must name a grammar, as "c" or "cpp" do; got {language!r}')
        language = require(f"tree_sitter_{name}", f"The language {language!r}")
    if isinstance(language, ModuleType):
        # A package with several grammars, such as TypeScript's, names each function.
        named = language.__name__.replace("tree_sitter", "language")
        language = getattr(language, named, None) or language.language
    if callable(language):
        language = language()
    if isinstance(language, tree_sitter.Language):
        return language
    return tree_sitter.Language(language)


def _is_code(node: Any) -> bool:
    """Comments and line continuations are extras, and so are some errors."""
    return node.is_named and (node.is_error or not node.is_extra)


def _kind(node: Any) -> str:
    return node.type


def _kind_and_operators(node: Any) -> str:
    """Adds the tokens that the kind does not imply: `binary_expression +`, `if_statement`."""
    kind = node.type
    tokens = [
        token
        for child in node.children
        if not child.is_named and (token := child.type) not in _PUNCTUATION
        if token not in kind.split("_")
    ]
    return " ".join([kind, *dict.fromkeys(tokens)]) if tokens and not node.is_error else kind


def _words(node: Any) -> list[str]:
    if node.child_count or not (text := node.text.decode(errors="replace").strip(" \t\n")):
        return []
    return name_parts(text) if _NAME_KIND.search(node.type) else [text]


def _read(
    source: Any,
    language: Any,
    label: Callable[[Any], object],
    keep: Callable[[Any], bool],
    allow_errors: bool,
    encoding: str | None,
) -> tuple[Tree, tuple[Any, ...]]:
    if isinstance(source, str | bytes):
        text = decode(source, encoding, "replace" if allow_errors else "strict")
        if not allow_errors and (stray := NOT_TEXT.search(text)):
            raise error_at(text, stray.start(), f"{describe_stray(stray[0])} {_CURE}")
        grammar = load_language(language)
        parser = require("tree_sitter", "Parsing with tree-sitter").Parser(grammar)
        source = parser.parse(text.encode(errors="replace"))
        # C's grammar, for one, stumbles over a space after `#include <a.h>`.
        if source.root_node.has_error and (trimmed := _trim_lines(text)) != text:
            source = parser.parse(trimmed.encode(errors="replace"))
    root = getattr(source, "root_node", source)
    if not hasattr(root, "has_error"):
        raise TypeError(
            f"source must be text, bytes, or a tree-sitter tree or node; got {type(root).__name__}"
        )
    if root.has_error and not allow_errors:
        start, stop, problem = first_error(root)
        line, column, last_line, _ = _spans(root, [(start, stop)])[0]
        extent = f" between here and line {last_line}" if last_line > line else ""
        raise ValueError(f"line {line}, column {column}: {problem}{extent}. {_CURE}")
    walk = preorder(root, lambda node: filter(keep, node.children), label)
    nodes, parents = zip(*walk, strict=True)
    labels = [sys.intern(str(label(node))) for node in nodes]
    return Tree(labels, parents, spans=_spans(root, [node.byte_range for node in nodes])), nodes


def _trim_lines(text: str) -> str:
    return "\n".join(line.rstrip(" \t") for line in text.split("\n"))


def _spans(node: Any, byte_ranges: list[tuple[int, int]]) -> NDArray[np.int64]:
    """Places ranges of the file that holds the node. A tree that was edited has lost its text."""
    while node.parent:
        node = node.parent
    if (code := node.text) is None:
        return np.zeros((len(byte_ranges), 4), np.int64)
    # The root's text begins after the file's leading space.
    row, column = node.start_point
    utf8 = b"\n" * row + b" " * column + code
    offsets = np.array(byte_ranges) + (row + column - node.start_byte)
    return Lines(utf8.decode(errors="replace")).spans(in_characters(utf8, offsets))
