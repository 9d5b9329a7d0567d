"""Decodes text as people save it."""

import json


def decode(text: str | bytes, errors: str = "strict") -> str:
    """Bytes may be UTF-8, UTF-16 or UTF-32. A byte order mark is dropped."""
    if not isinstance(text, str | bytes):
        raise TypeError(f"text must be str or bytes, got {type(text).__name__}")
    if isinstance(text, bytes):
        text = text.decode(json.detect_encoding(text), errors)
    return text.removeprefix("\ufeff")
