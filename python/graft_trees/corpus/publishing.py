"""Replaces the corpus in a folder, while other writers may be doing the same.

There is no lock, which a killed writer could leave behind and an object store does not offer.
Instead each writer names all its files by a random id, and goes through these steps:

1. It makes a claim: a file that says it is at work.
2. It writes its shards, and a draft of the manifest.
3. If its claim is still there, it publishes, by renaming the draft.
4. It deletes every other writer's claim, and then its draft. None of them can publish any more.
5. It reads the manifest again, and deletes their shards and its own unless they are listed.
"""

import contextlib
import json
import re
import secrets
from collections.abc import Callable, Iterable

import pyarrow as pa

from graft_trees.corpus import manifest
from graft_trees.corpus.checksums import checksums_of
from graft_trees.corpus.folder import Folder

_WRITERS_FILE = re.compile(r"\.?shard-(?P<writer>[0-9a-f]{16})-\w+\.(parquet|json)")
_CLAIM, _DRAFT = ".shard-{}-claim.json", ".shard-{}-manifest.json"
_NEW_CLAIM = ".shard-{}-probe.json"


def replace_corpus(folder: Folder, shards: Iterable[Callable[[pa.NativeFile], None]]) -> None:
    """Each of `shards` writes one shard into the file that it is given."""
    old = _listed(folder)
    check_no_strangers(folder, old)
    folder.create()
    writer = secrets.token_hex(8)
    try:
        # Another program's shards have no id, so only the claim can show that they are leftovers.
        foreign = [name for name in old if not _writer_of(name)]
        _claim(folder, writer, json.dumps(foreign))
        _publish(folder, writer, shards)
    except BaseException as error:
        was_stopped = isinstance(error, FileNotFoundError) and not folder.has(_CLAIM.format(writer))
        # A rename that copies and then deletes can fail although it has published.
        has_published = writer in map(_writer_of, _listed(folder))
        if not has_published:
            _delete_unlisted(folder, {writer})
        if not was_stopped:
            raise
        if not has_published:
            raise OSError(
                f"The folder {folder.path} is in use: another write_corpus finished there first, "
                "and its corpus stays. Let one process write it."
            ) from None
    _clear_up(folder, writer)


def check_no_strangers(folder: Folder, shards: Iterable[str]) -> None:
    """A Parquet file beside the shards is either missing from the corpus, or not ours to delete."""
    known = set(shards)
    for name in manifest.data_files(folder):
        if name in known or _writer_of(name) or not name.endswith(".parquet"):
            continue
        if name not in _being_replaced(folder) and folder.has(name):
            raise ValueError(
                f"{folder / name} is not part of a corpus: no {manifest.NAME} lists it"
            )


def _claim(folder: Folder, writer: str, text: str) -> None:
    """Makes the claim by a rename, which shows at once whether publishing will work."""
    folder.write(_NEW_CLAIM.format(writer), text)
    try:
        folder.rename(_NEW_CLAIM.format(writer), _CLAIM.format(writer))
    except FileNotFoundError:
        raise
    except (NotImplementedError, OSError) as error:
        raise OSError(
            f"Cannot publish a corpus in {folder.path}, since a rename fails there: {error}. "
            "Write it locally and upload the folder, or use the store's fsspec file system."
        ) from error


def _publish(
    folder: Folder, writer: str, shards: Iterable[Callable[[pa.NativeFile], None]]
) -> None:
    written: manifest.Manifest = {}
    for number, write in enumerate(shards):
        name = f"shard-{writer}-{number:05}.parquet"
        # Other programs that read the folder skip a name with a dot before it.
        with folder.writing(f".{name}") as file:
            write(file)
        with folder.open(f".{name}") as file:
            written[name] = checksums_of(file)
        folder.read(_CLAIM.format(writer))  # A writer that has lost its claim stops early.
    if not written:
        raise ValueError("rows is empty")
    for name in written:
        folder.rename(f".{name}", name)
    folder.write(_DRAFT.format(writer), manifest.as_text(written))
    folder.read(_CLAIM.format(writer))
    folder.rename(_DRAFT.format(writer), manifest.NAME)


def _clear_up(folder: Folder, writer: str) -> None:
    for name in _being_replaced(folder):
        folder.delete(name)
    stopped = {writer}
    for other in _writers(folder) - stopped:
        folder.delete(_NEW_CLAIM.format(other))
        folder.delete(_CLAIM.format(other))
        had_a_draft = folder.delete(_DRAFT.format(other))
        # Where a rename is a copy, that draft may be on its way to becoming the manifest.
        if folder.is_local or not had_a_draft:
            stopped.add(other)
    _delete_unlisted(folder, stopped)


def _delete_unlisted(folder: Folder, writers: set[str]) -> None:
    listed = _listed(folder)
    for name in folder.names():
        if _writer_of(name) in writers and name not in listed:
            folder.delete(name)


def _listed(folder: Folder) -> manifest.Manifest:
    return manifest.read(folder) if folder.has(manifest.NAME) else {}


def _writer_of(name: str) -> str | None:
    match = _WRITERS_FILE.fullmatch(name)
    return match["writer"] if match else None


def _writers(folder: Folder) -> set[str]:
    return {writer for writer in map(_writer_of, folder.names()) if writer}


def _being_replaced(folder: Folder) -> set[str]:
    names: set[str] = set()
    for writer in _writers(folder):
        # A claim may be gone by now, or still be empty.
        with contextlib.suppress(FileNotFoundError, ValueError):
            names.update(json.loads(folder.read(_CLAIM.format(writer))))
    return set(filter(manifest.stays_inside, names))
