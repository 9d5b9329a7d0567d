"""Runs the cases, and prints a table of their errors."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_graft.exporting.portable import stock_form
from tf_graft.gpu_fallback import gpu_obstacle
from tf_graft.ops.dispatch import native
from tf_graft.ops.pack import pack
from tf_graft.self_check.case import PARENTS, Case

# As a share of the largest value that was expected.
TOLERANCE = 1e-4
# TensorFloat-32 rounds both factors by up to 2**-11, so each term of a product is off by up to
# 2**-10. A gradient passes through several products, and this allows for eight.
TF32_TOLERANCE = 8 * 2**-10


class Mode(NamedTuple):
    device: str
    compiled: bool = False
    tensor_float_32: bool = False

    @property
    def title(self) -> str:
        suffix = " XLA" * self.compiled + " TF32" * self.tensor_float_32
        return self.device.removeprefix("/device:") + suffix


def with_gradients(case: Case) -> Callable[..., list[tf.Tensor]]:
    """Returns a function that gives the case's output, then the gradient of each float."""

    def run(tree: Any, *floats: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(floats)
            output = case.function(tree, *floats)
            loss = tf.reduce_sum(tf.sin(output))
        return [output, *map(tf.convert_to_tensor, tape.gradient(loss, floats))]

    return run


def inputs_of(case: Case) -> list[Any]:
    rng = np.random.default_rng(0)
    tree = pack(PARENTS, PARENTS)[1] if case.packed else tf.constant(PARENTS)
    return [tree, *(tf.constant(rng.normal(0, 0.3, shape), tf.float32) for shape in case.shapes)]


def check(cases: Mapping[str, Case]) -> bool:
    """Prints a row for each case and a column for each device, and returns whether all passed."""
    obstacle = gpu_obstacle()
    faults = [f"The GPU is not used, because {obstacle}"] if obstacle else []
    cpus, gpus = (tf.config.list_logical_devices(kind) for kind in ("CPU", "GPU"))
    gpus = [] if obstacle else gpus
    modes = [Mode(each.name, compiled) for each in cpus + gpus for compiled in (False, True)]
    modes += [Mode(each.name, tensor_float_32=True) for each in gpus]
    limits = f"{TOLERANCE:.0e}" + f", or {TF32_TOLERANCE:.0e} with TF32" * bool(gpus)
    print(f"Largest error against the stock form, in outputs and gradients (limit {limits})")
    _print_row("", [mode.title for mode in modes])
    for title, case in cases.items():
        with tf.device("CPU"), native.replaced_by(stock_form):
            expected = with_gradients(case)(*inputs_of(case))
        cells = []
        for mode in modes:
            cell, fault = _try(case, mode, expected)
            cells.append(cell)
            faults += [f"{title} on {mode.title}: {fault}"] if fault else []
        _print_row(title, cells)
    print(*faults, "failed" if faults else "passed", sep="\n")
    return not faults


def _try(case: Case, mode: Mode, expected: list[tf.Tensor]) -> tuple[str, str]:
    """Returns what the table shows, and what is wrong, if anything is."""
    if mode.compiled and not case.compiles:
        return "-", ""
    tf.config.experimental.enable_tensor_float_32_execution(mode.tensor_float_32)
    try:
        with tf.device(mode.device):
            function = tf.function(with_gradients(case), jit_compile=mode.compiled, autograph=False)
            actual = [each.numpy() for each in function(*inputs_of(case))]
    except tf.errors.OpError as error:
        return "ERROR", f"{type(error).__name__}: {error.message.strip()}"
    worst = np.max(
        [
            np.abs(one - other).max() / np.abs(other).max()
            for one, other in zip(actual, map(np.asarray, expected), strict=True)
        ]
    )
    limit = TF32_TOLERANCE if mode.tensor_float_32 else TOLERANCE
    return (f"{worst:.0e}", "") if worst <= limit else ("WRONG", f"off by {worst:.1e}")


def _print_row(title: str, cells: list[str]) -> None:
    print(f"{title:28}" + "".join(f"{cell:>11}" for cell in cells), flush=True)
