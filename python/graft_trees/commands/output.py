"""Writes results to standard output, and all else to standard error."""

import json
import sys
from collections.abc import Iterable
from typing import Any, TypeVar

Item = TypeVar("Item")


def tell(message: str) -> None:
    erase_the_bar = "\r\x1b[K" * sys.stderr.isatty()
    print(f"{erase_the_bar}tf-graft: {_printable(' '.join(message.split()))}", file=sys.stderr)


def show(fields: Iterable[Any]) -> None:
    line = "\t".join(_printable(str(each)) for each in fields)
    encoding = sys.stdout.encoding or "utf-8"
    print(line.encode(encoding, "backslashreplace").decode(encoding))


def show_json(**fields: Any) -> None:
    print(json.dumps(fields, allow_nan=False))


def progress(items: Iterable[Item], title: str, total: int | None = None) -> Iterable[Item]:
    """Shows a bar only once the work has taken a second."""
    from tqdm import tqdm

    return tqdm(items, title, total, delay=1)


def _printable(text: str) -> str:
    """A file's name may hold a line break, or a command for the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
