"""Turns names, constants and strings into the labels of leaves."""

import functools
import itertools
import re
import sys
from collections.abc import Collection, Iterable

MASKED_NAME = "(name)"
WORDS_OF_A_STRING = 16

_PART = r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+"
_NAME_PART = re.compile(_PART)
# The released details split `getIDs` into get, i and ds, and saved models depend on that.
_WORD = re.compile(rf"[A-Z]{{2,}}s(?![a-z])|{_PART}")
_IDENTIFIER = re.compile(r"\w+")


@functools.lru_cache(1 << 16)
def name_parts(name: str) -> tuple[str, ...]:
    """For the detail `"tokens"`: `parseHTTP_reply2` gives parse, http, reply and 2."""
    return tuple(sys.intern(part.lower()) for part in _NAME_PART.findall(name)) or (name,)


def masked(text: str, names: Collection[str]) -> str:
    """Replaces the names wherever they stand as whole identifiers."""
    return _IDENTIFIER.sub(lambda each: MASKED_NAME if each[0] in names else each[0], text)


class FullWords:
    """The words of the detail `"full"`. One that equals a kind of node is put in quotes."""

    def __init__(self, kinds: Iterable[str]) -> None:
        self._kinds = frozenset(kinds)
        self.of_name = functools.lru_cache(1 << 16)(self._of_name)

    def whole(self, text: str) -> str:
        return sys.intern(f"'{text}'" if text in self._kinds else text)

    def of_token(self, text: str) -> str:
        return self.whole(text if text.isalnum() else " ".join(text.split()))

    def of_string(self, text: str, hidden: Collection[str] = ()) -> list[str]:
        """Its first words. A short string of signs alone, such as `"%"`, is one word."""
        words: list[str] = []
        if not text:
            return words
        for each in itertools.islice(_IDENTIFIER.finditer(text), WORDS_OF_A_STRING):
            words += (MASKED_NAME,) if each[0] in hidden else self.of_name(each[0])
        if not words and 0 < len(signs := text.strip()) <= WORDS_OF_A_STRING:
            return [self.whole(signs)]
        return words[:WORDS_OF_A_STRING]

    def _of_name(self, name: str) -> tuple[str, ...]:
        return tuple(map(self.whole, [part.lower() for part in _WORD.findall(name)] or [name]))
