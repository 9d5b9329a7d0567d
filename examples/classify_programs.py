"""Classifies C programs, and scores the model on a fifth that it has not seen."""

import argparse
from pathlib import Path

import numpy as np

from graft_trees import split
from tf_graft.estimators import Classifier

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with a subfolder of files for each class")
    files = sorted(parser.parse_args().data.glob("*/*"))
    sources = np.array([each.read_bytes() for each in files], object)
    classes = np.array([each.parent.name for each in files])

    known, test = split(sources)
    model = Classifier("c").fit(sources[known], classes[known])
    print(f"test accuracy: {model.score(sources[test], classes[test]):.2%}")
    model.export("programs.onnx")
