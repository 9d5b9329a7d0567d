"""Reads JSON Lines for the other examples."""

import io
import json
import lzma
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

Row = TypeVar("Row")

READ_ERRORS = (OSError, ValueError, EOFError, lzma.LZMAError)


def read_lines(path: Path, convert: Callable[[dict[str, Any]], Row]) -> dict[int, Row]:
    """Converts each object of a plain or `.xz` file, and returns them by line."""
    with (lzma.open if path.suffix.lower() == ".xz" else open)(path, "rb") as file:
        data = file.read()
    rows = {}
    for number, line in enumerate(io.StringIO(data.decode(json.detect_encoding(data)), None), 1):
        if not (line := line.removeprefix("\ufeff").rstrip("\n")).strip():
            continue
        try:
            if not isinstance(row := json.loads(line), dict):
                raise ValueError(f"expected a JSON object, got {line[:40]}")
            rows[number] = convert(row)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number}, column {error.colno}: {error.msg}") from None
        except KeyError as error:
            raise ValueError(f"line {number}: {error} is missing") from None
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(f"line {number}: {error}") from None
    return rows


def name_in(row: dict[str, Any], key: str) -> str:
    """The name of a class or a group. JSON has one kind of number, so 1.0 is 1."""
    value = row[key]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    if not is_number and not (isinstance(value, str) and value.strip()):
        raise ValueError(f'"{key}" must be a name or a number, got {json.dumps(value)[:40]}')
    return str(value).strip()
