"""Reads a labelled set of C programs into trees, in parallel and with a cache."""

import hashlib
import json
import os
import pickle
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import tf_graft
from graft_trees.text import decode
from json_lines import READ_ERRORS, name_in, read_lines
from tf_graft import trees

DATA_HELP = (
    "a folder with a subfolder of C files for each class, "
    'or JSON Lines (plain or .xz) with "label" and "code"'
)
READER = trees.Reader("c99")


class Program(NamedTuple):
    name: str
    label: str
    code: str


def read_programs(data: Path) -> list[Program]:
    """Reads a folder with a subfolder for each class, or JSON Lines with `label` and `code`."""
    try:
        if data.is_dir():
            return _read_folder(data)
        return [Program(f"line {n}", *row) for n, row in read_lines(data, _label_and_code).items()]
    except READ_ERRORS as error:
        raise SystemExit(f"cannot read {data}: {error}") from None


def _read_folder(folder: Path) -> list[Program]:
    paths = (path.relative_to(folder) for path in sorted(folder.glob("*/**/*")) if path.is_file())
    # Old programs have comments in any encoding.
    return [
        Program(str(path), path.parts[0], decode((folder / path).read_bytes(), errors="replace"))
        for path in paths
        if not any(part.startswith(".") for part in path.parts)
    ]


def _label_and_code(row: dict[str, Any]) -> tuple[str, str]:
    if not isinstance(row["code"], str):
        raise TypeError(f'"code" must be a string, got {json.dumps(row["code"])[:40]}')
    return name_in(row, "label"), row["code"]


def parse(code: str) -> trees.Tree | str:
    """Returns the program's tree, or why it has none."""
    try:
        return _tree_or_reason(READER(code))
    except ValueError as error:
        return str(error)


def parse_all(programs: list[Program], reader: trees.Reader = READER) -> list[trees.Tree | str]:
    codes = [program.code for program in programs]
    inputs = json.dumps([tf_graft.__version__, reader.get_config(), codes])
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tf-graft"
    cache = folder / f"{hashlib.sha256(inputs.encode()).hexdigest()}.pickle"
    if cache.exists():
        return pickle.loads(cache.read_bytes())
    parsed = list(map(_tree_or_reason, reader.map(codes)))
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as partial:
        pickle.dump(parsed, partial)
    os.replace(partial.name, cache)
    return parsed


def _tree_or_reason(read: trees.Tree | Exception) -> trees.Tree | str:
    if isinstance(read, Exception):
        return str(read)
    return read if len(read) > 1 else "the file holds no code"
