"""The public face: reads sources, and hands their trees on."""

import contextlib
import itertools
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from graft_trees.checks import check_integer
from graft_trees.examples import ListedExamples
from graft_trees.files import local_file
from graft_trees.layout import InputLayout, InputTables
from graft_trees.readers.grammar_records import check_grammars, installed_grammars
from graft_trees.serving.batches import predict
from graft_trees.serving.classes import best_classes, check_classes, require_classes
from graft_trees.serving.lines import importance_by_line
from graft_trees.serving.signature import Signature
from graft_trees.serving.sources import check_readers, holds_several, read_example, read_examples
from graft_trees.serving.unknown_labels import UnknownLabels
from graft_trees.tree import Tree
from graft_trees.vocabularies import with_lists_indexed
from tf_graft.predictor import archive
from tf_graft.predictor.attribution import Attribution
from tf_graft.predictor.company import CompanyCheck
from tf_graft.predictor.forks import check_not_forked, is_forked
from tf_graft.predictor.inputs import declared_layout, declared_names, fitted, tables_by_input
from tf_graft.predictor.runner import Runner, check_class_count
from tf_graft.predictor.specs import reading_of, spec_names, terms_of, typed_names


class Predictor:
    """A model with what reads its input: source text in, predictions out.

    A model that begins with `EmbedNodes` holds its own spec, and needs no other argument. A
    predictor that can be saved can also be pickled. It does not work in a forked process.

    Args:
        model: A Keras model that takes what `Spec.batch` or `tf_graft.trees.batch` gives. Where its
            inputs are dicts, their keys name the trees' fields.
        vocabulary: For a model without `EmbedNodes`, what it was trained with: its `Spec`, or a
            vocabulary in any form that `batch` takes. A tuple has one for each tree of an example.
        reader: A `tf_graft.trees.Reader`, or any callable from a source to a `Tree`; or a tuple
            with one for each tree of an example. By default the spec's. With none, it takes trees.
        inputs: For a subclassed model that takes dicts and has no spec, the `inputs` that it was
            trained with.
        classes: The name for each score of the model's one output; or two names, if it is a
            sigmoid.
        any_grammar: Accept an installed grammar whose kinds of node are not those in training.

    Raises:
        TypeError: If `model` is no Keras model.
        ValueError: If the vocabulary, the reader or its grammar contradicts the model's spec, or
            the classes do not fit its output. By the first call, also if a vocabulary is larger
            than the table which its ids reach.

    Example:

    >>> reader = tf_graft.trees.Reader("python")
    >>> spec = tf_graft.trees.Spec(reader, [reader("x = f(1)")])
    >>> x, forest, _ = tf_graft.layers.EmbedNodes(spec, 3)(inputs := spec.inputs())
    >>> model = keras.Model(inputs, tf_graft.layers.TreePool()([x, forest]))
    >>> tf_graft.Predictor(model)(["y = 2", "g(y)"]).shape
    (2, 3)
    """

    def __init__(
        self,
        model: Any,
        vocabulary: Any = None,
        reader: Any = None,
        *,
        inputs: Any = None,
        classes: Iterable[Any] | None = None,
        any_grammar: bool = False,
    ) -> None:
        import keras  # The package's functions work without it.

        if not isinstance(model, keras.Model):
            raise TypeError(f"model must be a Keras model, got {type(model).__name__}")
        check_not_forked()
        self._model, self._any_grammar = model, any_grammar
        self._vocabulary, self._reader, self._specs = reading_of(model, vocabulary, reader)
        self._inputs, self._terms = declared_names(model) or inputs, terms_of(model)
        if self._inputs is None and not getattr(model, "inputs", None):
            self._inputs = spec_names(self._specs)
        check_readers(self._reader)
        self._ids = with_lists_indexed(self._vocabulary)
        self._fields = typed_names(self._inputs, self._specs)
        self._classes = check_classes(classes)
        if self._classes and getattr(model, "outputs", None):
            check_class_count(model.outputs, self._classes)
        self._grammars = installed_grammars(self._reader)
        for spec in filter(None, self._specs):
            self._grammars |= spec.grammars
        if not any_grammar:
            check_grammars(self._grammars, self._reader)
        self._company = CompanyCheck()
        self._signature: Signature | None = None
        self._unknown = UnknownLabels()
        self._runners: dict[InputLayout, Runner] = {}
        self._attributions: dict[tuple[InputLayout, int | str], Attribution] = {}

    @property
    def model(self) -> Any:
        """The Keras model. Its weights are shared, not copied."""
        return self._model

    @property
    def vocabulary(self) -> Any:
        """The vocabulary as it was given; or the spec's, by the fields' names."""
        return self._vocabulary

    @property
    def reader(self) -> Any:
        """What turns a source into a tree."""
        return self._reader

    @property
    def classes(self) -> list[Any] | None:
        """The names of the classes, in the order of the model's scores, if it was given any."""
        return None if self._classes is None else list(self._classes)

    def __call__(self, sources: Iterable[Any], *, max_nodes: int = 2**15) -> Any:
        """Returns the model's outputs, in its structure and in the order of the sources.

        An output for each tree is one array. An output for each node, packed or padded, is a list
        with an array for each source, without padding. No sources give an empty list.

        Args:
            sources: Texts, bytes, trees or functions; or tuples of those and of NumPy arrays, for
                a model of several inputs.
            max_nodes: Bounds B times N in each batch. A larger tree goes alone.

        Raises:
            ValueError: With its index and the reader's error, if a source cannot be read. Also if
                a tree's outputs depend on the others in its batch.
        """
        structure, outputs = self._predict(sources, max_nodes)
        return (
            tf.nest.pack_sequence_as(structure, outputs)
            if tf.nest.is_nested(structure)
            else outputs[0]
        )

    def classify(self, sources: Iterable[Any], *, max_nodes: int = 2**15) -> list[Any]:
        """Returns the name of each source's best class; or a list of names, one for each node.

        Args:
            sources: Texts, bytes, trees or functions; or tuples of those and of NumPy arrays.
            max_nodes: Bounds B times N in each batch. A larger tree goes alone.

        Raises:
            ValueError: If there are no classes, if a source cannot be read, or if a score is NaN.

        Example:

        >>> spec = tf_graft.trees.Spec(None, examples := [tf_graft.trees.from_brackets("(a b)")])
        >>> x, forest, _ = tf_graft.layers.EmbedNodes(spec, 2)(inputs := spec.inputs())
        >>> head = keras.layers.Dense(1, "sigmoid", bias_initializer="ones")
        >>> model = keras.Model(inputs, head(tf_graft.layers.TreePool()([x, forest])))
        >>> tf_graft.Predictor(model, classes=["no", "yes"]).classify(examples)
        ['yes']
        """
        classes = require_classes(self._classes)
        return best_classes(self._predict(sources, max_nodes)[1], classes)

    def explain(
        self,
        source: Any,
        *,
        output: int | str = 0,
        unit: int | None = None,
        node: int | None = None,
    ) -> Any:
        """Returns `{line: weight}`: each node's `importance`, added up on the line where it begins.

        Lines count from 1, and the weights add up to 1 unless all are 0. A tuple of sources gives a
        tuple of dicts, which add up to 1 together.

        Args:
            source: A text, bytes, a tree or a function; or a tuple of those.
            output: The key of the model's output to explain, or its index in what a call returns.
            unit: The entry of that output's last axis, such as a class. By default the largest.
            node: For an output for each node, the index of the one whose row to explain. By default
                all the rows are summed.

        Raises:
            ValueError: If the source cannot be read, if `output`, `unit` or `node` is out of range,
                or if the model's gradient is not finite. Also if the reader's trees have no spans.

        Example:

        >>> reader = tf_graft.trees.Reader("python")
        >>> inputs = [keras.Input((None,), dtype="int32") for _ in ("labels", "parents")]
        >>> model = keras.Model(inputs, tf_graft.layers.TreeEncoder(9, 4, units=3)(inputs))
        >>> predictor = tf_graft.Predictor(model, tf_graft.trees.vocabulary([reader("x")]), reader)
        >>> list(predictor.explain("x = 1\\n# A comment.\\nf(x)"))
        [1, 3]
        """
        example = read_example(source, self._reader, None, "source")
        trees = [each for each in example if isinstance(each, Tree)]
        if any(tree.spans is None for tree in trees):
            raise ValueError(
                "explain needs each node's line, but this reader's trees have no spans. "
                "importance gives a weight for each node instead."
            )
        weights = importance_by_line(
            trees, self.importance(example, output=output, unit=unit, node=node)
        )
        return weights if holds_several(source) else weights[0]

    def importance(
        self,
        source: Any,
        *,
        output: int | str = 0,
        unit: int | None = None,
        node: int | None = None,
    ) -> Any:
        """Returns each node's weight in a prediction: `[N]`, as `tf_graft.trees.draw` takes it.

        A node counts by the absolute value of gradient times input, summed over the channels of its
        embeddings, features and numeric attributes. A tuple gives an array for each of its trees.

        Args:
            source: A text, bytes, a tree or a function; or a tuple of those.
            output: The key of the model's output to explain, or its index in what a call returns.
            unit: The entry of that output's last axis, such as a class. By default the largest.
            node: For an output for each node, the index of the one whose row to explain. By
                default all the rows are summed.

        Raises:
            ValueError: If the source cannot be read, if `output`, `unit` or `node` is out of range,
                or if the model's gradient is not finite.

        Example:

        >>> reader = tf_graft.trees.Reader("brackets")
        >>> inputs = [keras.Input((None,), dtype="int32") for _ in ("labels", "parents")]
        >>> model = keras.Model(inputs, tf_graft.layers.TreeEncoder(9, 4, units=3)(inputs))
        >>> lookup = tf_graft.trees.vocabulary([reader("(a b)")])
        >>> tf_graft.Predictor(model, lookup, reader).importance("(a b c)").shape
        (3,)
        """
        example = ListedExamples(
            [read_example(source, self._reader, self._terms, "source")], "sources"
        )
        runner, tables = self._runner(example)
        self._unknown.check(example, runner.layout, tables)
        if (key := (runner.layout, output)) not in self._attributions:
            self._attributions[key] = Attribution(runner, output, self._means(runner.layout))
        scores = self._attributions[key].of_nodes(example, tables, unit, node)
        total = sum(each.sum() for each in scores)
        if not np.isfinite(total):
            raise ValueError("The model's gradient is not finite for this source")
        weights = tuple(each / (total or 1) for each in scores)
        return weights if holds_several(source) else weights[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file. It takes the place of an earlier one only once it is whole, and loads.

        Args:
            path: The local file to write.

        Raises:
            ValueError: If the model holds code, such as a lambda, or would not load with the same
                weights.

        Example:

        >>> import tempfile
        >>> reader = tf_graft.trees.Reader("brackets")
        >>> inputs = [keras.Input((None,), dtype="int32") for _ in ("labels", "parents")]
        >>> model = keras.Model(inputs, tf_graft.layers.TreeEncoder(9, 4, units=3)(inputs))
        >>> lookup = tf_graft.trees.vocabulary([reader("(a b)")])
        >>> predictor = tf_graft.Predictor(model, lookup, reader)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     predictor.save(f"{folder}/my.predictor")
        ...     tf_graft.Predictor.load(f"{folder}/my.predictor").reader.language
        'brackets'
        """
        archive.write(path, self._contents_to_save())

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes one ONNX file, which `graft_trees.OnnxPredictor` serves without TensorFlow.

        The file holds the model, the vocabularies, the classes and the settings of a `Reader`. It
        is written only once ONNX Runtime has given the model's outputs. Needs the `onnx` extra.

        Args:
            path: The local file to write.

        Raises:
            ValueError: If ONNX cannot hold the model, if a tree's outputs depend on its batch, or
                if the model does not declare its inputs and the predictor has not been called yet.

        Example:

        >>> import tempfile
        >>> reader = tf_graft.trees.Reader("brackets")
        >>> inputs = [keras.Input((None,), dtype="int32") for _ in ("labels", "parents")]
        >>> labels, forest = tf_graft.layers.Pack()(inputs)
        >>> pooled = tf_graft.layers.TreePool()([keras.layers.Embedding(4, 3)(labels), forest])
        >>> predictor = tf_graft.Predictor(keras.Model(inputs, pooled), ["", "?", "a", "b"], reader)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     predictor.export(f"{folder}/my.onnx")
        ...     graft_trees.OnnxPredictor(f"{folder}/my.onnx")(["(a b)"]).shape
        (1, 3)
        """
        from tf_graft.predictor import onnx_export  # Needs the extra.

        check_not_forked()
        target, layout = local_file(path), declared_layout(self._model, self._vocabulary)
        if self._signature and not (layout and self._signature.suits(layout)):
            layout = self._signature.layout
        if layout is None:
            raise ValueError(
                "The model does not declare its inputs. Call the predictor once first."
            )
        runner = self._checked_runner(layout, tables := tables_by_input(layout, self._ids))
        self._company.before_an_export(runner, tables)
        onnx_export.write(target, runner, self._contents())

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, any_grammar: bool = False) -> "Predictor":
        """Opens what `save` wrote, and runs no code from it.

        Args:
            path: The local file to read.
            any_grammar: Accept an installed grammar whose kinds of node are not those in training.

        Raises:
            ValueError: If the file is damaged, of another kind, or from a later release. With the
                `pip install` that mends it, if the grammar has changed.
            ImportError: With the package's name, if the reader's grammar is not installed.

        Example:

        >>> tf_graft.Predictor.load("absent.predictor")
        Traceback (most recent call last):
        FileNotFoundError: [Errno 2] No such file or directory: 'absent.predictor'
        """
        check_not_forked()
        return cls._from_contents(archive.read(path), any_grammar)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the predictor's file, and beside it the reader, which may be any code."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "predictor")
            archive.write(path, self._contents_to_save()._replace(reader=None))
            return type(self)._unpickled, (path.read_bytes(), self._reader, self._any_grammar)

    @classmethod
    def _unpickled(cls, file: bytes, reader: Any, any_grammar: bool) -> "Predictor":
        if is_forked():
            return object.__new__(_Forked)
        with tempfile.NamedTemporaryFile() as copy:
            Path(copy.name).write_bytes(file)
            return cls._from_contents(archive.read(copy.name)._replace(reader=reader), any_grammar)

    @classmethod
    def _from_contents(cls, saved: archive.Contents, any_grammar: bool) -> "Predictor":
        if not any_grammar:
            check_grammars(saved.grammars, saved.reader)
        options = {"inputs": saved.inputs, "classes": saved.classes, "any_grammar": any_grammar}
        predictor = cls(saved.model, saved.vocabulary, saved.reader, **options)
        predictor._signature, predictor._grammars = saved.signature, saved.grammars
        predictor._company = CompanyCheck(only_warns=saved.may_depend_on_batch)
        return predictor

    def _predict(self, sources: Iterable[Any], max_nodes: int) -> tuple[Any, list[Any]]:
        """Returns the structure of the outputs, and the flat outputs."""
        check_integer("max_nodes", max_nodes, 1)
        if not (read := read_examples(sources, self._reader, self._terms)):
            return [], []
        runner, tables = self._runner(examples := ListedExamples(read, "sources"))
        self._unknown.check(examples, runner.layout, tables)
        self._company.before_a_call(runner, examples, tables)
        return runner.structure, predict(
            runner.outputs, runner.signature, examples, tables, max_nodes
        )

    def _contents_to_save(self) -> archive.Contents:
        check_not_forked()
        if self._signature is None and self._model.built:
            # A model that cannot serve says why when it is called. It can be saved all the same.
            with contextlib.suppress(ValueError):
                if layout := declared_layout(self._model, self._vocabulary):
                    self._signature = Runner(self._model, layout, None).signature
        return self._contents()

    def _contents(self) -> archive.Contents:
        return archive.Contents(
            self._model,
            self._vocabulary,
            self._reader,
            self._inputs,
            self._signature,
            self._classes,
            self._grammars,
            self._company.only_warns,
        )

    def _runner(self, examples: ListedExamples) -> tuple[Runner, InputTables]:
        """Also returns the ids of the inputs' strings."""
        check_not_forked()
        self._check_keys(examples)
        layout, tables = examples.layout(self._ids, self._fields)
        if (layout := fitted(layout, self._model)) not in self._runners:
            runner = self._checked_runner(layout, tables)
            self._runners[layout], self._signature = runner, runner.signature
        return self._runners[layout], tables

    def _checked_runner(self, layout: InputLayout, tables: InputTables) -> Runner:
        runner = Runner(self._model, layout, self._signature)
        runner.check_vocabularies(tables)
        if self._classes:
            runner.check_classes(self._classes)
        return runner

    def _means(self, layout: InputLayout) -> dict[int, Any]:
        specs = dict(zip(layout.trees, itertools.cycle(self._specs)))
        return {
            index: spec.means[field.name]
            for index, (member, field) in enumerate(layout.inputs)
            if (spec := specs.get(member)) and field.name in spec.means
        }

    def _check_keys(self, examples: ListedExamples) -> None:
        trees = [each[0] for each in examples.members if isinstance(each[0], Tree)]
        for keys, tree in zip(declared_names(self._model) or (), trees, strict=False):
            if len(tree) and not set(keys) <= set(names := [each.name for each in tree.fields]):
                raise ValueError(
                    f"The model takes a dict of {keys}, but each source gives {names}. Use those "
                    "keys, or a reader that gives the model's."
                )


class _Forked(Predictor):
    """Raises when it is used. A pool would wait for ever for a task that fails to unpickle."""

    def __getattr__(self, name: str) -> None:
        check_not_forked()
