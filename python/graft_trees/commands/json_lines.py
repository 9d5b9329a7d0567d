"""Reads JSON Lines, and names the line of any fault."""

import gzip
import json
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from graft_trees.text import decode

Row = TypeVar("Row")

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open}


def read_lines(path: Path, convert: Callable[[dict[str, Any]], Row]) -> dict[int, Row]:
    """Converts each object, and returns them by line."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            text = decode(file.read())
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}, {error.reason.split(':')[0]}: it is not UTF-8") from None
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    rows = {}
    for number, line in enumerate(text.split("\n"), 1):
        # Files that were joined each bring their byte order mark.
        if not (line := line.removeprefix("\ufeff")).strip():
            continue
        place = f"{path}, line {number}"
        try:
            if not isinstance(row := json.loads(line), dict):
                raise ValueError(f"expected a JSON object, got {line[:40]}")
            rows[number] = convert(row)
        except json.JSONDecodeError as error:
            raise ValueError(f"{place}, column {error.colno}: {error.msg}") from None
        except KeyError as error:
            raise ValueError(f"{place}: {error} is missing; it has {list(row)}") from None
        except (ValueError, OverflowError, RecursionError) as error:
            raise ValueError(f"{place}: {error}") from None
    if not rows:
        raise ValueError(f"{path} is empty")
    return rows
