"""Runs every spec's native checks on each backend of a runner. Needs no TensorFlow."""

import argparse
import functools
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from specs import SPECS
from support.damaging_runner import DamagingRunner
from support.native_checks import allowing_tensor_float_32
from support.paths import GOLDEN, matching
from support.runner import Runner, listed


def all_checks(cases, only_random=False):
    """Yields `(check, its argument, what to call that in a report)`."""
    for spec in SPECS.values():
        for pattern, check in {} if only_random else spec.golden_checks.items():
            for path in matching(GOLDEN, f"{pattern}.npz"):
                yield check, dict(np.load(path)), path.name
        for checks, seeds in (spec.large_checks, int(not only_random)), (spec.random_checks, cases):
            for check in checks:
                for seed in range(seeds):
                    yield check, np.random.default_rng(seed), f"seed {seed}"


def check_all(runner, backend, cases, launcher=(), connect=Runner, variant=""):
    """`launcher` is a command to run the runner under. A `variant` runs the random checks only."""
    command, checks = [*launcher, runner, backend], list(all_checks(cases, bool(variant)))
    with connect(command) as run:
        for check, argument, label in checks:
            try:
                check(run, argument)
            except Exception:
                name = f"{check.__module__}.{check.__name__}"
                print(f"{name} failed with {label} on {command}", file=sys.stderr)
                raise
    if not variant and (unmatched := set(listed(runner, "operators")) ^ run.called):
        raise SystemExit(f"Listed but never run, or run but not listed: {sorted(unmatched)}")
    print(f"{' '.join(command)}{variant}: {len(checks)} checks agree with the references")


def check_gpu_variants(runner, backend, cases, launcher=()):
    damaging = functools.partial(DamagingRunner, OLD_CARD="1")
    check_all(runner, backend, cases, launcher, damaging, ", after damaged forests")
    with allowing_tensor_float_32():
        rounding = functools.partial(Runner, TF32="1")
        check_all(runner, backend, cases, launcher, rounding, ", with TensorFloat-32")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner")
    parser.add_argument("--cases", type=int, default=60, help="random ones, for each op")
    parser.add_argument("--only", metavar="BACKEND", help="leave out the other backends")
    options = parser.parse_args()
    backends = listed(options.runner, "backends")
    if len(backends) < 2 or not backends[-1].startswith("cuda"):
        raise SystemExit(f"Expected two backends or more, cuda among them, but found {backends}")
    for backend in [options.only] if options.only else backends:
        check_all(options.runner, backend, options.cases)
    check_gpu_variants(options.runner, backends[-1], options.cases // 2)


if __name__ == "__main__":
    main()
