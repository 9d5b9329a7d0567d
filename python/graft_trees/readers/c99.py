"""Reads C as a compiler does: a preprocessor, then a parser of C99. Headers are left out."""

import re
import sys
from typing import Any

import numpy as np
import pcpp
import tree_sitter
from numpy.typing import NDArray
from pycparser import CParser, c_ast

from graft_trees.readers.grammars import load_language
from graft_trees.readers.nested import preorder
from graft_trees.readers.source import name_parts, with_leaves
from graft_trees.text import decode
from graft_trees.tree import Tree

_C = load_language("c")
_NAMES = tree_sitter.Query(
    _C, "(_ type: [(type_identifier) (primitive_type)] @type) (_ declarator: (identifier) @value)"
)
_KEYWORDS = {"char", "double", "float", "int", "void", "_Bool"}
_CONTINUATION = re.compile(r"\\[ \t]*\n")
_CONTINUED = re.compile(rf"^(?:.*{_CONTINUATION.pattern})+.*", re.MULTILINE)
_PLACE = re.compile(r"^[^:]*:(\d+)(?::\d+)?: ")


def read_in_detail(source: str | bytes, detail: str, encoding: str | None) -> Tree:
    """What `Reader` gives."""
    label = _kind if detail == "kinds" else _describe
    root = _parse(_preprocess(decode(source, encoding)))
    nodes, parents = zip(*preorder(root, iter, label), strict=True)
    labels = [sys.intern(label(node)) for node in nodes]
    tree = Tree(labels, parents, spans=_spans(nodes, parents))
    return with_leaves(tree, map(_words, nodes)) if detail == "tokens" else tree


class _Preprocessor(pcpp.Preprocessor):
    directive_line = 0

    def on_directive_handle(self, directive: Any, *rest: Any) -> Any:
        self.directive_line = directive.lineno
        if directive.value in ("include", "pragma"):
            raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)
        return super().on_directive_handle(directive, *rest)

    def on_directive_unknown(self, *_: Any) -> bool:
        return True

    def on_error(self, file: str, line: int, message: str) -> None:
        raise ValueError(f"line {line or self.directive_line}: {message.strip()}")


def _preprocess(text: str) -> str:
    """Every token stays on its line."""
    # pcpp would end a `//` comment at a continued line.
    joined = _CONTINUED.sub(
        lambda lines: _CONTINUATION.sub("", lines[0]) + "\n" * lines[0].count("\n"), text
    )
    preprocessor = _Preprocessor()
    preprocessor.parse(joined)
    try:
        tokens = list(iter(preprocessor.token, None))
    except IndexError:
        raise ValueError(f"line {preprocessor.directive_line}: incomplete directive") from None
    pieces: list[str] = []
    macros: list[str] = []
    line = 1
    for token in tokens:
        # With N defined as -1, `-N` must not become `--1`.
        if macros != (macros := getattr(token, "expanded_from", [])) or token.value.isspace():
            pieces.append(" ")
        if not token.value.isspace():
            pieces += "\n" * (token.lineno - line), token.value
            line = max(line, token.lineno)
    return "".join(pieces)


def _parse(code: str) -> c_ast.FileAST:
    typedefs = [f"typedef int {name};" for name in _type_names(code)]
    try:
        root = CParser().parse("".join([*typedefs, code]))
    except RecursionError:
        raise ValueError("source nests too deeply for pycparser") from None
    except Exception as error:  # On some programs, pycparser fails with more than ParseError.
        problem = str(error).replace(": before: ", ": syntax error before ")
        raise ValueError(_PLACE.sub(r"line \1: ", problem).lstrip(": ")) from error
    del root.ext[: len(typedefs)]
    return root


def _type_names(code: str) -> list[str]:
    """`FILE *p;` is a product unless `FILE` is known as a type. tree-sitter tells from its use."""
    root = tree_sitter.Parser(_C).parse(code.encode(errors="replace")).root_node
    found = tree_sitter.QueryCursor(_NAMES).captures(root)
    types, values = (
        {(node.text or b"").decode() for node in found.get(kind, [])} for kind in ("type", "value")
    )
    return sorted(types - values - _KEYWORDS - {""})


def _kind(node: Any) -> str:
    return type(node).__name__


def _describe(node: Any) -> str:
    """The node's kind; then its operator, constant, type or callee. Never a variable's name."""
    match node:
        case c_ast.BinaryOp() | c_ast.UnaryOp() | c_ast.Assignment():
            detail = node.op
        case c_ast.Constant():
            detail = node.value
        case c_ast.IdentifierType():
            detail = " ".join(node.names)
        case c_ast.FuncCall(name=c_ast.ID()):
            detail = node.name.name
        case _:
            detail = ""
    return f"{_kind(node)} {detail}".strip()


def _words(node: Any) -> list[str]:
    if isinstance(node, c_ast.Constant):
        return [node.value]
    name = getattr(node, "name", None)
    return name_parts(name) if isinstance(name, str) else []


def _spans(nodes: tuple[Any, ...], parents: tuple[int, ...]) -> NDArray[np.int32]:
    """pycparser gives the line of one token of a node, so only first lines are known."""
    lines = [node.coord.line if node.coord else 0 for node in nodes]
    for node in range(len(nodes) - 1, 0, -1):
        if lines[node] and not 0 < lines[parents[node]] <= lines[node]:
            lines[parents[node]] = lines[node]
    spans = np.zeros((len(nodes), 4), np.int32)
    spans[:, 0] = lines
    return spans
