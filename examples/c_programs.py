"""Reads a labelled set of C programs into trees, in parallel and with a cache."""

import hashlib
import importlib.metadata
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import graft_trees as trees
from json_lines import READ_ERRORS, name_in, read_lines

DATA_HELP = (
    "a folder with a subfolder of C files for each class, "
    'or JSON Lines (plain or .xz) with "label" and "code"'
)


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
    return [
        Program(str(path), path.parts[0], _text(folder / path))
        for path in paths
        if not any(part.startswith(".") for part in path.parts)
    ]


def _text(path: Path) -> str:
    """Old programs have comments in any encoding."""
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), "replace")


def _label_and_code(row: dict[str, Any]) -> tuple[str, str]:
    if not isinstance(row["code"], str):
        raise TypeError(f'"code" must be a string, got {json.dumps(row["code"])[:40]}')
    return name_in(row, "label"), row["code"]


def parse_all(programs: list[Program], reader: trees.Reader) -> list[trees.Tree | str]:
    """Returns each program's tree, or why it has none."""
    if not programs:
        return []
    codes = [program.code for program in programs]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tf-graft"
    folder = cache / _fingerprint(codes, reader)
    if not (folder / "_corpus.json").exists():
        trees.write_corpus(folder, map(_row, reader.imap(codes)))
    return [row["problem"] or row["tree"] for row in trees.read_corpus(folder).rows()]


def _fingerprint(codes: list[str], reader: trees.Reader) -> str:
    """Covers all that the trees depend on: the programs, the reader's code and the parsers."""
    sources = [path.read_text() for path in sorted(Path(trees.__file__).parent.rglob("*.py"))]
    installed = ((each.name.lower(), each.version) for each in importlib.metadata.distributions())
    parsers = sorted(
        each for each in installed if each[0].startswith(("pcpp", "pycparser", "tree"))
    )
    described = json.dumps([codes, reader.get_config(), sources, parsers])
    return hashlib.sha256(described.encode()).hexdigest()


def _row(read: trees.Tree | Exception) -> dict[str, Any]:
    if isinstance(read, Exception):
        return {"tree": trees.Tree([], []), "problem": str(read)}
    return {"tree": read, "problem": "" if len(read) > 1 else "the file holds no code"}
