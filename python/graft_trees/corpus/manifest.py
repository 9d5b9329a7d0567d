"""The file that makes a folder of shards a corpus, by listing them."""

import json
from pathlib import PurePosixPath
from typing import TypeAlias

from graft_trees.corpus.folder import Folder
from graft_trees.text import decode

NAME = "_corpus.json"
VERSION = 1

Manifest: TypeAlias = dict[str, str | None]
"""The shards' names, in order, each with its checksums if it has any."""


def read(folder: Folder) -> Manifest:
    path = folder / NAME
    if not folder.has(NAME):
        raise FileNotFoundError(f"{folder.path} is not a complete corpus: it has no {NAME}")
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


def stays_inside(name: object) -> bool:
    if not isinstance(name, str):
        return False
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


def as_text(shards: Manifest) -> str:
    return json.dumps({"version": VERSION, "shards": list(shards), "crc32": shards}, indent=1)
