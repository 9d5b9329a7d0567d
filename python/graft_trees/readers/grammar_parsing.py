"""Parses text with tree-sitter, and makes up for what its grammars stumble over."""

import functools
import re
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graft_trees.extras import require
from graft_trees.numbers import int32_array
from graft_trees.readers.grammar_errors import first_error
from graft_trees.readers.grammar_packages import load_language, plain_name
from graft_trees.readers.source import NOT_TEXT, describe_stray
from graft_trees.readers.spans import Lines, in_characters
from graft_trees.text import decode, error_at

FUNCTION_KIND = re.compile(
    r"(\w+_)?(function|method|constructor|destructor|operator|init)_(definition|declaration|item)"
    r"|(singleton_)?method|local_function_statement|secondary_constructor"
)

_CURE = "Pass allow_errors=True to read it anyway."
_WITH_CLASSES = ("java", "c_sharp", "cpp", "javascript", "typescript", "tsx", "php_only")
_OPENING = b"class A {"
_OTHER_BRANCH = re.compile(rb"(?m)^([ \t]*#[ \t]*)(else|elif)\b")


class Parsed(NamedTuple):
    """A parse, with what places its nodes in the user's text.

    Attributes:
        top: The node above all that the user wrote.
        kind: What to call that node. A member without its class lies in one that was added.
        code: What the nodes' byte ranges count in, or `None` if an edit has lost the text.
        added: How many bytes stand before the user's text.
        language: The grammar, if it is known.
    """

    top: Any
    kind: str
    code: bytes | None
    added: int = 0
    language: Any = None

    @classmethod
    def around(cls, node: Any) -> "Parsed":
        root = node
        while root.parent:
            root = root.parent
        if root.text is None:
            return cls(node, node.type, None)
        # The root's text begins after the file's leading space, of which only the shape is known.
        row, column = root.start_point
        before = b" " * (root.start_byte - row - column) + b"\n" * row + b" " * column
        return cls(node, node.type, before + root.text)

    def spans(self, byte_ranges: list[int]) -> NDArray[np.int64]:
        """Takes each node's first byte and its end in turn."""
        offsets: Any = int32_array(byte_ranges).reshape(-1, 2)
        if self.code is None:
            return np.zeros((len(offsets), 4), np.int64)
        utf8 = self.code
        if self.added:
            utf8 = utf8[self.added : utf8.rindex(b"\n")]
            offsets = np.clip(offsets - self.added, 0, len(utf8))
        return Lines(utf8.decode(errors="replace")).spans(in_characters(utf8, offsets))


def text_of(source: str | bytes, encoding: str | None, allow_errors: bool) -> str:
    text = decode(source, encoding, "replace" if allow_errors else "strict")
    if not allow_errors and (stray := NOT_TEXT.search(text)):
        raise error_at(text, stray.start(), f"{describe_stray(stray[0])} {_CURE}")
    return text


def check_whole(parsed: Parsed) -> None:
    if parsed.top.has_error:
        start, stop, problem = first_error(parsed.top)
        line, column, last_line, _ = parsed.spans([start, stop])[0]
        extent = f" between here and line {last_line}" if last_line > line else ""
        raise ValueError(f"line {line}, column {column}: {problem}{extent}. {_CURE}")


def parse(text: str, language: Any) -> Parsed:
    parsed = _parse_code(text.encode(errors="replace"), language)
    if not parsed.top.has_error:
        return parsed
    # C's grammar stumbles over a space after `#include <a.h>`, and Go's over a missing line end.
    trimmed = b"\n".join(line.rstrip(b" \t") for line in text.encode(errors="replace").split(b"\n"))
    if trimmed != parsed.code:
        parsed = _parse_code(trimmed, language)
    if parsed.top.has_error and first_error(parsed.top)[1] >= len(trimmed):
        ended = _parse_code(trimmed + b"\n", language)
        return parsed if ended.top.has_error else ended
    return parsed


def parse_fragment(text: str, language: str) -> Parsed:
    """Also reads PHP without its tag, and a member without its class."""
    name = plain_name(language)
    if name == "php" and "<?" not in text and not text.lstrip().startswith("<") and text.strip():
        name = language = "php_only"
    parsed = parse(text, load_language(language))
    if parsed.top.has_error and name in _WITH_CLASSES:
        return _as_members(text, parsed.language) or parsed
    return parsed


def _as_members(text: str, language: Any) -> Parsed | None:
    code = _OPENING + text.encode(errors="replace") + b"\n};"
    whole = _parse_code(code, language)
    body = whole.top.descendant_for_byte_range(len(_OPENING) - 1, len(_OPENING)).parent
    if whole.top.has_error or body.end_byte != len(code) - 1:
        return None
    if not any(FUNCTION_KIND.fullmatch(each.type) for each in _members(body)):
        return None
    return whole._replace(top=body, added=len(_OPENING))


def _members(body: Any) -> Iterator[Any]:
    for member in body.children:
        yield from member.children if member.type == "template_declaration" else [member]


@functools.lru_cache(64)
def _parser_for(language: Any, thread: int) -> Any:
    """A parser keeps its buffers between texts, but can serve only one thread."""
    return require("tree_sitter", "Parsing with tree-sitter").Parser(language)


def _parse_code(code: bytes, language: Any) -> Parsed:
    parser = _parser_for(language, threading.get_ident())
    root = parser.parse(code).root_node
    if b"#" in code and (opened := _with_other_branches(root, code)) != code:
        both = parser.parse(opened).root_node
        if not both.has_error:
            root, code = both, opened
    return Parsed(root, root.type, code, language=language)


def _with_other_branches(root: Any, code: bytes) -> bytes:
    """C#'s grammar skips the code after `#else`. As that of another `#if`, it is read."""

    def reopened(directive: re.Match[bytes]) -> bytes:
        node = root.descendant_for_byte_range(*directive.span(2))
        while node and not node.is_extra:
            node = node.parent
        if not (node and node.type.startswith("preproc_el")):
            return directive[0]
        return directive[1] + (b"if _" if directive[2] == b"else" else b"if  ")

    return _OTHER_BRANCH.sub(reopened, code)
