"""One value that says how text becomes trees, so that training and serving read alike."""

import codecs
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from graft_trees.checks import check_choice
from graft_trees.extras import require
from graft_trees.readers import grammars, parallel, python_source
from graft_trees.readers.brackets import from_brackets
from graft_trees.readers.plans import from_explain
from graft_trees.tree import Tree

_WITHOUT_GRAMMAR = ("python", "c99", "brackets", "explain")


@dataclasses.dataclass(frozen=True)
class Reader:
    """Turns text or bytes into a `Tree`. Picklable, and serializable by Keras.

    Args:
        language: `"python"`, `"brackets"`, `"explain"`, or the name of a tree-sitter grammar, such
            as `"c"` for the package `tree-sitter-c`. Or `"c99"`, which preprocesses C and gives
            pycparser's nodes; it needs the `c99` extra, and knows lines but no columns.
        detail: What a program's labels say. `"kinds"` gives each node's kind; `"operators"` also
            tells `a + b` from `a < b`; `"tokens"` adds constants and the parts of names as leaves.
            Comments are always left out. In `"c99"`, the label with a node's operator also has its
            constant, type or callee.
        encoding: That of bytes, if it is not UTF-8, UTF-16 or UTF-32.
        allow_errors: With a tree-sitter grammar, read malformed text too.

    Example:

    >>> graft_trees.Reader("c", "tokens")("int maxSize;").labels[2:]
    ('primitive_type', 'int', 'identifier', 'max', 'size')
    """

    language: str
    detail: str = "operators"
    _: dataclasses.KW_ONLY
    encoding: str | None = None
    allow_errors: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.language, str):
            raise TypeError(f'language must be a name, such as "c"; got {self.language!r}')
        check_choice("detail", self.detail, ("kinds", "operators", "tokens"))
        if self.encoding is not None:
            codecs.lookup(self.encoding)
        if self.language not in _WITHOUT_GRAMMAR:
            grammars.load_language(self.language)
        elif self.allow_errors:
            raise ValueError(f"allow_errors needs a tree-sitter grammar, not {self.language!r}")
        elif self.language == "c99":
            for module in "pcpp", "pycparser", "tree_sitter", "tree_sitter_c":
                require(module, "The language 'c99'")

    def __call__(self, source: str | bytes) -> Tree:
        if self.language == "explain":
            return from_explain(source, encoding=self.encoding)
        if not isinstance(source, str | bytes):
            raise TypeError(f"source must be text or bytes, got {type(source).__name__}")
        if self.language == "brackets":
            return from_brackets(source, encoding=self.encoding)
        if self.language == "python":
            return python_source.read_in_detail(source, self.detail, self.encoding)
        if self.language == "c99":
            from graft_trees.readers import c99  # It needs the extra.

            return c99.read_in_detail(source, self.detail, self.encoding)
        return grammars.read_in_detail(
            source, self.language, self.detail, self.allow_errors, self.encoding
        )

    def map(
        self, sources: Iterable[str | bytes], workers: int | None = None
    ) -> list[Tree | Exception]:
        """Reads many sources in parallel, with a progress bar. Needs the `parallel` extra.

        Args:
            sources: Texts or bytes.
            workers: How many processes read; by default one for each core. With 1, this process
                does. They load neither TensorFlow nor the main script.

        Returns:
            For each source in order, its tree; or else its error, which is also written to stderr.

        Example:

        >>> read = graft_trees.Reader("brackets").map(["(a b)", "(a", "(c)"])
        >>> read[1], len(read[2])
        (ValueError("line 1, column 1: '(' is never closed"), 1)
        """
        return list(self.imap(sources, workers))

    def imap(
        self, sources: Iterable[str | bytes], workers: int | None = None
    ) -> Iterator[Tree | Exception]:
        """As `map`, but takes and yields a little at a time, as `write_corpus` needs.

        Example:

        >>> next(graft_trees.Reader("brackets").imap(["(a b)"]))
        <Tree of 2 nodes: 'a', 'b'>
        """
        return parallel.read_all(self, sources, workers)

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Reader":
        return cls(**config)
