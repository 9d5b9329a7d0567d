"""Reads the DATA of `tf-graft train`."""

import argparse
import contextlib
import itertools
import json
import math
import unicodedata
from typing import Any, NamedTuple

from graft_trees.commands import source_files
from graft_trees.commands.json_lines import read_lines
from graft_trees.commands.output import progress, tell
from graft_trees.corpus.corpus import read_corpus
from graft_trees.readers.fullest import fullest_reader, is_empty, is_read_in_full
from graft_trees.readers.reader import Reader

_TREES_INSPECTED = 1000
_NO_CLASSES = ".", "__pycache__", "__MACOSX"


class Data(NamedTuple):
    """What an estimator is made with, and the arguments of its `fit`."""

    language: str | Reader
    trees: Any
    targets: Any
    groups: Any


def read_data(options: argparse.Namespace) -> Data:
    path = options.data
    if not path.is_dir():
        return _from_lines(options)
    if any((path / name).exists() for name in ("_corpus.json", "_SUCCESS")):
        return _from_corpus(options)
    return _from_folders(options)


def _reader(options: argparse.Namespace) -> Reader:
    if not options.language:
        raise ValueError(f"{options.data} does not tell its sources' language, so pass --language")
    return fullest_reader(options.language, options.detail)


def _from_corpus(options: argparse.Namespace) -> Data:
    corpus, reader = read_corpus(options.data), _reader(options)
    if options.source not in (None, *corpus.tree_columns):
        raise ValueError(f"the trees of {options.data} are in {corpus.tree_columns}")
    first_trees: Any = itertools.islice(corpus, _TREES_INSPECTED)
    if not options.detail and not is_read_in_full(reader, first_trees):
        raise ValueError(f"the trees of {options.data} were not read in full, so pass --detail")
    return Data(reader, corpus, corpus.check_column(options.target), options.groups)


def _from_folders(options: argparse.Namespace) -> Data:
    entries = sorted(options.data.iterdir())
    folders = [x for x in entries if x.is_dir() and not x.name.startswith(_NO_CLASSES)]
    if len(folders) < 2 or options.regress or options.groups:
        needs = (
            "--regress and --groups need"
            if folders[1:]
            else "it must hold a subfolder for each class, or be"
        )
        raise ValueError(
            f"cannot learn from the folder {options.data}: {needs} JSON Lines or a corpus"
        )
    classes = {file: _name(x.name) for x in folders for file in source_files.files_in([x])}
    language = options.language or source_files.language_of(list(classes), source_files.ENDINGS)
    reader, trees, targets = fullest_reader(language, options.detail), [], []
    files = source_files.of_language(list(classes), language, [options.data])
    for pieces in source_files.read_files(reader, files, functions=False):
        for path, _, _, tree in pieces or ():
            if is_empty(tree, reader):
                tell(f"{path} is empty, and is left out")
            else:
                trees.append(tree)
                targets.append(classes[path])
    return Data(reader, trees, targets, None)


def _from_lines(options: argparse.Namespace) -> Data:
    def convert(row: dict[str, Any]) -> tuple[Any, Any, Any]:
        key = options.source or ("code" if "code" in row and "source" not in row else "source")
        if not isinstance(row[key], str | list | dict if options.language == "explain" else str):
            raise ValueError(f'"{key}" must be a string, got {json.dumps(row[key])[:40]}')
        target = (_number_in if options.regress else _name_in)(row, options.target)
        if options.log and target <= 0:  # type: ignore[operator]
            raise ValueError(f'"{options.target}" is {target}, but --log needs numbers above 0')
        return row[key], target, options.groups and _name_in(row, options.groups)

    rows, reader, kept = read_lines(options.data, convert), _reader(options), []
    read = reader.imap([source for source, _, _ in rows.values()], progress=False)
    for tree, (line, (_, *rest)) in zip(
        progress(read, "reading", len(rows)), rows.items(), strict=True
    ):
        if isinstance(tree, Exception):
            tell(f"cannot read the source on line {line}: {tree}")
        elif is_empty(tree, reader):
            tell(f"the source on line {line} is empty, and is left out")
        else:
            kept.append((tree, *rest))
    trees, targets, groups = zip(*kept, strict=True) if kept else ((), (), ())
    if not options.regress:
        targets = _as_integers(targets)
    return Data(reader, trees, targets, groups if options.groups else None)


def _name_in(row: dict[str, Any], key: str) -> str:
    """The name of a class or a group. JSON has one kind of number, so 1.0 is 1."""
    if isinstance(value := row[key], float) and math.isfinite(value):
        if not value.is_integer():
            raise ValueError(f'"{key}" is {value}, which is no name. For numbers, pass --regress')
        value = int(value)
    if not isinstance(value, str | int) or not (name := _name(str(value))):
        raise ValueError(f'"{key}" must be a name or a number, got {json.dumps(value)[:40]}')
    return name.lower() if isinstance(value, bool) else name


def _number_in(row: dict[str, Any], key: str) -> float:
    with contextlib.suppress(TypeError, ValueError):
        if math.isfinite(number := float(row[key])):
            return number
    raise ValueError(f'"{key}" must be a finite number, got {json.dumps(row[key])[:40]}')


def _name(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def _as_integers(names: Any) -> Any:
    """Classes that are all integers stay so in the predictions."""
    with contextlib.suppress(ValueError):
        if all(str(int(each)) == each for each in names):
            return list(map(int, names))
    return names
