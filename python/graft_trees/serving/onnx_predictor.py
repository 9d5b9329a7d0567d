"""Serves an exported predictor from source text, with ONNX Runtime alone."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from graft_trees.checks import check_integer
from graft_trees.examples import ListedExamples
from graft_trees.layout import InputLayout
from graft_trees.readers.grammar_records import check_grammars, check_reads_alike
from graft_trees.readers.reader import Reader
from graft_trees.serving.batches import predict
from graft_trees.serving.classes import best_classes, check_classes, require_classes
from graft_trees.serving.onnx_format import DESCRIPTION_KEY, NO_READER, structured
from graft_trees.serving.onnx_session import Session
from graft_trees.serving.signature import Signature
from graft_trees.serving.sources import check_readers, read_examples
from graft_trees.serving.unknown_labels import UnknownLabels
from graft_trees.terms import Terms
from graft_trees.vocabularies import ids_of


class OnnxPredictor:
    """Serves the file that `Predictor.export` wrote. It needs onnxruntime, but no TensorFlow.

    Loading runs no code from the file. Calls may come from many threads. It can be pickled, with
    the whole file, and goes on working in a forked process.

    Args:
        path: The ONNX file.
        reader: Replaces the stored reader. One of your own is not stored, so it must be given: a
            callable from a source to a `Tree`, or a tuple with one for each tree of an example.
        threads: How many threads one call may use. By default ONNX Runtime takes all cores.
        any_grammar: Accept an installed grammar whose kinds of node are not those in training.

    Raises:
        ValueError: If the file is damaged, of another kind or from a newer release; if it needs a
            `reader`, or that reads another language or detail; or if the grammar has changed.
        ImportError: With the package's name, if onnxruntime or the reader's grammar is missing.

    Example:

    >>> graft_trees.OnnxPredictor("absent.onnx")
    Traceback (most recent call last):
    FileNotFoundError: [Errno 2] No such file or directory: 'absent.onnx'
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        reader: Any = None,
        *,
        threads: int | None = None,
        any_grammar: bool = False,
    ) -> None:
        threads = None if threads is None else check_integer("threads", threads, 1)
        self.__setstate__((str(path), Path(path).read_bytes(), reader, threads, any_grammar))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        path, contents, reader, threads, any_grammar = self._state = state
        try:
            self._session = Session(contents, threads)
            saved = json.loads(
                self._session.get().get_modelmeta().custom_metadata_map[DESCRIPTION_KEY]
            )
            self._reader = _reader_for(saved["readers"], reader)
            # Files of 0.3.0 have no grammars, classes or terms.
            if not any_grammar:
                check_grammars(saved.get("grammars", {}), self._reader)
            self._classes = check_classes(saved.get("classes"))
            self._terms = Terms.from_config(saved["terms"]) if saved.get("terms") else None
            self._signature, self._structure = (
                Signature.from_json(saved["signature"]),
                saved["outputs"],
            )
            self._vocabulary = tuple(
                {name: ids_of(labels) for name, labels in each.items()}
                for each in saved["vocabularies"]
            )
        except (ValueError, KeyError, TypeError) as error:
            cause = f"its metadata lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"cannot load {path}: {cause}") from error
        check_readers(self._reader)
        self._names = [each.name for each in self._session.get().get_inputs()]
        self._unknown = UnknownLabels()
        layout = self._signature.layout
        by_tree = [[x.name for m, x in layout.inputs if m == member] for member in layout.trees]
        self._inputs = by_tree if layout.by_name else None

    @property
    def reader(self) -> Any:
        """What turns a source into a tree."""
        return self._reader

    @property
    def classes(self) -> list[Any] | None:
        """The names of the classes, in the order of the model's scores, if the file has any."""
        return None if self._classes is None else list(self._classes)

    def __call__(self, sources: Iterable[Any], *, max_nodes: int = 2**15) -> Any:
        """Returns the model's outputs, in its structure and in the order of the sources.

        An output for each tree is one array. An output for each node is a list with an array for
        each source. No sources give an empty list.

        Args:
            sources: Texts, bytes, trees or functions; or tuples of those and of NumPy arrays, for
                a model of several inputs.
            max_nodes: Bounds B times N in each batch. A larger tree goes alone.

        Raises:
            ValueError: If a source cannot be read, or does not give what the model takes.
        """
        outputs = self._predict(sources, max_nodes)
        return structured(self._structure, outputs) if outputs else []

    def classify(self, sources: Iterable[Any], *, max_nodes: int = 2**15) -> list[Any]:
        """Returns the name of each source's best class; or a list of names, one for each node.

        Args:
            sources: Texts, bytes, trees or functions; or tuples of those and of NumPy arrays.
            max_nodes: Bounds B times N in each batch. A larger tree goes alone.

        Raises:
            ValueError: If the file has no classes, if a source cannot be read, or if a score is
                NaN.

        Example:

        >>> import tempfile
        >>> spec = graft_trees.Spec(None, examples := [graft_trees.from_brackets("(a b)")])
        >>> x, forest, _ = tf_graft.layers.EmbedNodes(spec, 2)(inputs := spec.inputs())
        >>> head = keras.layers.Dense(1, "sigmoid", bias_initializer="ones")
        >>> model = keras.Model(inputs, head(tf_graft.layers.TreePool()([x, forest])))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     tf_graft.Predictor(model, classes=["no", "yes"]).export(f"{folder}/my.onnx")
        ...     graft_trees.OnnxPredictor(f"{folder}/my.onnx").classify(examples)
        ['yes']
        """
        classes = require_classes(self._classes)
        return best_classes(self._predict(sources, max_nodes), classes)

    def _with_threads(self, threads: int) -> "OnnxPredictor":
        """Returns a copy with that many threads, unless this one was given a number itself."""
        path, contents, reader, own, any_grammar = self._state
        copy = type(self).__new__(type(self))
        copy.__setstate__((path, contents, reader, own or threads, any_grammar))
        return copy

    def _predict(self, sources: Iterable[Any], max_nodes: int) -> list[Any]:
        check_integer("max_nodes", max_nodes, 1)
        if not (read := read_examples(sources, self._reader, self._terms)):
            return []
        examples = ListedExamples(read, "sources")
        if examples.trees != len(self._vocabulary):
            raise ValueError(
                f"The model takes {len(self._vocabulary)} trees for each prediction, but each "
                f"source gives {examples.trees}. Several go in a tuple."
            )
        layout, tables = examples.layout(self._vocabulary, self._inputs)
        self._check_fits(layout)
        self._unknown.check(examples, layout, tables)
        signature = self._signature._replace(layout=layout)
        return predict(self._run, signature, examples, tables, max_nodes)

    def _check_fits(self, layout: InputLayout) -> None:
        due, given = ([field for _, field in x.inputs] for x in (self._signature.layout, layout))
        loses_fractions = any(
            (theirs.dtype, ours.dtype) == ("float32", "int32")
            for ours, theirs in zip(due, given, strict=False)
        )
        if loses_fractions or not self._signature.suits(layout):
            ours, theirs = (", ".join(f"{x} as {x.dtype}" for x in each) for each in (due, given))
            raise ValueError(f"The model takes {ours}; but each source gives {theirs}")

    def _run(self, arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        inputs = zip(self._names, arrays, self._signature.layout.inputs, strict=True)
        feed = {name: array.astype(due.field.dtype, copy=False) for name, array, due in inputs}
        try:
            return self._session.get().run(None, feed)
        except Exception as error:  # The runtime's errors have no common base but this.
            raise ValueError(f"The model refuses these sources: {error}") from error


def _reader_for(settings: Any, given: Any) -> Any:
    """`settings` are those of one reader, or a list with those of each tree's."""
    if isinstance(settings, list) or (isinstance(given, tuple) and given):
        stored = settings if isinstance(settings, list) else [settings] * len(given)
        own = given if isinstance(given, tuple) else (given,) * len(stored)
        if len(own) != len(stored):
            raise ValueError(f"it takes {len(stored)} trees, but there are {len(own)} readers")
        readers = tuple(map(_reader_for, stored, own))
        return readers if given is None else given
    if given is None:
        if settings is None:
            raise ValueError(
                "its reader was the user's own, and is not stored. Pass it as reader=."
            )
        return None if settings == NO_READER else Reader.from_config(settings)
    if isinstance(settings, dict) and isinstance(given, Reader):
        check_reads_alike(Reader.from_config(settings), given)
    return given
