"""Reads a block of integer parameters from MyCaffe's prototxt.

Protobuf's own tokenizer does not fit: it keeps line numbers private, and splits the unquoted paths
that MyCaffe writes.
"""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from graft_trees.text import decode

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
# Each costs microseconds and an object. A net of a thousand layers has about 50,000.
MAX_TOKENS = 500_000

_TOKEN = re.compile(
    r"""\#[^\r\n]* | (?P<newline>\r\n?|\n)
    | (?P<string>"[^"\\\r\n]*(?:\\.[^"\\\r\n]*)*"
        | '[^'\\\r\n]*(?:\\.[^'\\\r\n]*)*' | (?P<folder>"[^"\r\n]*"))
    | (?P<word>[^\s{}<>\[\]:,;\#"']+(?::[\\/][^\s{}]*)?) | (?P<mark>\S)""",
    re.VERBOSE,
)
_CLOSERS = {"{": "}", "<": ">", "[": "]"}


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


@dataclass
class _Field:
    name: str
    line: int
    value: "str | list[_Field]"


def read_integers(
    text: str | bytes,
    block: str,
    keys: Mapping[str, str],
    layer: str | None = None,
    layer_type: str | None = None,
) -> dict[str, int]:
    """Returns the fields that the text sets in its one `block`.

    Args:
        text: The bare fields, the block, or a layer or net that holds it.
        block: The block's name, such as `merge_param`.
        keys: Maps each spelling that a field may have to its name in the result.
        layer: Picks among several blocks, by the name of the layer around it.
        layer_type: A layer of this `type` needs no block, and then sets no field.
    """
    if isinstance(text, str | bytes) and len(text) > MAX_BYTES:
        raise ValueError(f"The prototxt has {len(text):,} characters; the limit is 16 MB")
    # A stray byte is harmless in a comment, and an error with its line anywhere else.
    decoded = decode(text, errors="replace")
    values: dict[str, int] = {}
    for field in _select(_parse(decoded), block, keys, layer, layer_type):
        if field.name not in keys:
            raise ValueError(
                f"line {field.line}: {block} has no field {field.name[:60]!r}; "
                f"its fields are {', '.join(sorted(set(keys.values())))}"
            )
        if isinstance(field.value, list) or not re.fullmatch(r"[+-]?[0-9]{1,19}", field.value):
            got = "a block" if isinstance(field.value, list) else repr(field.value[:60])
            raise ValueError(f"line {field.line}: {field.name} must be an integer, got {got}")
        key, value = keys[field.name], int(field.value)
        if values.setdefault(key, value) != value:
            raise ValueError(f"line {field.line}: {key} is {value} here, but {values[key]} above")
    return values


def _tokens(text: str) -> Iterator[_Token]:
    if text.count("\\") > MAX_TOKENS:  # The regular expression keeps state for each in a string.
        raise ValueError(
            f"The prototxt has more than {MAX_TOKENS:,} backslashes, which is the limit"
        )
    line, folder_line = 1, 0
    for count, match in enumerate(_TOKEN.finditer(text)):
        if count == MAX_TOKENS:
            raise ValueError(
                f"line {line}: the prototxt has more than {MAX_TOKENS:,} words, marks, comments "
                "and line ends, which is the limit"
            )
        if match.lastgroup == "newline":
            line += 1
        elif match[0] in ('"', "'") or (match["folder"] and line == folder_line):
            raise ValueError(f"line {line}: the quote is never closed")
        elif match.lastgroup:
            # "C:\data\" is known for a folder only once the rest of its line has been searched for
            # a closing quote. Allowing many on a line would take quadratic time.
            folder_line = line if match["folder"] else folder_line
            yield _Token(match.lastgroup, match[0], line)
    while True:
        yield _Token("end", "", line)


def _unexpected(token: _Token, expected: str) -> ValueError:
    got = "the end of the text" if token.kind == "end" else repr(token.text[:60])
    return ValueError(f"line {token.line}: expected {expected}, got {got}")


def _parse(text: str) -> list[_Field]:
    tokens = _tokens(text)
    top: list[_Field] = []
    # Each open block or list: its name, its closing mark, and where its fields go.
    unclosed = [(_Token("word", "", 0), "", top)]
    for token in tokens:
        name, closer, fields = unclosed[-1]
        if token.text == closer:
            unclosed.pop()
            if closer == "]":  # Even if it was empty, this was no single value.
                fields.append(_Field(name.text.lower(), name.line, "[...]"))
            if not unclosed:
                break
            continue
        if token.kind == "end":
            raise ValueError(f"line {name.line}: {name.text[:60]} is never closed with {closer!r}")
        if token.text in (",", ";"):
            continue
        if closer != "]":
            name, token = token, _first_of_value(token, tokens)
        if token.text in _CLOSERS:
            if len(unclosed) > MAX_DEPTH:
                raise ValueError(f"line {token.line}: blocks nest more than {MAX_DEPTH} deep")
            inner = fields if token.text == "[" else []
            if inner is not fields:
                fields.append(_Field(name.text.lower(), name.line, inner))
            unclosed.append((name, _CLOSERS[token.text], inner))
        elif token.kind in ("word", "string"):
            value = token.text[1:-1].strip() if token.kind == "string" else token.text
            fields.append(_Field(name.text.lower(), name.line, value))
        else:
            raise _unexpected(token, f"a value for {name.text[:60]}")
    return top


def _first_of_value(name: _Token, tokens: Iterator[_Token]) -> _Token:
    if name.kind != "word":
        raise _unexpected(name, "a field's name")
    token = next(tokens)
    if token.text == ":":
        return next(tokens)
    if token.text not in _CLOSERS:
        raise _unexpected(token._replace(line=name.line), f"':' after {name.text[:60]!r}")
    return token


class _Found(NamedTuple):
    owner: str | None
    line: int
    fields: list[_Field]
    is_block: bool  # Otherwise the fields are those of a layer that has none.


def _select(
    top: list[_Field], block: str, keys: Container[str], layer: str | None, layer_type: str | None
) -> list[_Field]:
    found = list(_find(top, block, layer_type))
    if not found and top and layer is None and all(isinstance(each.value, str) for each in top):
        return top
    _check_none_outside(top if found else [], block, keys)
    chosen = [each for each in found if layer in (None, each.owner)]
    chosen = [each for each in chosen if each.is_block] or chosen
    if len(chosen) == 1:
        return chosen[0].fields if chosen[0].is_block else _defaults(chosen[0].fields, block, keys)
    if not found:
        raise ValueError(f"line 1: the prototxt holds no {block} block")
    listing = ", ".join(f"{each.owner or 'unnamed'!r} (line {each.line})" for each in found[:20])
    if not chosen:
        raise ValueError(f"No layer called {layer!r} has a {block} block. These do: {listing}")
    several = f"have a {block} block" if chosen[0].is_block else f"are of the type {layer_type}"
    raise ValueError(f"Several layers {several}: {listing}. Pick one with layer=.")


def _check_none_outside(fields: list[_Field], block: str, keys: Container[str]) -> None:
    for field in fields:
        if field.name in keys:
            raise ValueError(f"line {field.line}: {field.name} stands outside the {block} block")


def _defaults(layer: list[_Field], block: str, keys: Container[str]) -> list[_Field]:
    """Settings that are misplaced, or under a misspelt name, must not pass for none."""
    _check_none_outside(layer, block, keys)
    for field in layer:
        if isinstance(field.value, list):
            _check_none_outside(field.value, block, keys)
    return []


def _find(fields: list[_Field], block: str, layer_type: str | None) -> Iterator[_Found]:
    texts = [each for each in fields if isinstance(each.value, str)]
    owner = next((str(each.value) for each in texts if each.name == "name"), None)
    kind = next((each for each in texts if each.name == "type"), None)
    is_wanted = kind and layer_type and str(kind.value).lower() == layer_type.lower()
    if kind and is_wanted and not any(each.name == block for each in fields):
        yield _Found(owner, kind.line, fields, False)
    for field in fields:
        if isinstance(field.value, list):
            if field.name == block:
                yield _Found(owner, field.line, field.value, True)
            elif field.value:
                yield from _find(field.value, block, layer_type)
