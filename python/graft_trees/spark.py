"""Reads and scores a Spark table's sources. The executors need only the light install."""

import functools
import hashlib
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from graft_trees.corpus.columns import tree_column
from graft_trees.readers.samples import sample_tree
from graft_trees.serving.onnx_predictor import OnnxPredictor
from graft_trees.tree import Tree

__all__ = ["predict", "read"]

# Spark's batches have 10,000 rows, whose trees could take more memory than an executor has.
_ROWS_AT_A_TIME = 512
_loaded: dict[str, Any] = {}


def read(frame: Any, reader: Callable[[Any], Tree], column: str, *, like: Any = None) -> Any:
    """Adds the column `tree`, in the corpus's schema, and `error` where there is no tree.

    Args:
        frame: A PySpark DataFrame. The new columns replace any of the same names.
        reader: A `Reader`, or any callable from a source to a `Tree` that can be pickled.
        column: The name of a column of strings or bytes.
        like: For a reader of your own, a source whose tree has the fields of all the others.

    Raises:
        ValueError: If there is no such column, or if `like` is needed.
    """
    fields = sample_tree(reader, like).fields

    def compute(sources: list[Any]) -> tuple[pa.Array, list[str | None]]:
        trees, errors = _read_all(reader, sources)
        for index, tree in enumerate(trees):
            if tree and (problem := _mismatch(tree.fields, fields)):
                trees[index], errors[index] = None, problem
        return tree_column(trees, fields), errors

    return _with_results(frame, column, "tree", tree_column([], fields).type, compute)


def predict(frame: Any, served: Any, column: str, *, like: Any = None) -> Any:
    """Adds the column `prediction`, and `error` where there is none.

    A prediction is the best class if the model has classes, and otherwise its output: a number, an
    array, or for a dict of outputs a struct. Each Python worker loads the model once.

    Args:
        frame: A PySpark DataFrame. The new columns replace any of the same names.
        served: An `OnnxPredictor`; or a `Predictor`, if the executors have TensorFlow.
        column: The name of a column of strings or bytes.
        like: If the model's reader is your own, a source that it can read.

    Raises:
        ValueError: If there is no such column, if `like` is needed, or if the model has a list of
            outputs.
    """
    from pyspark import cloudpickle

    sample = sample_tree(served.reader, like)
    # A list of outputs looks like an output for each node, except in its length.
    if any(len(_predictions(served, [sample] * count)) != count for count in (1, 2)):
        raise ValueError("A column holds one output, or a dict of them, but the model gives a list")
    kind = _arrow_type(_predictions(served, [sample])[0])
    stored = cloudpickle.dumps(served)  # Its reader may be defined in the script or notebook.
    key = hashlib.sha256(stored).hexdigest()

    def compute(sources: list[Any]) -> tuple[pa.Array, list[str | None]]:
        model = _model(key, stored)
        trees, errors = _read_all(model.reader, sources)
        places = [index for index, each in enumerate(errors) if each is None]
        found: list[Any] = [None] * len(sources)
        for index, outcome in zip(
            places, _outcomes(model, [trees[i] for i in places]), strict=True
        ):
            if isinstance(outcome, Exception):
                errors[index] = _message(outcome)
            else:
                found[index] = _plain(outcome)
        return pa.array(found, kind), errors

    return _with_results(frame, column, "prediction", kind, compute)


def _with_results(frame: Any, column: str, name: str, kind: pa.DataType, compute: Any) -> Any:
    from pyspark.sql.pandas.types import from_arrow_schema
    from pyspark.sql.types import StructType

    types = dict(frame.dtypes)
    if types.get(column) not in ("string", "binary"):
        raise ValueError(f"{column!r} must be a column of strings or bytes; the frame has {types}")
    added = from_arrow_schema(pa.schema({name: kind, "error": pa.string()}))
    kept = [index for index, each in enumerate(frame.columns) if each.lower() not in added.names]
    schema = StructType([frame.schema[index] for index in kept] + added.fields)
    return frame.mapInArrow(functools.partial(_batches, column, kept, name, compute), schema)


def _batches(
    column: str, kept: list[int], name: str, compute: Any, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for start in range(0, len(batch), _ROWS_AT_A_TIME):
            # Taken, and not sliced, since Spark would be sent all of a slice's buffers.
            rows = batch.take(np.arange(start, min(start + _ROWS_AT_A_TIME, len(batch))))
            results, errors = compute(rows[column].to_pylist())
            rows = rows.select(kept).append_column(name, results)
            yield rows.append_column("error", pa.array(errors, pa.string()))


def _read_all(reader: Any, sources: list[Any]) -> tuple[list[Any], list[str | None]]:
    trees: list[Any] = [None] * len(sources)
    errors: list[str | None] = [None] * len(sources)
    for index, source in enumerate(sources):
        try:
            if source is None:
                raise ValueError("the source is null")
            trees[index] = reader(source)
        except (ImportError, MemoryError):  # These are faults of the executor, and not of a row.
            raise
        except Exception as error:
            errors[index] = _message(error)
    return trees, errors


@functools.lru_cache(64)
def _mismatch(own: tuple[Any, ...], due: tuple[Any, ...]) -> str | None:
    ours, theirs = ({each for each in fields if each.name != "spans"} for fields in (own, due))
    if ours == theirs:
        return None
    first, second = (
        ", ".join(sorted(f"{x} as {x.dtype}" for x in each)) for each in (ours, theirs)
    )
    return f"its tree has {first}, but the column has {second}; see like="


def _message(error: Exception) -> str:
    """Arrow's strings cannot hold a lone surrogate."""
    return (str(error) or type(error).__name__).encode(errors="backslashreplace").decode()


def _model(key: str, stored: bytes) -> Any:
    """Keeps the latest few models, since a worker outlives its job."""
    from pyspark import TaskContext

    if key not in _loaded:
        for old in list(_loaded)[:-3]:
            del _loaded[old]
        model = pickle.loads(stored)
        if isinstance(model, OnnxPredictor) and (task := TaskContext.get()):
            model = model._with_threads(task.cpus())
        _loaded[key] = model
    return _loaded[key]


def _outcomes(model: Any, trees: list[Tree]) -> list[Any]:
    """If the model refuses some trees, halving finds which."""
    try:
        return _predictions(model, trees) if trees else []
    except ValueError as error:
        if len(trees) == 1:
            return [error]
    return _outcomes(model, trees[: len(trees) // 2]) + _outcomes(model, trees[len(trees) // 2 :])


def _predictions(model: Any, trees: list[Tree]) -> list[Any]:
    return _by_source(model.classify(trees) if model.classes else model(trees))


def _by_source(outputs: Any) -> list[Any]:
    if not isinstance(outputs, dict):
        return list(outputs)
    rows = zip(*map(_by_source, outputs.values()), strict=True)
    return [dict(zip(outputs, row, strict=True)) for row in rows]


def _arrow_type(value: Any) -> pa.DataType:
    if isinstance(value, dict):
        return pa.struct({name: _arrow_type(each) for name, each in value.items()})
    if isinstance(value, list) or np.ndim(value):
        return pa.list_(_arrow_type(value[0]))
    return pa.scalar(value).type


def _plain(value: Any) -> Any:
    """Arrow takes NumPy's scalars and vectors, but no matrices."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) and value.ndim > 1 else value
