"""Gives labels their ids."""

import re
import weakref
from typing import Any

UNKNOWN = "[UNK]"

_ESCAPED = "\ufdd0"  # A noncharacter, which Unicode keeps for a program's own use.
_NEEDS_ESCAPE = re.compile(f"^{_ESCAPED}|[\ud800-\udfff]|\0\\Z")


def escape(label: str) -> str:
    """Returns the label in a form that can be stored. Nearly every label is its own.

    UTF-8 has no surrogates, and NumPy drops a string's final NULs.
    """
    if _NEEDS_ESCAPE.search(label):
        return _ESCAPED + label.encode("unicode_escape").decode()
    return label


def unescape(token: str) -> str:
    if token.startswith(_ESCAPED):
        return token[1:].encode().decode("unicode_escape", "replace")
    return token


class Ids(dict[str, int]):
    """A `StringLookup` as a dict, which answers for one tree a thousand times as fast."""

    def __init__(self, lookup: Any) -> None:
        tokens, ids = (each.numpy().tolist() for each in lookup.lookup_table.export())
        labels = (unescape(token.decode(errors="surrogateescape")) for token in tokens)
        super().__init__(zip(labels, ids, strict=True))
        self._lookup = weakref.proxy(lookup)
        self._unknown = 1 if lookup.num_oov_indices == 1 else None
        # Only padding has id 0.
        if UNKNOWN in self:
            self[""] = self[UNKNOWN]

    def __missing__(self, label: str) -> int:
        return self._unknown or int(self._lookup.call([escape(label) or UNKNOWN])[0])


# `adapt` and `set_vocabulary` give a lookup a new table.
_IDS_BY_TABLE: "weakref.WeakKeyDictionary[Any, Ids]" = weakref.WeakKeyDictionary()


def ids_of(lookup: Any) -> Ids:
    if getattr(lookup, "output_mode", None) != "int" or lookup.mask_token != "" or lookup.invert:
        raise ValueError(
            'vocabulary must be a StringLookup with mask_token="" and integer output, so that only '
            "padding has id 0; tf_graft.trees.vocabulary makes one"
        )
    if (ids := _IDS_BY_TABLE.get(lookup.lookup_table)) is None:
        if not hasattr(lookup.lookup_table, "export"):
            raise ValueError("vocabulary is empty; tf_graft.trees.vocabulary makes one")
        ids = _IDS_BY_TABLE[lookup.lookup_table] = Ids(lookup)
    return ids
