"""A corpus's folder, on the local disk or in another file system."""

import contextlib
import glob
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
            filesystem = fs.PyFileSystem(_LiteralHandler(filesystem))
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

    def names(self) -> list[str]:
        """Lists the folder, without looking into the folders in it."""
        return sorted(each.base_name for each in self._listing(recursive=False))

    def files(self) -> list[str]:
        """Lists the files at any depth."""
        found = self._listing(recursive=True)
        # File systems differ in what they put before a listed path, but a child's name is known.
        root = min(
            (posixpath.dirname(each.path.rstrip("/")) for each in found), key=len, default=""
        )
        return sorted(each.path[len(root) :].lstrip("/") for each in found if each.is_file)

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

    def _listing(self, recursive: bool) -> list[fs.FileInfo]:
        selector = fs.FileSelector(str(self.path), allow_not_found=True, recursive=recursive)
        return self._filesystem.get_file_info(selector)


class _LiteralHandler(fs.FSSpecHandler):
    """fsspec's `mv` and `rm` take a path as a pattern, in which `runs[1]` does not match itself."""

    def move(self, src: str, dest: str) -> None:
        if glob.has_magic(src):
            self.fs.cp_file(src, dest)
            self.fs.rm_file(src)
        else:
            super().move(src, dest)

    def delete_file(self, path: str) -> None:
        if not self.fs.exists(path):
            raise FileNotFoundError(path)
        self.fs.rm_file(path)

    def open_input_file(self, path: str) -> pa.NativeFile:
        """Without `cache_type`, a store reads megabytes ahead of what was asked for."""
        if not self.fs.isfile(path):
            raise FileNotFoundError(path)
        return pa.PythonFile(self.fs.open(path, "rb", cache_type="none"), "r")
