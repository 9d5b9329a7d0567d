"""Corpora larger than memory, in Parquet."""

import collections
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from graft_trees.checks import check_integer
from graft_trees.examples import Example, tree_of
from graft_trees.extras import require
from graft_trees.function import Function
from graft_trees.schema import PARENTS, Field, strings_named
from graft_trees.tree import Tree


def write_corpus(
    folder: str | os.PathLike[str], rows: Iterable[Mapping[str, Any]], *, filesystem: Any = None
) -> None:
    """Streams rows into Parquet shards, in constant memory. Needs the `corpus` extra.

    A corpus that is already in the folder is replaced only once the new one is whole.

    Args:
        folder: Where to write.
        rows: Dicts with the same keys. Values are trees, numbers, strings, lists or arrays. Several
            trees in a row make a tuple, in the order of the first row's keys.
        filesystem: The pyarrow or fsspec file system that holds the folder, if it is not local.

    Raises:
        OSError: If another write to the same folder finishes first. Its corpus stays. Or before any
            row is taken, if the file system cannot rename.
        ValueError: If a row cannot be stored, or if `folder` is a URL without a `filesystem`.

    Example:

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tree = graft_trees.from_brackets("(a b)")
    ...     graft_trees.write_corpus(folder, ({"tree": tree, "label": n} for n in range(3)))
    ...     len(graft_trees.read_corpus(folder))
    3
    """
    require("pyarrow", "write_corpus")
    from graft_trees.corpus import shard_writer
    from graft_trees.corpus.folder import Folder

    shard_writer.write(Folder(folder, filesystem), rows)


def to_arrow(trees: Iterable[Tree | Function | None]) -> Any:
    """Returns trees as a column in the corpus's schema, for any engine. Needs the `corpus` extra.

    Args:
        trees: Trees or functions that have the same fields. `None` gives a null.

    Returns:
        A `pyarrow.StructArray`.

    Raises:
        TypeError: If one is something else, such as the error of `Reader.map`.
        ValueError: If the trees differ in their fields.

    Example:

    >>> column = graft_trees.to_arrow([graft_trees.from_brackets("(a b)"), None])
    >>> column[0]["parents"].as_py(), column[1].as_py()
    ([-1, 0], None)
    """
    require("pyarrow", "to_arrow")
    from graft_trees.corpus.columns import common_fields, tree_column

    listed = list(map(tree_of, trees))
    return tree_column(listed, common_fields(listed))


def read_corpus(
    folder: str | os.PathLike[str], *, buffer_bytes: int = 2**24, filesystem: Any = None
) -> "Corpus":
    """Opens a corpus, for `vocabulary`, `to_dataset` or a loop. Needs the `corpus` extra.

    Args:
        folder: Where `write_corpus`, or another program that follows its schema, has written.
            Folders such as `label=3` in it become columns.
        buffer_bytes: How much `to_dataset` shuffles together. It holds a few such buffers.
        filesystem: The pyarrow or fsspec file system that holds the folder, if it is not local.

    Returns:
        A corpus, which has a length and iterates over its trees. Its `columns` are a list of names,
        and `rows(columns=None)` yields a dict for each row.

    Raises:
        ValueError: With the file's name, if one is damaged or foreign. Damage inside a shard shows
            when that part is read.

    Example:

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tree = graft_trees.from_brackets("(a b)")
    ...     graft_trees.write_corpus(folder, [{"tree": tree, "label": 3}])
    ...     corpus = graft_trees.read_corpus(folder)
    ...     list(corpus), [row["label"] for row in corpus.rows(["label"])]
    ([<Tree of 2 nodes: 'a', 'b'>], [3])
    """
    require("pyarrow", "read_corpus")
    return Corpus(folder, filesystem, check_integer("buffer_bytes", buffer_bytes, 1))


class Corpus:
    """Examples on disk. It has a length, and iterates over its trees or tuples of trees."""

    def __init__(self, path: str | os.PathLike[str], filesystem: Any, buffer_bytes: int) -> None:
        from graft_trees.corpus import manifest
        from graft_trees.corpus.folder import Folder
        from graft_trees.corpus.publishing import check_no_strangers
        from graft_trees.corpus.shards import Shards

        folder = Folder(path, filesystem)
        shards = manifest.read(folder)
        if folder.has(manifest.NAME):
            check_no_strangers(folder, shards)
        self.folder, self.buffer_bytes = folder.path, buffer_bytes
        self.shards = Shards(folder, shards)
        if not len(self):
            raise ValueError(f"{folder.path}: the corpus has no rows")

    @property
    def columns(self) -> list[str]:
        return [*self.tree_columns, *self.shards.values.names]

    @property
    def tree_columns(self) -> list[str]:
        return list(self.shards.trees)

    def rows(self, columns: Iterable[str] | None = None) -> Iterator[dict[str, Any]]:
        """Yields a dict for each row, of all columns or the chosen ones. Arrays come as lists."""
        names = self.columns if columns is None else [self.check_column(name) for name in columns]
        trees = self.shards.trees
        for block in self.shards.blocks(names):
            values = [
                block.trees(name, trees[name]) if name in trees else block.objects(name)
                for name in names
            ]
            yield from (dict(zip(names, row, strict=True)) for row in zip(*values, strict=True))

    def label_counts(self, attribute: str = "labels") -> collections.Counter[str]:
        """Counts the trees that hold each label, or each string of an attribute."""
        from graft_trees.corpus.columns import path_of

        fields = {
            column: strings_named(attribute, each.values(), f"The column {column!r}")
            for column, each in self.shards.trees.items()
        }
        paths = [path_of(name, each) for name in fields for each in (fields[name], PARENTS)]
        counts: collections.Counter[str] = collections.Counter()
        for block in self.shards.blocks(paths):
            for column, field in fields.items():
                counts.update(block.string_counts(column, field))
        return counts

    def numbers(self, field: Field) -> Iterator[Any]:
        """Yields a field's rows, for the nodes of some trees at a time."""
        from graft_trees.corpus.columns import path_of

        paths = [path_of(name, each) for name in self.tree_columns for each in (field, PARENTS)]
        for block in self.shards.blocks(paths):
            for column in self.tree_columns:
                yield block.check_rows(field.name, block.field(column, field), field.row)

    def check_column(self, name: Any) -> str:
        if not isinstance(name, str) or name not in self.columns:
            raise ValueError(f"expected one of the columns {self.columns}, got {name!r:.40}")
        return name

    def __iter__(self) -> Iterator[Example]:
        for row in self.rows(self.tree_columns):
            trees = tuple(row.values())
            yield trees if len(trees) > 1 else trees[0]

    def __len__(self) -> int:
        return sum(group.stop for group in self.shards.groups)

    def __repr__(self) -> str:
        return f"<Corpus of {len(self):,} rows in {self.folder}: {', '.join(self.columns)}>"
