"""Chooses the labels that get an id."""

import collections
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from graft_trees.checks import check_integer
from graft_trees.corpus.corpus import Corpus
from graft_trees.examples import Example, members_of
from graft_trees.readers.sentiment import refuse_scores_as_labels
from graft_trees.schema import strings_named
from graft_trees.tree import Tree, values_of
from graft_trees.vocabularies import UNKNOWN, escape

_SAMPLE = 20


def vocabulary(
    trees: Iterable[Example],
    min_count: int = 1,
    max_tokens: int | None = None,
    attribute: str = "labels",
) -> Any:
    """Returns a `keras.layers.StringLookup` of the trees' labels, commonest first.

    Id 0 is padding, and id 1 is every label that it does not know. To the lookup the empty string
    is padding too, while `batch` and `to_dataset` count an empty label as unknown. So serve with
    `batch`.

    Args:
        trees: The training trees, tuples of trees, or a corpus.
        min_count: Leaves out labels that occur in fewer trees. With 2 or more, the model meets
            unknown labels in training too, and learns what to do with them. A tree that is in many
            tuples counts once.
        max_tokens: The largest size, with those two ids.
        attribute: The attribute of strings to make the lookup for, in place of the labels.

    Raises:
        ValueError: If there are no trees, if one lacks the attribute, or if no label is common
            enough.

    Example:

    >>> lookup = tf_graft.trees.vocabulary([tf_graft.trees.from_brackets("(a b)")])
    >>> lookup(["", "never seen", "a", "b"]).numpy()
    array([0, 1, 2, 3])
    """
    from tf_graft.trees.lookup import LabelLookup

    check_integer("min_count", min_count, 1)
    room = None if max_tokens is None else check_integer("max_tokens", max_tokens, 3) - 2
    counts: Mapping[str, int]
    supports: Mapping[str, int]
    if isinstance(trees, Corpus) and (min_count == 1 or len(trees.tree_columns) == 1):
        _check_labels(itertools.islice(trees, _SAMPLE), attribute)
        counts = supports = trees.label_counts(attribute)
    else:
        counts, supports = _label_counts(trees, attribute, min_count)
    common = [label for label, support in supports.items() if support >= min_count]
    if not common:
        raise ValueError(f"No label occurs in at least min_count={min_count} of the trees")
    common.sort(key=lambda label: (-counts[label], label))
    tokens = [escape(label) for label in common if label not in ("", UNKNOWN)][:room]
    # TensorFlow cannot make a table of no tokens.
    return LabelLookup(vocabulary=tokens or ["[SPARE]"], mask_token="")


def _trees_in(example: Example, index: int) -> list[Tree]:
    return [each for each in members_of(example, index) if isinstance(each, Tree)]


def _check_labels(first: Iterable[Example], attribute: str) -> None:
    if attribute == "labels":
        refuse_scores_as_labels([t for i, each in enumerate(first) for t in _trees_in(each, i)])


def _strings(tree: Tree, attribute: str, index: int) -> set[str]:
    if attribute == "labels" or not len(tree):
        return set(tree.labels)
    return set(*values_of([tree], strings_named(attribute, tree.fields, f"trees[{index}]")))


def _label_counts(
    examples: Iterable[Example], attribute: str, enough: int
) -> tuple[Mapping[str, int], Mapping[str, int]]:
    """Counts the trees that hold each label; and again, with a tree in many tuples as one."""
    counts: collections.Counter[str] = collections.Counter()
    holders: dict[str, set[int]] = collections.defaultdict(set)
    rest = iter(examples)
    first = list(itertools.islice(rest, _SAMPLE))
    _check_labels(first, attribute)
    for index, example in enumerate(itertools.chain(first, rest)):
        trees = _trees_in(example, index)
        for tree in trees:
            counts.update(labels := _strings(tree, attribute, index))
            if len(trees) > 1 and enough > 1:
                identity = hash(tree)
                for label in labels:
                    if len(holders[label]) < enough:
                        holders[label].add(identity)
    return counts, {**counts, **{label: len(each) for label, each in holders.items()}}
