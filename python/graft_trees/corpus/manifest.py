"""The file that makes a folder of shards a corpus, by listing them."""

import json
from pathlib import PurePosixPath
from typing import TypeAlias

from graft_trees.corpus.folder import Folder
from graft_trees.text import decode

NAME = "_corpus.json"
SUCCESS = "_SUCCESS"
"""What Spark and Hadoop write last. It stands for a manifest that lists every file."""
VERSION = 1

Manifest: TypeAlias = dict[str, str | None]
"""The shards' names, in order, each with its checksums if it has any."""


def read(folder: Folder) -> Manifest:
    path = folder / NAME
    if not folder.has(NAME):
        if not folder.has(SUCCESS):
            raise FileNotFoundError(
                f"{folder.path} is not a complete corpus: it has no {NAME}, and no {SUCCESS}"
            )
        return dict.fromkeys(data_files(folder))
    try:
        manifest = json.loads(decode(folder.read(NAME)))
        version, names = manifest["version"], manifest.get("shards")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f'{path}: expected JSON with "version" and "shards": {error}') from None
    if version != VERSION:
        raise ValueError(f"{path}: this release reads version {VERSION}, not {version!r}")
    if not isinstance(names, list) or not all(map(stays_inside, names)):
        raise ValueError(f'{path}: "shards" must list names of files in its folder, or below it')
    checksums = manifest.get("crc32", {})
    if not isinstance(checksums, dict) or not all(isinstance(c, str) for c in checksums.values()):
        raise ValueError(f'{path}: "crc32" must map names of shards to strings')
    shards = {str(PurePosixPath(name)): checksums.get(name) for name in names}
    if len(shards) < len(names):
        raise ValueError(f'{path}: "shards" lists a file twice')
    return shards


def data_files(folder: Folder) -> list[str]:
    """Lists the files at any depth, without hidden ones and those of a corpus within the corpus."""
    files = list(map(PurePosixPath, folder.files()))
    inner = {each.parent for each in files if each.name in (NAME, SUCCESS)} - {PurePosixPath()}
    # A job for each partition leaves its mark in each.
    inner = {each for each in inner if "=" not in each.name}
    return [
        str(each)
        for each in files
        if not any(map(_is_hidden, each.parts)) and inner.isdisjoint(each.parents)
    ]


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def stays_inside(name: object) -> bool:
    if not isinstance(name, str):
        return False
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


def as_text(shards: Manifest) -> str:
    return json.dumps({"version": VERSION, "shards": list(shards), "crc32": shards}, indent=1)
