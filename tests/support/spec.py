"""What the generic tests need to know of an op family. Each module of `specs` holds one `SPEC`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from support.layer_samples import MASK


class RawOp(NamedTuple):
    """A registered op."""

    # reference(outputs, **arguments) returns the right outputs, and fails where the op should have
    # refused its arguments. It may look at the op's `outputs` where several are right.
    reference: Callable
    # The inputs with a row for each node, apart from the tree and its mask.
    per_node: Sequence[str] = ()
    # tolerance(arguments), relative to the largest value.
    tolerance: Callable = lambda arguments: 1e-5
    # False if only graphs that an earlier release saved hold the op.
    is_emitted: bool = True


class Call(NamedTuple):
    """A small call of a public function: `function(*floats, *others)` returns one tensor."""

    function: Callable
    floats: Sequence
    others: Sequence = ()
    # What the error says, if XLA cannot compile the call.
    xla_error: str | None = None


class LayerCase(NamedTuple):
    """`make()` returns a layer, which is called on `inputs`."""

    make: Callable
    inputs: Sequence
    # The first output's mask: without `mask` on the first input, and with it.
    masks_out: Sequence
    mask: Sequence = MASK
    # Whether the output has the policy's dtype, and not the input's.
    casts: bool = True
    # The output's dtype, if it holds integers. Nothing below such a layer can learn.
    dtype: str | None = None


@dataclass(frozen=True, kw_only=True)
class Spec:
    # By registered name.
    raw_ops: dict[str, RawOp]
    # With two orders of gradients, these must reach all of `raw_ops`.
    calls: dict[str, Call]
    # Whether XLA calls the native kernels, instead of lowering the ops to its own.
    custom_call: bool
    # on_tree(nodes, tree, tree_format=...) calls the family. `nodes` holds ones, in one channel,
    # and `tree` may be a packed forest.
    on_tree: Callable | None = None

    layers: dict[str, LayerCase]
    # head(nodes, labels, parents) returns `[B, F]`, and so joins the model that holds every layer.
    head: Callable | None = None
    # packed_head(nodes, labels, forest) does the same for the packed model.
    packed_head: Callable | None = None

    # For the native runner. check(run, rng) is called with many seeds if random, and once if large.
    random_checks: Sequence[Callable]
    large_checks: Sequence[Callable] = ()
    # check(run, case) is called with each golden file whose stem matches the key.
    golden_checks: dict[str, Callable] = field(default_factory=dict)
