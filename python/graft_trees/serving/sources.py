"""Reads what a predictor is called on."""

import itertools
import os
from collections.abc import Callable, Iterable
from typing import Any

from graft_trees.examples import is_array, tree_of
from graft_trees.function import Function
from graft_trees.terms import Terms
from graft_trees.tree import Tree


def check_readers(reader: Any) -> None:
    for each in reader if isinstance(reader, tuple) and reader else [reader]:
        if each is not None and not callable(each):
            raise TypeError(f'reader must be callable, as trees.Reader("c") is; got {each!r}')


def holds_several(source: Any) -> bool:
    """Whether a source is a tuple of members. A `Function` is a tuple too, but is one tree."""
    return isinstance(tree_of(source), tuple) and bool(source)


def read_examples(
    sources: Iterable[Any], reader: Any, terms: Terms | None
) -> list[tuple[Any, ...]]:
    if isinstance(sources, str | bytes | dict | os.PathLike | Tree | Function):
        raise TypeError("sources must hold several sources; put a single one in a list")
    return [read_example(each, reader, terms, f"sources[{i}]") for i, each in enumerate(sources)]


def read_example(source: Any, reader: Any, terms: Terms | None, name: str) -> tuple[Any, ...]:
    """`reader` is one for all trees, or a tuple with one for each. Arrays stay as they are."""
    is_several = holds_several(source)
    members = list(source) if is_several else [source]
    places = [index for index, each in enumerate(members) if not (is_several and is_array(each))]
    if isinstance(reader, tuple) and len(reader) != len(places):
        raise ValueError(f"There are {len(reader)} readers, but {name} holds {len(places)} trees")
    readers = reader if isinstance(reader, tuple) else itertools.repeat(reader)
    for index, read in zip(places, readers, strict=False):
        tree = _tree(tree_of(members[index]), read, name + f"[{index}]" * is_several)
        members[index] = tree if terms is None else terms.add_to(tree)
    return tuple(members)


def _tree(source: Any, read: Callable[[Any], Tree] | None, name: str) -> Tree:
    if isinstance(source, Exception):  # As `Reader.map` gives for a source that it cannot read.
        raise ValueError(f"cannot read {name}: {source}") from source
    if isinstance(source, Tree):
        return source
    if read is None:
        raise TypeError(
            f"{name} is no Tree, and this predictor has no reader. Pass trees, or make it with "
            "reader=. A model's file does not hold a reader of your own."
        )
    try:
        tree = read(source)
    except (SyntaxError, TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"cannot read {name}: {error}") from error
    if not isinstance(tree, Tree):
        raise TypeError(f"reader must give a Tree, but for {name} it gave {tree!r:.80}")
    return tree
