"""Finds the first error in a tree that tree-sitter has repaired."""

import re
from typing import Any

# tree-sitter recurses to print a node.
_DEEPEST_PRINTED = 1000


def first_error(node: Any) -> tuple[int, int, str]:
    """Returns its range in bytes, and what is wrong."""
    while not node.is_error and (faulty := [child for child in node.children if child.has_error]):
        node = faulty[0]
    if node.is_missing:
        return node.start_byte, node.end_byte, f"missing {node.type!r}"
    if not node.is_error and _is_printable(node):
        return _hidden_error(node)
    return node.start_byte, node.end_byte, "syntax error"


def _is_printable(node: Any) -> bool:
    level = [node]
    for _ in range(_DEEPEST_PRINTED):
        if not (level := [child for each in level for child in each.children]):
            return True
    return False


def _hidden_error(node: Any) -> tuple[int, int, str]:
    """A grammar may hide a token, such as a line's end. If one is missing, only `str` shows it."""
    before, _, after = str(node)[1:].partition("(MISSING ")
    depth = siblings = 0
    for bracket in re.findall("[()]", before):
        depth += 1 if bracket == "(" else -1
        siblings += depth == 0
    code = [child for child in node.named_children[:siblings] if not child.is_extra]
    offset = code[-1].end_byte if code else node.start_byte
    token = after.partition(")")[0].strip('"_')
    return offset, offset, f"missing {token!r}"
