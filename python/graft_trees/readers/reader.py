"""One value that says how text becomes trees, so that training and serving read alike."""

import codecs
import dataclasses
import importlib
from collections.abc import Iterable, Iterator
from typing import Any

from graft_trees.checks import check_choice, check_integer
from graft_trees.extras import require
from graft_trees.function import Function
from graft_trees.readers import documents, grammar_functions, grammars, parallel, python_source
from graft_trees.readers.brackets import from_brackets
from graft_trees.readers.conllu import from_conllu
from graft_trees.readers.grammar_packages import load_language, plain_name
from graft_trees.readers.grammar_parsing import text_of
from graft_trees.readers.plans import from_explain
from graft_trees.tree import Tree

_WITHOUT_FUNCTIONS = ("brackets", "conllu", "explain")
BUILT_IN_LANGUAGES = ("python", *_WITHOUT_FUNCTIONS)
_WITHOUT_GRAMMAR = ("c99", *BUILT_IN_LANGUAGES)


@dataclasses.dataclass(frozen=True)
class Reader:
    """Turns text or bytes into a `Tree`. Picklable, and serializable by Keras.

    Args:
        language: `"python"`, `"brackets"`, `"conllu"`, `"explain"`, or the name of a tree-sitter
            grammar, such as `"c"` for the package `tree-sitter-c`. Or `"c99"`, which preprocesses C
            and gives pycparser's nodes; it needs the `c99` extra, and knows lines but no columns.
        detail: What a program's tree says. `"kinds"` gives each node's kind; `"operators"` also
            tells `a + b` from `a < b`; `"tokens"` adds constants and the parts of names as leaves;
            `"full"` adds each node's role as the attribute `field`, and the link `previous_use`.
            The default is `"operators"`. For HTML, XML, JSON, YAML and TOML it is `"data"`, which
            says what a document means, however it is spelled. Comments are always left out. `"c99"`
            has no `"full"`, and its label with a node's operator also has its constant, type or
            callee.
        encoding: That of bytes, if it is not UTF-8, UTF-16 or UTF-32.
        allow_errors: With a tree-sitter grammar, read malformed text too. A document then has
            the default detail `"full"`, which uses its grammar.
        mask_names: Within each function, replace its own name by the word `(name)`.
        max_bytes: A larger source is refused before it is parsed. Text counts as its UTF-8.

    Raises:
        SyntaxError: When it is called on bad Python, with the line and the column.
        ValueError: The same for any other language; or at once, if a setting is not allowed.
        ImportError: With the package's name, if the grammar is not installed.

    Example:

    >>> graft_trees.Reader("c", "tokens")("int maxSize;").labels[2:]
    ('primitive_type', 'int', 'identifier', 'max', 'size')
    """

    language: str
    detail: str = ""
    _: dataclasses.KW_ONLY
    encoding: str | None = None
    allow_errors: bool = False
    mask_names: bool = False
    max_bytes: int = 2**24

    def __post_init__(self) -> None:
        if not isinstance(self.language, str):
            raise TypeError(f'language must be a name, such as "c"; got {self.language!r}')
        is_document = plain_name(self.language) in documents.FORMATS
        if not self.detail:
            of_documents = "full" if self.allow_errors else "data"
            object.__setattr__(self, "detail", of_documents if is_document else "operators")
        details = "kinds", "operators", "tokens", "full", *["data"] * is_document
        check_choice("detail", self.detail, details)
        object.__setattr__(
            self, "max_bytes", check_integer("max_bytes", self.max_bytes, 1, 2**31 - 1)
        )
        if (self.language, self.detail) == ("c99", "full"):
            raise ValueError('"c99" has no detail "full"; the language "c" has')
        if self.encoding is not None:
            codecs.lookup(self.encoding)
        if self.detail == "data":
            if self.allow_errors:
                raise ValueError('allow_errors needs a tree-sitter grammar, as detail="full" has')
            documents.check_installed(plain_name(self.language))
        elif self.language not in _WITHOUT_GRAMMAR:
            load_language(self.language)
        elif self.allow_errors:
            raise ValueError(f"allow_errors needs a tree-sitter grammar, not {self.language!r}")
        elif self.language == "c99":
            for module in "pcpp", "pycparser", "tree_sitter", "tree_sitter_c":
                require(module, "The language 'c99'")
            load_language("c")

    @property
    def has_functions(self) -> bool:
        """Whether it reads a programming language, so that `functions` works."""
        return self.language not in _WITHOUT_FUNCTIONS and self.detail != "data"

    def __call__(self, source: str | bytes) -> Tree:
        """Returns the tree of one source, which is text or bytes."""
        if self.language != "explain" or isinstance(source, str | bytes):
            self._check_source(source)
        if self.language == "explain":
            return from_explain(source, detail=self.detail, encoding=self.encoding)
        if self.detail == "data":
            return documents.read(source, plain_name(self.language), self.encoding)
        if self.language == "brackets":
            return from_brackets(source, encoding=self.encoding)
        if self.language == "conllu":
            return from_conllu(source, self.encoding)
        settings = self.detail, self.encoding, self.mask_names
        if self.language in _WITHOUT_GRAMMAR:
            return self._own_parser().read(source, *settings)
        return grammars.read(source, self.language, *settings, self.allow_errors)

    def functions(self, source: str | bytes) -> list[Function]:
        """Reads each function, method and constructor of a file, nested ones too, in their order.

        A function that is assigned to a variable, a property or a field has that name. With a
        tree-sitter grammar, a function that does not parse is left out with a warning that names
        its line.

        Args:
            source: A whole file's text or bytes.

        Returns:
            A `Function` for each.

        Raises:
            SyntaxError: If Python does not parse.
            ValueError: If the language has no functions.

        Example:

        >>> found = graft_trees.Reader("c").functions("int one() { return 1; } void two() {}")
        >>> [(each.name, len(each.tree)) for each in found]
        [('one', 9), ('two', 7)]
        """
        self._check_has_functions()
        self._check_source(source)
        if self.language in _WITHOUT_GRAMMAR:
            return self._own_parser().functions(source, self.detail, self.encoding, self.mask_names)
        text = text_of(source, self.encoding, self.allow_errors)
        return grammar_functions.functions(
            text, self.language, self.detail, self.mask_names, self.allow_errors
        )

    def map_functions(
        self, sources: Iterable[str | bytes], workers: int | None = None, *, progress: bool = True
    ) -> list[list[Function] | Exception]:
        """Finds the functions of many sources in parallel.

        Args:
            sources: Texts or bytes.
            workers: How many processes read; by default one for each core.
            progress: Whether to show a progress bar and the errors on stderr.

        Returns:
            For each source in order, a list of its functions; or else its error.

        Example:

        >>> found = graft_trees.Reader("python").map_functions(["def f(): pass", "x = 1"])
        >>> list(map(len, found))
        [1, 0]
        """
        self._check_has_functions()
        return list(parallel.read_all(self.functions, sources, workers, progress))

    def map(
        self, sources: Iterable[str | bytes], workers: int | None = None, *, progress: bool = True
    ) -> list[Tree | Exception]:
        """Reads many sources in parallel, with a progress bar.

        Args:
            sources: Texts or bytes.
            workers: How many processes read; by default one for each core. With 1, this process
                does. They load neither TensorFlow nor the main script.
            progress: Whether to show a progress bar and the errors on stderr.

        Returns:
            For each source in order, its tree; or else its error.

        Example:

        >>> read = graft_trees.Reader("brackets").map(["(a b)", "(a", "(c)"])
        >>> read[1], len(read[2])
        (ValueError("line 1, column 1: '(' is never closed"), 1)
        """
        return list(self.imap(sources, workers, progress=progress))

    def imap(
        self, sources: Iterable[str | bytes], workers: int | None = None, *, progress: bool = True
    ) -> Iterator[Tree | Exception]:
        """Reads many sources in parallel, and yields each one's tree or error, in order.

        It takes a few sources at a time, so it can feed `write_corpus` in constant memory.

        Args:
            sources: Texts or bytes.
            workers: How many processes read; by default one for each core.
            progress: Whether to show a progress bar and the errors on stderr.

        Example:

        >>> next(graft_trees.Reader("brackets").imap(["(a b)"]))
        <Tree of 2 nodes: 'a', 'b'>
        """
        return parallel.read_all(self, sources, workers, progress)

    def get_config(self) -> dict[str, Any]:
        """Returns the settings, for Keras to save."""
        return dataclasses.asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Reader":
        """Makes a reader from the settings that `get_config` gave."""
        return cls(**config)

    def _own_parser(self) -> Any:
        # "c99" is imported only now, since it needs its extra.
        return (
            python_source
            if self.language == "python"
            else importlib.import_module("graft_trees.readers.c99")
        )

    def _check_has_functions(self) -> None:
        if not self.has_functions:
            raise ValueError(f"functions needs a programming language, not {self.language!r}")

    def _check_source(self, source: Any) -> None:
        if not isinstance(source, str | bytes):
            raise TypeError(f"source must be text or bytes, got {type(source).__name__}")
        size = len(source)
        if isinstance(source, str) and size <= self.max_bytes < 4 * size:
            size = len(source.encode(errors="replace"))
        if size > self.max_bytes:
            raise ValueError(
                f"The source is larger than max_bytes={self.max_bytes}. Split it, or raise that "
                "limit of the Reader."
            )
