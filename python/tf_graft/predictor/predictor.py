"""The public face: reads sources, and hands their trees on."""

import contextlib
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from graft_trees.checks import check_integer
from graft_trees.examples import ListedExamples
from graft_trees.files import local_file
from graft_trees.layout import InputLayout, InputTables
from graft_trees.serving.batches import predict
from graft_trees.serving.lines import shares_by_line
from graft_trees.serving.signature import Signature
from graft_trees.serving.sources import check_readers, read_example, read_examples
from graft_trees.serving.unknown_labels import UnknownLabels
from graft_trees.tree import Tree
from graft_trees.vocabularies import is_one_for_each_tree, tables_of
from tf_graft.predictor import archive
from tf_graft.predictor.attribution import Attribution
from tf_graft.predictor.inputs import declared_layout, declared_names, fitted
from tf_graft.predictor.runner import Runner


class Predictor:
    """A model with its vocabulary and reader: source text in, predictions out.

    Args:
        model: A Keras model that takes the inputs which `tf_graft.trees.batch` gives. Where its
            inputs are dicts, their keys name the trees' fields.
        vocabulary: The one that it was trained with, in any form that `batch` takes, or `None` if
            it takes no strings.
        reader: A `tf_graft.trees.Reader`, or any callable from a source to a `Tree`; or a tuple
            with one for each tree of an example.
        inputs: For a subclassed model that takes dicts, the `inputs` that it was trained with.

    Raises:
        TypeError: If `model` is no Keras model.
        ValueError: By the first call, if a vocabulary is larger than the table which its ids reach.

    Example:

    >>> reader = tf_graft.trees.Reader("python")
    >>> lookup = tf_graft.trees.vocabulary([reader("x = f(1)")])
    >>> inputs = [keras.Input((None,), dtype="int32") for _ in ("labels", "parents")]
    >>> model = keras.Model(inputs, tf_graft.layers.TreeEncoder(9, 4, units=3)(inputs))
    >>> tf_graft.Predictor(model, lookup, reader)(["y = 2", "g(y)"]).shape
    (2, 3)
    """

    def __init__(self, model: Any, vocabulary: Any, reader: Any, *, inputs: Any = None) -> None:
        import keras  # The package's functions work without it.

        if not isinstance(model, keras.Model):
            raise TypeError(f"model must be a Keras model, got {type(model).__name__}")
        tables_of(vocabulary, len(vocabulary) if is_one_for_each_tree(vocabulary) else 1)
        check_readers(reader)
        self._model, self._vocabulary, self._reader = model, vocabulary, reader
        self._inputs = declared_names(model) or inputs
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
        """The vocabulary, in the form in which it was given."""
        return self._vocabulary

    @property
    def reader(self) -> Any:
        """What turns a source into a tree."""
        return self._reader

    def __call__(self, sources: Iterable[Any], *, max_nodes: int = 2**15) -> Any:
        """Returns the model's outputs, in its structure and in the order of the sources.

        An output for each tree is one array. An output for each node, packed or padded, is a list
        with an array for each source, without padding. No sources give an empty list.

        Args:
            sources: Texts, bytes or trees; or tuples of those and of NumPy arrays, for a model
                of several inputs.
            max_nodes: Bounds B times N in each batch. A larger tree goes alone.

        Raises:
            ValueError: With its index and the reader's error, if a source cannot be read.
        """
        check_integer("max_nodes", max_nodes, 1)
        if not (read := read_examples(sources, self._reader)):
            return []
        runner, tables = self._runner(examples := ListedExamples(read, "sources"))
        self._unknown.check(examples, runner.layout, tables)
        outputs = predict(runner.outputs, runner.signature, examples, tables, max_nodes)
        if not tf.nest.is_nested(runner.structure):
            return outputs[0]
        return tf.nest.pack_sequence_as(runner.structure, outputs)

    def explain(
        self,
        source: Any,
        *,
        output: int | str = 0,
        unit: int | None = None,
        node: int | None = None,
    ) -> Any:
        """Returns `{line: share}`: each node's `importance`, added up on the line where it begins.

        Lines count from 1, and the shares add up to 1 unless all are 0. A tuple of sources gives a
        tuple of dicts, which add up to 1 together.

        Args:
            source: A text, bytes or a tree; or a tuple of those.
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
        example = read_example(source, self._reader, "source")
        trees = [each for each in example if isinstance(each, Tree)]
        if any(tree.spans is None for tree in trees):
            raise ValueError(
                "explain needs each node's line, but this reader's trees have no spans. "
                "importance gives a share for each node instead."
            )
        shares = shares_by_line(
            trees, self.importance(example, output=output, unit=unit, node=node)
        )
        return shares if isinstance(source, tuple) else shares[0]

    def importance(
        self,
        source: Any,
        *,
        output: int | str = 0,
        unit: int | None = None,
        node: int | None = None,
    ) -> Any:
        """Returns each node's share in a prediction: `[N]`, as `tf_graft.trees.draw` takes it.

        A node counts by the absolute value of gradient times input, summed over the channels of its
        embeddings, features and numeric attributes. A tuple gives an array for each of its trees.

        Args:
            source: A text, bytes or a tree; or a tuple of those.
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
        example = ListedExamples([read_example(source, self._reader, "source")], "sources")
        runner, tables = self._runner(example)
        self._unknown.check(example, runner.layout, tables)
        if (key := (runner.layout, output)) not in self._attributions:
            self._attributions[key] = Attribution(runner, output)
        scores = self._attributions[key].of_nodes(example, tables, unit, node)
        total = sum(each.sum() for each in scores)
        if not np.isfinite(total):
            raise ValueError("The model's gradient is not finite for this source")
        shares = tuple(each / (total or 1) for each in scores)
        return shares if isinstance(source, tuple) else shares[0]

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
        if self._signature is None and self._model.built:
            # A model that cannot serve says why when it is called. It can be saved all the same.
            with contextlib.suppress(ValueError):
                if layout := declared_layout(self._model, self._vocabulary):
                    self._signature = Runner(self._model, layout, None).signature
        parts = self._model, self._vocabulary, self._reader, self._inputs, self._signature
        archive.write(path, archive.Contents(*parts))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes one ONNX file, which `graft_trees.OnnxPredictor` serves without TensorFlow.

        The file holds the model, the vocabularies, and the settings of a `Reader`. It is written
        only once ONNX Runtime has given the model's outputs. Needs the `onnx` extra.

        Args:
            path: The local file to write.

        Raises:
            ValueError: If ONNX cannot hold the model, or the model does not declare its inputs and
                the predictor has not been called yet.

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

        target, layout = local_file(path), declared_layout(self._model, self._vocabulary)
        if self._signature and not (layout and self._signature.suits(layout)):
            layout = self._signature.layout
        if layout is None:
            raise ValueError(
                "The model does not declare its inputs. Call the predictor once first."
            )
        runner = Runner(self._model, layout, self._signature)
        tables = tables_of(self._vocabulary, len(layout.trees))
        owners = dict(zip(layout.trees, tables, strict=True))
        strings = (
            (i, *each) for i, each in enumerate(layout.inputs) if each.field.kind == "strings"
        )
        runner.check_vocabularies({i: owners[member][field.name] for i, member, field in strings})
        onnx_export.write(target, runner, self._reader, tables)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Predictor":
        """Opens what `save` wrote, and runs no code from it.

        Args:
            path: The local file to read.

        Raises:
            ValueError: If the file is damaged, of another kind, or from a later release.
            ImportError: With the package's name, if the reader's grammar is not installed.

        Example:

        >>> tf_graft.Predictor.load("absent.predictor")
        Traceback (most recent call last):
        FileNotFoundError: [Errno 2] No such file or directory: 'absent.predictor'
        """
        saved = archive.read(path)
        predictor = cls(saved.model, saved.vocabulary, saved.reader, inputs=saved.inputs)
        predictor._signature = saved.signature
        return predictor

    def _runner(self, examples: ListedExamples) -> tuple[Runner, InputTables]:
        """Also returns the ids of the inputs' strings."""
        self._check_keys(examples)
        layout, tables = examples.layout(self._vocabulary, self._inputs)
        if (layout := fitted(layout, self._model)) not in self._runners:
            runner = Runner(self._model, layout, self._signature)
            runner.check_vocabularies(tables)
            self._runners[layout], self._signature = runner, runner.signature
        return self._runners[layout], tables

    def _check_keys(self, examples: ListedExamples) -> None:
        trees = [each[0] for each in examples.members if isinstance(each[0], Tree)]
        for keys, tree in zip(declared_names(self._model) or (), trees, strict=False):
            if len(tree) and not set(keys) <= set(names := [each.name for each in tree.fields]):
                raise ValueError(
                    f"The model takes a dict of {keys}, but each source gives {names}. Use those "
                    "keys, or a reader that gives the model's."
                )
