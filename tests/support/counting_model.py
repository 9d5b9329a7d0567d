"""A stand-in for a predictor, which notes each process that unpickles it."""

import os

import numpy as np

from graft_trees import Reader


class CountingModel:
    reader, classes = Reader("brackets"), None

    def __init__(self, log):
        self.log = log

    def __setstate__(self, state):
        with open(state["log"], "a") as file:
            print(os.getpid(), file=file)

    def __call__(self, trees):
        if any("refused" in each.labels for each in trees):
            raise ValueError("refused")
        return np.float32([*map(len, trees)])
