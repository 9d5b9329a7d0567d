"""How a tree's fields lie in Arrow. A column of trees is a struct of lists, one for each field.

Attributes and links lie in two structs within it, named `attributes` and `links`.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from graft_trees import schema
from graft_trees.schema import Field
from graft_trees.tree import Tree, values_of
from graft_trees.vocabularies import escape

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_NO_NODES = Tree([], [])


def path_of(column: str, field: Field) -> str:
    """The name by which Parquet finds the field."""
    return ".".join(filter(None, (column, field.group, field.name)))


def holds_trees(column: pa.DataType) -> bool:
    return pa.types.is_struct(column) and {each.name for each in column} >= {"labels", "parents"}


def stored_fields(column: pa.DataType) -> dict[str, Field | None]:
    """The fields of a column of trees, but for the widths of their rows, which no type tells.

    An attribute is `None` if its type is unknown, as in a shard where no tree has a node.
    """
    types = {each.name: each.type for each in column}
    built_in = schema.LABELS, Field("features", "numbers", "float32"), schema.PARENTS, schema.SPANS
    fields: dict[str, Field | None] = {each.name: each for each in built_in if each.name in types}
    for group in "attributes", "links":
        stored = types.get(group, pa.null())
        if not (pa.types.is_struct(stored) or pa.types.is_null(stored)):
            raise ValueError(f"its trees' {group} must be a struct with a field each, got {stored}")
        for each in stored if pa.types.is_struct(stored) else ():
            if each.name in fields or each.name in schema.BUILT_IN:
                raise ValueError(f"the name {each.name!r} of one of the {group} is taken")
            fields[each.name] = _attribute(each) if group == "attributes" else _link(each)
    return fields


def _link(stored: pa.Field) -> Field:
    return Field(stored.name, "parents")


def _attribute(stored: pa.Field) -> Field | None:
    item = stored.type
    while isinstance(item, (*LISTS, pa.DictionaryType)):
        item = item.value_type
    if item in STRINGS:
        return Field(stored.name, "strings")
    is_whole = pa.types.is_integer(item) or pa.types.is_boolean(item)
    numbers = Field(stored.name, "numbers", "int32" if is_whole else "float32")
    return None if pa.types.is_null(item) else numbers


def common_fields(trees: Sequence[Any]) -> tuple[Field, ...]:
    """The trees' fields, apart from spans. `None`, and a tree without nodes, suit any."""
    firsts: dict[tuple[Field, ...], int] = {}
    for index, tree in enumerate(trees):
        if not isinstance(tree, Tree | None):
            raise TypeError(f"trees[{index}] must be a Tree, a Function or None; got {tree!r:.80}")
        if tree:
            firsts.setdefault(tree.fields, index)
    forms = [({x.name: x for x in fields if x.name != "spans"}, i) for fields, i in firsts.items()]
    (common, first), *others = forms or [({x.name: x for x in _NO_NODES.fields}, 0)]
    for own, index in others:
        for name in common | own:
            one, other = common.get(name), own.get(name)
            if not (joined := one and other and one.joined(other)):
                ours, theirs = (each or f"no {name!r}" for each in (one, other))
                raise ValueError(f"trees[{first}] has {ours}, but trees[{index}] has {theirs}")
            common[name] = joined
    return tuple(common.values())


def tree_column(given: Sequence[Tree | None], fields: Sequence[Field]) -> pa.StructArray:
    """Spans are always stored, since any tree may have them."""
    trees = [_NO_NODES if each is None else each for each in given]
    ends = np.cumsum([0, *map(len, trees)], dtype=np.int32)
    groups: dict[str | None, dict[str, pa.Array]] = {None: {}}
    for field in fields:
        if field.name != "spans":
            items = _items(values_of(trees, field), field)
            groups.setdefault(field.group, {})[field.name] = pa.ListArray.from_arrays(ends, items)
    built_in = groups.pop(None) | {"spans": _spans([tree.spans for tree in trees])}
    named = {str(group): _struct(each) for group, each in groups.items()}
    return _struct(built_in | named, pa.array([each is None for each in given], pa.bool_()))


def _struct(arrays: dict[str, pa.Array], nulls: pa.Array | None = None) -> pa.StructArray:
    return pa.StructArray.from_arrays(list(arrays.values()), list(arrays), mask=nulls)


def _items(values: list[Any], field: Field) -> pa.Array:
    """An item for each node."""
    if field.kind == "strings":
        strings = list(itertools.chain.from_iterable(values))
        if any(escape(each) is not each for each in set(strings)):
            strings = list(map(escape, strings))
        return pa.array(strings, pa.string())
    rows = np.concatenate([np.empty((0, *field.row), field.dtype), *filter(len, values)])
    # Where integers meet floats, NumPy has made float64.
    numbers = pa.array(rows.ravel().astype("f4" if rows.dtype.kind == "f" else "i4", copy=False))
    if not field.row:
        return numbers
    return pa.ListArray.from_arrays(np.arange(len(rows) + 1, dtype="i4") * field.row[0], numbers)


def _spans(spans: list[Any]) -> pa.Array:
    present = [() if each is None else each for each in spans]
    ends = np.cumsum([0, *map(len, present)], dtype=np.int32)
    is_absent = pa.array([each is None for each in spans], pa.bool_())
    return pa.ListArray.from_arrays(ends, _items(present, schema.SPANS), mask=is_absent)
