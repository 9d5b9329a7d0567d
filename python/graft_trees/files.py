"""Writes a file so that an earlier one stays whole until the new one is."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

URL_SCHEME = re.compile(r"^[A-Za-z][\w+.:-]*://")


def local_file(path: str | os.PathLike[str]) -> Path:
    """`Path` alone would take `s3://bucket/file` for a file in a local folder named `s3:`."""
    if URL_SCHEME.match(os.fspath(path)):
        raise ValueError(f"{path} is a URL, but this takes only a path on a local file system")
    if Path(path).is_dir():
        raise IsADirectoryError(f"This writes one file, but {path} is a folder")
    return Path(path).resolve()


def sync(path: str | Path) -> None:
    """Otherwise a power cut could keep a later rename, and lose the file's bytes."""
    with open(path, "rb") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft, in a temporary folder, which takes the file's place if the block succeeds."""
    # Beside the file, since only a rename within one file system is atomic.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as folder:
        yield (draft := Path(folder, "draft"))
        sync(draft)
        draft.replace(path)
