"""Reads the columns that Spark and Hive keep in the names of folders, such as `label=3`."""

import contextlib
import posixpath
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

_NULL = "__HIVE_DEFAULT_PARTITION__"
_JAVA_EXPONENT = re.compile(r"-?[1-9]\.[0-9]+E-?[0-9]+")


def partition_columns(shards: Collection[str]) -> pa.Table:
    """Returns a row for each shard. One that lies in no folder of some column has null there."""
    rows = [_named_values(each) for each in shards]
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: _typed([row.get(name) for row in rows]) for name in names})


def _named_values(shard: str) -> dict[str, str | None]:
    pairs = (each.split("=", 1) for each in posixpath.dirname(shard).split("/") if "=" in each)
    return {unquote(name): None if value == _NULL else unquote(value) for name, value in pairs}


def _typed(texts: list[str | None]) -> pa.Array:
    """Only what would be written back alike is a number, so `007` stays apart from `7`."""
    values: list[Any]
    for convert in int, float, {"true": True, "false": False}.__getitem__:
        with contextlib.suppress(KeyError, OverflowError, ValueError):
            values = [None if each is None else convert(each) for each in texts]
            if all(x is None or _is_spelled(y, x) for x, y in zip(texts, values, strict=True)):
                return pa.array(values)
    return pa.array(texts, pa.string())


def _is_spelled(value: Any, text: str) -> bool:
    return str(value).lower() == text or bool(_JAVA_EXPONENT.fullmatch(text))
