"""Works out which axes of a model's outputs count nodes, without running the model.

The model is traced twice with every size fixed, each at a value of its own. TensorFlow's shape
inference then carries those values to the outputs, where they can be recognised.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from graft_trees.batching import SMALLEST_WIDTH
from graft_trees.layout import InputLayout
from graft_trees.serving.signature import OutputAxes
from tf_graft.library import library
from tf_graft.ops.dispatch import native
from tf_graft.ops.forest import section_sizes

# Unlike any real batch's, since a tf.function within the model keeps its traces by their shapes.
_BATCH_SIZES = 10_007, 10_009
_SHARED_ROWS = 9_973


def output_axes(
    call: Callable[[Sequence[Any]], Any], layout: InputLayout, varies_arrays: bool
) -> tuple[OutputAxes, ...]:
    """Describes the flattened outputs.

    Args:
        call: Takes a tensor for each input.
        layout: The inputs.
        varies_arrays: Whether an array beside the trees, if its length is open, may have any.
    """
    widest = max(SMALLEST_WIDTH, layout.members + 3)
    # Each of these pairs holds a size in the first trace and in the second.
    widths = [(widest - member, widest - member - 1) for member in range(layout.members)]
    rows = [tuple(map(_packed_rows, _BATCH_SIZES, each)) for each in widths]
    traces = []
    for turn, batch in enumerate(_BATCH_SIZES):
        specs = []
        for member, field in layout.inputs:
            is_open = field.shape[:1] == (None,) and (varies_arrays or field.kind != "array")
            shape = (widths[member][turn], *field.row) if is_open else field.shape
            specs.append(tf.TensorSpec([batch, *shape], field.dtype))
        traces.append(_output_shapes(call, specs))
    found = []
    for index, shapes in enumerate(zip(*traces, strict=True)):
        first, *later = list(zip(*shapes, strict=True)) or [()]
        if (_SHARED_ROWS, _SHARED_ROWS) in (first, *later):
            raise ValueError(
                f"The model's output {index} has a row for each distinct subtree. End it in "
                "Unshare, which gives a row for each node."
            )
        if first not in (*rows, _BATCH_SIZES, (None, None)) or set(later) & set(rows):
            raise ValueError(
                f"The model's output {index} must have a row for each tree or for each packed "
                "node, and no other axis of packed nodes"
            )
        padded = tuple(widths.index(each) if each in widths else None for each in later)
        found.append(
            OutputAxes(
                rows.index(first) if first in rows else None,
                padded if any(one != other for one, other in later) else None,
                is_inferred=(None, None) not in later,
            )
        )
    return tuple(found)


def _packed_rows(batch: int, width: int) -> int:
    return batch * width - 1


def _output_shapes(
    call: Callable[[Sequence[Any]], Any], specs: list[tf.TensorSpec]
) -> list[Sequence[int | None]]:
    with native.replaced_by(_with_fixed_rows):
        traced = tf.function(lambda *x: call(x), autograph=False).get_concrete_function(*specs)
    shapes = [each.shape for each in tf.nest.flatten(traced.structured_outputs)]
    return [[None, None] if each.rank is None else each.as_list() for each in shapes]


def _with_fixed_rows(name: str) -> Any:
    fixing = {"graft_build_forest": _build_forest, "graft_share": _share}
    return fixing.get(name) or getattr(library, name)


def _share(*args: Any, **kwargs: Any) -> Any:
    """Makes the number of distinct subtrees recognisable."""
    firsts, trimmed, whole, starts = library.graft_share(*args, **kwargs)
    firsts.set_shape([_SHARED_ROWS])
    starts.set_shape([2, _SHARED_ROWS + 1])
    return firsts, trimmed, whole, starts


def _build_forest(*args: Any, **kwargs: Any) -> Any:
    """The number of real nodes depends on the data, so shape inference has to be told one."""
    words, layout, rows = library.graft_build_forest(*args, **kwargs)
    if layout.shape.rank == 3 and layout.shape.is_fully_defined():
        batch, width, _ = layout.shape
        rows.set_shape([_packed_rows(batch, width)])
        words.set_shape([sum(section_sizes(batch, rows.shape[0]))])
    return words, layout, rows
