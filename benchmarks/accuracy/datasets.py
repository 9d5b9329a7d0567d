"""The data on which the estimators are measured."""

import json
import lzma
import re
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graft_trees import Reader, Tree

VERBS = "get", "set", "is", "add", "create", "parse", "write", "check"
PYTHON = Reader("python", "full", mask_names=True)


class Data(NamedTuple):
    texts: np.ndarray
    labels: np.ndarray
    trees: list[Tree]
    files: list[str] | None = None

    def at(self, places: np.ndarray) -> list[Tree]:
        return [self.trees[each] for each in places]


def rows_of(path: Path) -> list[dict[str, Any]]:
    with lzma.open(path, "rt") as lines:
        return list(map(json.loads, lines))


def programs(path: Path) -> Data:
    """POJ-104."""
    rows = rows_of(path)
    texts = np.array([row["code"] for row in rows], object)
    trees = Reader("c", "full", allow_errors=True).map(list(texts))
    return Data(texts, np.array([int(row["label"]) for row in rows]), trees)


def bare(text: str) -> str:
    """A tokenizer would refuse a method's indented text."""
    return re.sub(r'''(?s)(?<=:)\s*\n\s*[rRuU]?("""|\'\'\').*?\1|(?<=\s)# [^\n]*''', "", text)


def functions() -> Data:
    """Those functions of the standard library and the installed packages that begin with a verb.

    The verb is the label, so the name is hidden, in the trees and in the texts. The texts also lose
    their comments and docstrings, which the trees never have, and which often begin with the verb.
    """
    roots = (Path(sysconfig.get_path(each)) for each in ("stdlib", "purelib"))
    named = re.compile(f"def _*({'|'.join(VERBS)})_".encode())
    paths = [
        path
        for root in roots
        for path in sorted(root.rglob("*.py"))
        if not any(part.startswith("test") for part in path.parts)
        and path.stat().st_size < 200_000
        and named.search(path.read_bytes())
    ]
    rows = []
    for path, found in zip(paths, PYTHON.map_functions(map(Path.read_bytes, paths)), strict=True):
        for each in [] if isinstance(found, Exception) else found:
            verb, *rest = each.name.lstrip("_").split("_")
            if verb in VERBS and rest and 20 <= len(each.tree) <= 2000:
                text = re.sub(rf"\b{each.name}\b", "NAME", bare(each.source))
                rows.append((text, verb, each.tree, str(path)))
    texts, verbs, trees, files = zip(*rows, strict=True)
    return Data(np.array(texts, object), np.array(verbs), list(trees), list(files))
