"""Counts a training step's waits, launches and products, through the emulated GPU's OpKernels."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.runner import Runner
from support.training_step import BLOCKS, Step, syntax_trees

MOST_WAITS, MOST_LAUNCHES = 0, 150
# Filter blocks for each node in a product. Without the saving on leaves and only children it is 3.
MOST_BLOCKS = 2.25
MODELS = {
    "plain": {},
    "normalised": {"normalised": True},
    "shared": {"shared": True},
    "shared and normalised": {"shared": True, "normalised": True},
}
# The trees, the width, and the runner's variables. The emulation is too slow to run a large step.
SIZES = [(128, 8, {}), (128, 128, {"PLAN_ONLY": "1"}), (31 * 256, 128, {"PLAN_ONLY": "1"})]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner")
    command, missed = [parser.parse_args().runner, "cuda-kernel"], False
    for count, width, variables in SIZES:
        labels, parents = syntax_trees(count)
        nodes = (parents >= -1).sum()
        print(f"{nodes:,} nodes of width {width}{', by plan' * bool(variables)}")
        with Runner(command, **variables) as run:
            for title, options in MODELS.items():
                step = Step(run, labels, parents, width, **options)
                # A convolution has one product forward, and two backward.
                blocks = step.multiplications / (3 * BLOCKS * nodes * width**2)
                counts = f"{step.waits:3} waits{step.launches:5} launches{blocks:6.2f} blocks"
                print(f"  {title:22}{counts}")
                missed |= not 0 < blocks <= MOST_BLOCKS
                missed |= step.waits > MOST_WAITS or not 0 < step.launches <= MOST_LAUNCHES
    if missed:
        raise SystemExit(
            f"A step may have {MOST_WAITS} waits, {MOST_LAUNCHES} launches, and {MOST_BLOCKS} "
            "filter blocks for each node"
        )


if __name__ == "__main__":
    main()
