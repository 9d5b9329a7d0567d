"""Reads Python."""

import ast
import re
import sys
import tokenize
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from graft_trees.readers.nested import preorder
from graft_trees.readers.source import NOT_TEXT, describe_stray, name_parts, with_leaves
from graft_trees.readers.spans import in_characters
from graft_trees.text import decode, line_and_column
from graft_trees.tree import Tree

_INDENTED = re.compile(r"(?:[ \t\f]*(?:#.*)?\n)*[ \t]+[^\s#]")
_NAME_FIELDS = ("id", "attr", "arg", "module", "name", "asname", "names", "kwd_attrs", "rest")
_NOWHERE = (0, 0, 0, 0)


class NotTextError(SyntaxError, ValueError):
    """Bad bytes or NUL, for which Python's versions raise either of the two."""


def from_python(
    source: str | bytes | ast.AST,
    label: Callable[[ast.AST], object] = lambda node: type(node).__name__,
    *,
    encoding: str | None = None,
) -> Tree:
    """Reads Python into a tree with a node for each node of `ast.walk`.

    Args:
        source: Text or bytes, which may be indented as a method is. Or a node from `ast`, whose
            spans then have lines but no columns.
        label: Gives a node's label. By default its class's name.
        encoding: That of the bytes, if they do not declare it and it is not UTF-8, UTF-16 or
            UTF-32.

    Raises:
        SyntaxError: With the line and column, if the text is not Python.
        ValueError: If it nests deeper than Python's own parser goes. Nodes may nest at any depth.

    Example:

    >>> graft_trees.from_python("-x")
    <Tree of 6 nodes: 'Module', 'Expr', 'UnaryOp', 'USub', 'Name', 'Load'>
    """
    return _read(source, label, encoding)[0]


def read_in_detail(source: str | bytes, detail: str, encoding: str | None) -> Tree:
    """What `Reader` gives. Python's operators are nodes, so even its kinds tell them apart."""
    tree, nodes = _read(source, lambda node: type(node).__name__, encoding)
    return with_leaves(tree, map(_words, nodes)) if detail == "tokens" else tree


def _words(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Constant | ast.MatchSingleton):
        # Python refuses to write a very long integer in decimal.
        is_long = isinstance(node.value, int) and node.value.bit_length() > 1024
        return [hex(node.value) if is_long else repr(node.value)]  # type: ignore[arg-type]
    fields = (getattr(node, field) for field in node._fields if field in _NAME_FIELDS)
    names = (name for value in fields for name in (value if isinstance(value, list) else [value]))
    return [part for name in names if isinstance(name, str) for part in name_parts(name)]


def _read(
    source: str | bytes | ast.AST, label: Callable[[ast.AST], object], encoding: str | None
) -> tuple[Tree, tuple[ast.AST, ...]]:
    if isinstance(source, ast.AST):
        text, root = None, source
    elif isinstance(source, str | bytes):
        text = _decode(source, encoding)
        root = _parse(text)
    else:
        raise TypeError(f"source must be text, bytes or an ast node, got {type(source).__name__}")
    nodes, parents = zip(*preorder(root, ast.iter_child_nodes, label), strict=True)
    labels = [sys.intern(str(label(node))) for node in nodes]
    return Tree(labels, parents, spans=_spans(nodes, text)), nodes


def _decode(source: str | bytes, encoding: str | None) -> str:
    if isinstance(source, bytes):
        encoding = encoding or _declared_encoding(source)
    try:
        text = decode(source, encoding)
    except UnicodeDecodeError as error:
        before = decode(error.object[: error.start], encoding, "replace")
        raise _not_text(before, len(before), str(error)) from None
    if stray := NOT_TEXT.search(text):
        line, column = line_and_column(text, stray.start())
        problem = f"line {line}, column {column}: {describe_stray(stray[0])}"
        raise _not_text(text, stray.start(), problem)
    return text


def _declared_encoding(source: bytes) -> str | None:
    """Reads a coding comment. Other bytes are hidden, so that decoding reports a bad one."""
    lines = (re.sub(rb"[^\x01-\x7f]", b"?", line) for line in source.splitlines(True))
    declared, _ = tokenize.detect_encoding(lines.__next__)
    return None if declared == "utf-8" else declared


def _not_text(text: str, offset: int, message: str) -> NotTextError:
    return NotTextError(message, (None, *line_and_column(text, offset), None))


def _parse(text: str) -> ast.AST:
    try:
        return _parse_indented(text) if _INDENTED.match(text) else ast.parse(text)
    except (RecursionError, MemoryError) as error:
        raise ValueError("source nests too deeply for Python's parser") from error


def _parse_indented(text: str) -> ast.AST:
    """Parses the text as a block. Dedenting it would move its columns and change its strings."""
    try:
        block, *rest = ast.parse(f"if 1:\n{text}").body
    except SyntaxError as error:
        message = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) - 1), error.msg)
        place = error.filename, (error.lineno or 2) - 1, error.offset, error.text
        raise type(error)(message, place) from None
    assert isinstance(block, ast.If)
    if rest or block.orelse:
        return ast.parse(text)  # Not all of it is indented, which Python reports.
    return ast.increment_lineno(ast.Module(block.body, []), -1)


def _spans(nodes: tuple[ast.AST, ...], text: str | None) -> NDArray[np.int64]:
    spans = np.array([_span_in_bytes(node) for node in nodes])
    lines, columns = spans[:, ::2], spans[:, 1::2]
    if text is None:
        columns[:] = 0
    elif not text.isascii():
        utf8 = text.encode()
        starts = np.array([0, 0, *(end.end() for end in re.finditer(b"\n", utf8))])[lines]
        columns[:] = in_characters(utf8, starts + columns) - in_characters(utf8, starts)
    return spans


def _span_in_bytes(node: ast.AST) -> tuple[int, int, int, int]:
    fields = vars(node)
    if "col_offset" not in fields or "lineno" not in fields:
        return _NOWHERE
    last = fields.get("end_lineno") or 0, fields.get("end_col_offset") or 0
    return max(fields["lineno"], 0), max(fields["col_offset"] + 1, 0), *last
