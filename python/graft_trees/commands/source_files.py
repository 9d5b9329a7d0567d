"""Finds the files that the paths on a command line stand for, and reads them."""

import collections
import errno
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graft_trees.commands.output import progress, tell
from graft_trees.readers import notices, parallel
from graft_trees.readers.grammar_packages import plain_name
from graft_trees.readers.reader import Reader
from graft_trees.tree import Tree

PROGRAMS = {
    "bash": ".sh .bash",
    "c": ".c .h",
    "c_sharp": ".cs",
    "cpp": ".cc .cpp .cxx .hh .hpp .hxx .h",
    "go": ".go",
    "java": ".java",
    "javascript": ".js .jsx .mjs .cjs",
    "php": ".php",
    "python": ".py",
    "ruby": ".rb",
    "rust": ".rs",
    "scala": ".scala",
    "tsx": ".tsx",
    "typescript": ".ts .mts .cts",
}
ENDINGS = PROGRAMS | {
    "conllu": ".conllu",
    "css": ".css",
    "html": ".html .htm",
    "json": ".json",
    "toml": ".toml",
    "xml": ".xml",
    "yaml": ".yaml .yml",
}
_READ_ALIKE = {"c99": "c", "explain": "json"}


class Piece(NamedTuple):
    """A whole file, or one of its functions. `start` and `end` are each a line and a column."""

    path: Path
    start: tuple[int, int]
    end: tuple[int, int]
    tree: Tree

    @property
    def place(self) -> str:
        return f"{self.path}:{self.start[0]}"


def files_in(paths: Iterable[Path]) -> list[Path]:
    """Lists folders at any depth, without what is hidden. No file comes twice."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        for file in _walk(path) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def language_of(files: Sequence[Path], languages: dict[str, str]) -> str:
    """The one language that has all the known endings among the files."""
    known = {each for endings in languages.values() for each in endings.split()}
    counts = collections.Counter(x for file in files if (x := file.suffix.lower()) in known)
    for language, endings in languages.items():
        if counts and set(counts) <= set(endings.split()):
            return language
    mix = ", ".join(f"{count} {ending}" for ending, count in counts.most_common())
    problem = f"the files are of several languages ({mix})" if mix else "no file has a known ending"
    raise ValueError(f"{problem}, so pass --language")


def of_language(files: Sequence[Path], language: str, named: Sequence[Path]) -> list[Path]:
    """Keeps the `named` files, and those with the language's endings."""
    name = plain_name(language)
    endings, named_files = ENDINGS.get(_READ_ALIKE.get(name, name), "").split(), set(named)
    kept = [each for each in files if each.suffix.lower() in endings or each in named_files]
    known = " ".join(ENDINGS.values()).split()
    unknown = [each for each in files if each.suffix.lower() not in known]
    # Data sets often keep programs as .txt. But beside another language's files, those are notes.
    if not kept and unknown and (not endings or len(unknown) == len(files)):
        tell(f"reading {len(unknown)} files of unknown endings as {language}")
        kept = unknown
    if not kept:
        raise ValueError(f"found no file of {language} in {', '.join(map(str, named))}")
    if len(kept) < len(files):
        tell(f"skipped {len(files) - len(kept)} files whose endings are not those of {language}")
    return kept


def read_files(reader: Reader, files: list[Path], functions: bool) -> Iterator[list[Piece] | None]:
    """Yields each file's pieces; or names the file, and yields `None`, if it cannot be read."""
    if functions and not reader.has_functions:
        raise ValueError(f"{reader.language} is no programming language, so it has no functions")
    # A worker that an earlier call started may be in another folder.
    read = functools.partial(_pieces, reader, functions, Path.cwd())
    outcomes = progress(parallel.read_all(read, files, None, False), "reading", len(files))
    for outcome, file in zip(outcomes, files, strict=True):
        if isinstance(outcome, Exception):
            tell(f"cannot read {file}: {getattr(outcome, 'strerror', None) or outcome}")
            yield None
        else:
            for notice in outcome[1]:
                tell(f"{file}: {notice}")
            yield outcome[0]


def _pieces(
    reader: Reader, functions: bool, folder: Path, path: Path
) -> tuple[list[Piece], list[str]]:
    with (folder / path).open("rb") as file:
        source = file.read(reader.max_bytes + 1)
    if not functions:
        return [Piece(path, (1, 1), (1, 1), reader(source))], []
    with notices.collecting() as left_out:
        trees = [each.tree for each in reader.functions(source)]
    return [Piece(path, *_extent(tree), tree) for tree in trees], left_out


def _extent(tree: Tree) -> tuple[tuple[int, int], tuple[int, int]]:
    assert tree.spans is not None
    places = tree.spans.reshape(-1, 2)
    places = places[places[:, 0] > 0]
    first, last = places[np.lexsort(places.T[::-1])[[0, -1]]].tolist()
    return tuple(first), tuple(last)


def _walk(folder: Path) -> Iterator[Path]:
    for place, subfolders, names in os.walk(folder, onerror=_fail):
        subfolders[:] = sorted(each for each in subfolders if not each.startswith("."))
        files = (Path(place, each) for each in sorted(names) if not each.startswith("."))
        yield from filter(Path.is_file, files)


def _fail(error: OSError) -> None:
    raise error
