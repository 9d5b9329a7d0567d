"""The fields that a tree can carry. Batches, corpora and predictors all go by these."""

import functools
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from graft_trees.parents import PAD

BUILT_IN = ("labels", "parents", "features", "spans")


class Field(NamedTuple):
    """Something that a tree has for each node, or an array that stands beside the trees.

    Attributes:
        name: One of `BUILT_IN`, or the name of an attribute or a link. An array's is empty.
        kind: Links are `"parents"` too.
        dtype: That of the model's input. Strings reach it as ids.
        shape: That of one example's value, with `None` for a length that varies.
    """

    name: str
    kind: Literal["strings", "numbers", "parents", "array"]
    dtype: str = "int32"
    shape: tuple[int | None, ...] = (None,)

    @property
    def row(self) -> tuple[Any, ...]:
        """The shape of one node's value."""
        return self.shape[1:]

    @property
    def padding(self) -> int:
        return PAD if self.kind == "parents" else 0

    @property
    def group(self) -> str | None:
        """`"attributes"` or `"links"`, unless the field is built in."""
        if self.name in BUILT_IN:
            return None
        return "links" if self.kind == "parents" else "attributes"

    def __str__(self) -> str:
        if self.name == "features":
            return f"{self.row[0]} features"
        if self.kind == "array":
            return f"an array of shape {self.shape}"
        if self.group != "attributes":
            return f"the link {self.name!r}" if self.group else self.name
        return f"the attribute {self.name!r} of {f'{self.row[0]} ' if self.row else ''}{self.kind}"

    def joined(self, other: "Field") -> "Field | None":
        """The field that holds the values of both, if there is one."""
        if (self.kind, self.row, len(self.shape)) != (other.kind, other.row, len(other.shape)):
            return None
        return self._replace(
            dtype=self.dtype if self.dtype == other.dtype else "float32",
            shape=self.shape if self.shape == other.shape else (None, *self.row),
        )


LABELS = Field("labels", "strings")
PARENTS = Field("parents", "parents")
SPANS = Field("spans", "numbers", shape=(None, 4))


def strings_named(name: str, fields: Iterable[Field], subject: str) -> Field:
    strings = {field.name: field for field in fields if field.kind == "strings"}
    if name not in strings:
        raise ValueError(f"{subject} has no field of strings named {name!r}, only {list(strings)}")
    return strings[name]


def field_of(name: str, values: Any) -> Field:
    """Describes features or an attribute, as a tree keeps them."""
    if isinstance(values, tuple):
        return Field(name, "strings")
    return _numbers(name, values.dtype, values.shape[1:])


@functools.lru_cache(256)
def _numbers(name: str, dtype: Any, row: tuple[int, ...]) -> Field:
    return Field(name, "numbers", dtype.name, (None, *row))
