"""What the three estimators share: their settings, their reader, and their files."""

import copy
import json
import os
import zipfile
from collections.abc import Callable, Container
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from graft_trees import Reader, Spec, Tree
from graft_trees.checks import check_integer
from graft_trees.files import local_file, replacing
from graft_trees.readers.fullest import fullest_reader, is_read_in_full
from graft_trees.terms import CONSTANTS, IDS, WEIGHTS, Terms
from tf_graft.estimators.examples import Examples, all_trees, in_chunks, read_examples
from tf_graft.predictor import Predictor
from tf_graft.trees.inputs import FieldInput

Self = TypeVar("Self", bound="TreeEstimator")

_DESCRIPTION = "estimator.json"
_SOURCES_AT_A_TIME = 4096


class TreeEstimator(BaseEstimator):
    predictor_: Predictor

    def __init__(
        self,
        language: str | Reader | None = None,
        *,
        epochs: int | None = None,
        seed: int = 0,
        verbose: int = 1,
        strategy: Any = None,
    ) -> None:
        self.language, self.epochs, self.seed = language, epochs, seed
        self.verbose, self.strategy = verbose, strategy

    def explain(self, source: Any) -> dict[int, float]:
        """Returns `{line: weight}`: how much each line counts, to both models. They add up to 1.

        Args:
            source: A text, bytes, a tree or a function.

        Raises:
            ValueError: If the source cannot be read, or if its tree knows no lines.
        """
        check_is_fitted(self)
        return self.predictor_.explain(source)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes one ONNX file, which `graft_trees.OnnxPredictor` serves. Needs the `onnx` extra.

        Args:
            path: The local file to write.
        """
        check_is_fitted(self)
        self.predictor_.export(path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one file, which `load` opens, and `Predictor.load` too. It holds no code.

        Args:
            path: The local file to write.
        """
        check_is_fitted(self)
        settings = self.get_params(deep=False) | {"strategy": None}
        if isinstance(self.language, Reader):
            settings["language"] = self.language.get_config()
        described = {"kind": type(self).__name__, "settings": settings, "found": self._findings()}
        if not (target := local_file(path)).parent.is_dir():
            raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}")
        with replacing(target) as draft:
            self.predictor_.save(draft)
            with zipfile.ZipFile(draft, "a") as archive:
                archive.writestr(_DESCRIPTION, json.dumps(described, default=lambda x: x.item()))

    @classmethod
    def load(cls: type[Self], path: str | os.PathLike[str]) -> Self:
        """Opens what `save` wrote.

        Args:
            path: The local file to read.

        Raises:
            ValueError: If the file is damaged, or holds something else.
        """
        predictor = Predictor.load(path)
        try:
            with zipfile.ZipFile(path) as archive:
                described = json.loads(archive.read(_DESCRIPTION))
        except KeyError:
            described = {"kind": "Predictor"}
        except zipfile.BadZipFile as error:
            raise ValueError(f"cannot load {path}: it is damaged: {error}") from error
        if described["kind"] != cls.__name__:
            raise ValueError(f"cannot load {path}: {described['kind']}.load opens it")
        estimator = cls(**described["settings"])
        if isinstance(estimator.language, dict):
            estimator.language = Reader.from_config(estimator.language)
        estimator.predictor_ = predictor
        estimator._restore(described["found"])
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        # A strategy belongs to its process.
        return super().__getstate__() | {"strategy": None}

    def __sklearn_clone__(self: Self) -> Self:
        # scikit-learn would copy the strategy, which cannot be copied. A shallow copy has none.
        return BaseEstimator.__sklearn_clone__(copy.copy(self)).set_params(strategy=self.strategy)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _findings(self) -> dict[str, Any]:
        """What `fit` found beside the predictor, as plain data."""
        return {name: x for name, x in vars(self).items() if name[-1] == "_" and type(x) is dict}

    def _restore(self, findings: dict[str, Any]) -> None:
        for name, value in findings.items():
            setattr(self, name, value)

    def _reader(self) -> Reader | None:
        if isinstance(self.language, Reader | None):
            return self.language
        if not isinstance(self.language, str):
            raise TypeError(f"language must be a name or a Reader, got {self.language!r:.80}")
        return fullest_reader(self.language)

    def _examples(
        self,
        sources: Any,
        targets: Any = None,
        groups: Any = None,
        check_targets: Callable[[Any], NDArray[Any] | None] = np.asarray,
        **options: Any,
    ) -> Examples:
        reader, seed = self._reader(), check_integer("seed", self.seed, 0, 2**31 - 1)
        if self.epochs is not None:
            check_integer("epochs", self.epochs, 1)
        examples = read_examples(
            sources,
            targets,
            groups,
            reader=reader,
            verbose=self.verbose,
            check_targets=check_targets,
            seed=seed,
            **options,
        )
        if (
            reader
            and isinstance(self.language, str)
            and not is_read_in_full(reader, examples.trees)
        ):
            raise ValueError(
                f'The language {reader.language!r} is read with detail="{reader.detail}", but some '
                "of these trees were not. Give the Reader that read them in place of the "
                "language's name."
            )
        return examples

    def _spec(self, trees: list[Tree], min_count: int) -> Spec:
        """Trees without numbers need only their labels; their other strings are among the terms."""
        fields = [x for x in trees[0].fields if x.kind != "parents" and x.name != "spans"]
        has_numbers = any(each.kind == "numbers" for each in fields)
        names = [each.name for each in fields] if has_numbers else ["labels"]
        return Spec(self._reader(), trees, fields=names, min_count=min_count, max_size=2**15)

    def _outputs(self, sources: Any) -> NDArray[np.float32]:
        check_is_fitted(self)
        outputs, done = [np.empty((0, *self.predictor_.model.output.shape[1:]), np.float32)], 0
        for chunk in in_chunks(sources, _SOURCES_AT_A_TIME):
            outputs.append(self.predictor_(all_trees(chunk, self.predictor_.reader, 0, done)))
            done += len(chunk)
        return np.concatenate(outputs)


def term_inputs(terms: Terms, names: Container[str] = (IDS, WEIGHTS)) -> dict[str, Any]:
    forms = {
        IDS: (terms.per_node, "int32"),
        WEIGHTS: (terms.per_node, "float32"),
        CONSTANTS: (1, "float32"),
    }
    return {
        name: FieldInput(name, (None, None, width), dtype).output
        for name, (width, dtype) in forms.items()
        if name in names
    }
