"""The public face: reads sources, and hands their trees on."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from graft_trees.checks import check_integer
from graft_trees.labels import ids_of
from graft_trees.serving.lines import shares_by_line
from graft_trees.tree import Tree
from tf_graft.predictor import archive
from tf_graft.predictor.attribution import Attribution
from tf_graft.predictor.inputs import Layout, layout_of
from tf_graft.predictor.runner import Runner


class Predictor:
    """A model with its vocabulary and reader: source text in, predictions out.

    Args:
        model: A Keras model that takes the inputs which `tf_graft.trees.batch` gives.
        vocabulary: The one that it was trained with, or `None` if it takes features only.
        reader: A `tf_graft.trees.Reader`, or any callable from a source to a `Tree`.

    Example:

    >>> reader = tf_graft.trees.Reader("python")
    >>> lookup = tf_graft.trees.vocabulary([reader("x = f(1)")])
    >>> inputs = [keras.Input((None,), dtype="int32") for _ in ("labels", "parents")]
    >>> model = keras.Model(inputs, tf_graft.layers.TreeEncoder(9, 4, units=3)(inputs))
    >>> tf_graft.Predictor(model, lookup, reader)(["y = 2", "g(y)"]).shape
    (2, 3)
    """

    def __init__(self, model: Any, vocabulary: Any, reader: Callable[[Any], Tree]) -> None:
        import keras  # The package's functions work without it.

        if not isinstance(model, keras.Model):
            raise TypeError(f"model must be a Keras model, got {type(model).__name__}")
        if vocabulary is not None:
            ids_of(vocabulary)
        if not callable(reader):
            raise TypeError(f'reader must be callable, as trees.Reader("c") is; got {reader!r}')
        self._model, self._vocabulary, self._reader = model, vocabulary, reader
        self._runners: dict[Layout, Runner] = {}
        self._attributions: dict[tuple[Layout, int | str], Attribution] = {}

    @property
    def model(self) -> Any:
        """The Keras model. Its weights are shared, not copied."""
        return self._model

    @property
    def vocabulary(self) -> Any:
        """The `StringLookup`, or `None`."""
        return self._vocabulary

    @property
    def reader(self) -> Callable[[Any], Tree]:
        """What turns a source into a tree."""
        return self._reader

    def __call__(self, sources: Iterable[Any], *, max_nodes: int = 2**15) -> Any:
        """Returns the model's outputs, in its structure and in the order of the sources.

        An output for each tree is one array. An output for each node, packed or padded, is a list
        with an array for each source, without padding. No sources give an empty list.

        Args:
            sources: Texts, bytes or trees; or tuples of those, for a model of several trees.
            max_nodes: Bounds B times N in each batch. A larger tree goes alone.

        Raises:
            ValueError: With its index and the reader's error, if a source cannot be read.
        """
        if isinstance(sources, str | bytes | dict | os.PathLike | Tree):
            raise TypeError("sources must hold several sources; put a single one in a list")
        check_integer("max_nodes", max_nodes, 1)
        examples = [self._read(each, f"sources[{index}]") for index, each in enumerate(sources)]
        return self._runner(examples[0]).run(examples, max_nodes) if examples else []

    def explain(self, source: Any, *, output: int | str = 0, unit: int | None = None) -> Any:
        """Returns `{line: share}`: each node's `importance`, added up on the line where it begins.

        Lines count from 1, and the shares add up to 1 unless all are 0. A tuple of sources gives a
        tuple of dicts, which add up to 1 together. The arguments are those of `importance`.

        Example:

        >>> reader = tf_graft.trees.Reader("python")
        >>> inputs = [keras.Input((None,), dtype="int32") for _ in ("labels", "parents")]
        >>> model = keras.Model(inputs, tf_graft.layers.TreeEncoder(9, 4, units=3)(inputs))
        >>> predictor = tf_graft.Predictor(model, tf_graft.trees.vocabulary([reader("x")]), reader)
        >>> list(predictor.explain("x = 1\\n# A comment.\\nf(x)"))
        [1, 3]
        """
        example = self._read(source, "source")
        if any(tree.spans is None for tree in example):
            raise ValueError(
                "explain needs each node's line, but this reader's trees have no spans. "
                "importance gives a share for each node instead."
            )
        shares = shares_by_line(example, self.importance(example, output=output, unit=unit))
        return shares if isinstance(source, tuple) else shares[0]

    def importance(self, source: Any, *, output: int | str = 0, unit: int | None = None) -> Any:
        """Returns each node's share in a prediction: `[N]`, as `tf_graft.trees.draw` takes it.

        A node counts by the absolute value of gradient times input, summed over the channels of its
        label's embedding and of its features. A tuple of sources gives a tuple of arrays.

        Args:
            source: A text, bytes or a tree; or a tuple of those.
            output: The key of the model's output to explain, or its index in what a call returns.
            unit: The entry of that output's last axis, such as a class. By default the largest.

        Example:

        >>> reader = tf_graft.trees.Reader("brackets")
        >>> inputs = [keras.Input((None,), dtype="int32") for _ in ("labels", "parents")]
        >>> model = keras.Model(inputs, tf_graft.layers.TreeEncoder(9, 4, units=3)(inputs))
        >>> lookup = tf_graft.trees.vocabulary([reader("(a b)")])
        >>> tf_graft.Predictor(model, lookup, reader).importance("(a b c)").shape
        (3,)
        """
        example = self._read(source, "source")
        runner = self._runner(example)
        if (key := (runner.layout, output)) not in self._attributions:
            self._attributions[key] = Attribution(runner, output)
        scores = self._attributions[key].of_nodes(example, unit)
        total = sum(each.sum() for each in scores)
        if not np.isfinite(total):
            raise ValueError("The model's gradient is not finite for this source")
        shares = tuple(each / (total or 1) for each in scores)
        return shares if isinstance(source, tuple) else shares[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file. It takes the place of an earlier one only once it is whole, and loads.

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
        archive.write(path, self._model, self._vocabulary, self._reader)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Predictor":
        """Opens what `save` wrote, and runs no code from it.

        Raises:
            ValueError: If the file is damaged, of another kind, or from a later release.
            ImportError: With the package's name, if the reader's grammar is not installed.

        Example:

        >>> tf_graft.Predictor.load("absent.predictor")
        Traceback (most recent call last):
        FileNotFoundError: [Errno 2] No such file or directory: 'absent.predictor'
        """
        return cls(*archive.read(path))

    def _read(self, source: Any, name: str) -> tuple[Tree, ...]:
        if isinstance(source, tuple) and source:
            return tuple(self._tree(each, f"{name}[{side}]") for side, each in enumerate(source))
        return (self._tree(source, name),)

    def _tree(self, source: Any, name: str) -> Tree:
        if isinstance(source, Exception):  # As `Reader.map` gives for a source that it cannot read.
            raise ValueError(f"cannot read {name}: {source}") from source
        try:
            tree = source if isinstance(source, Tree) else self._reader(source)
        except (SyntaxError, TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"cannot read {name}: {error}") from error
        if not isinstance(tree, Tree):
            raise TypeError(f"reader must give a Tree, but for {name} it gave {tree!r:.80}")
        return tree

    def _runner(self, example: tuple[Tree, ...]) -> Runner:
        if (layout := layout_of(example)) not in self._runners:
            self._runners[layout] = Runner(self._model, self._vocabulary, layout)
        return self._runners[layout]
