"""A corpus's folder, on the local disk or in another file system."""

import contextlib
import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from graft_trees.files import URL_SCHEME, sync


class Folder:
    """Files are named relative to it, with `/` between subfolders.

    Attributes:
        path: Where it is, for messages too.
        is_local: If so, a rename is atomic. An object store copies and then deletes.
    """

    def __init__(self, path: str | os.PathLike[str], filesystem: Any) -> None:
        self.path: str | Path = os.fspath(path)
        if filesystem is None:
            if URL_SCHEME.match(os.fspath(path)):
                raise ValueError(
                    f"{path} is a URL, so it needs filesystem=, a pyarrow or fsspec file system"
                )
            self.path, filesystem = Path(path).absolute(), fs.LocalFileSystem()
        elif isinstance(filesystem, fs.FileSystem):
            self.path = URL_SCHEME.sub("", os.fspath(path))
        elif hasattr(filesystem, "protocol"):
            filesystem = fs.PyFileSystem(fs.FSSpecHandler(filesystem))
        else:
            raise TypeError(
                f"filesystem must be a pyarrow or fsspec file system, got {filesystem!r:.40}"
            )
        self._filesystem = filesystem
        self.is_local = isinstance(filesystem, fs.LocalFileSystem)

    def __truediv__(self, name: str) -> str:
        return posixpath.join(self.path, name)

    def create(self) -> None:
        self._filesystem.create_dir(str(self.path))

    def names(self, subfolder: str = "") -> list[str]:
        """Lists a folder, without looking into the folders in it."""
        path = self / subfolder if subfolder else str(self.path)
        found = self._filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return sorted(posixpath.join(subfolder, each.base_name) for each in found)

    def has(self, name: str) -> bool:
        return bool(self._filesystem.get_file_info(self / name).is_file)

    def open(self, name: str) -> pa.NativeFile:
        return self._filesystem.open_input_file(self / name)

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[pa.NativeFile]:
        with self._filesystem.open_output_stream(self / name, compression=None) as file:
            yield file
        if self.is_local:
            sync(self / name)

    def write(self, name: str, text: str) -> None:
        with self.writing(name) as file:
            file.write(text.encode())

    def rename(self, name: str, new_name: str) -> None:
        self._filesystem.move(self / name, self / new_name)

    def delete(self, name: str) -> bool:
        """Returns whether the file was there."""
        try:
            self._filesystem.delete_file(self / name)
        except FileNotFoundError:
            return False
        return True
