"""Learns classes or numbers from sources, and writes the model as one ONNX file."""

import argparse
import importlib
import os
import tempfile

from graft_trees.commands.output import show, tell
from graft_trees.commands.training_data import read_data
from graft_trees.files import local_file


def run(options: argparse.Namespace) -> bool:
    options.regress |= options.log
    _check_output(options)
    language, trees, targets, groups = read_data(options)
    if not len(trees):
        raise ValueError(f"{options.data} holds no source that can be read")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Only now, since TensorFlow takes seconds to load. A missing extra must show before training.
    estimators = importlib.import_module("tf_graft.estimators")
    importlib.import_module("tf_graft.predictor.onnx_export")
    if options.regress:
        model = estimators.Regressor(language, log=options.log, seed=options.seed)
    else:
        model = estimators.Classifier(language, seed=options.seed)
    model.fit(trees, targets, groups)
    if not options.regress:  # A class that is spelled in two ways shows here.
        tell(f"learned {len(model.classes_)} classes: {model.classes_.tolist()!r:.400}")
    tell(f"writing {options.output}")
    model.export(options.output)
    measure = "R2 of logarithms" if options.log else "R2" if options.regress else "accuracy"
    scores = "{model:.3f} (linear model alone: {linear:.3f}; constant guess: {constant:.3f})"
    show([f"held-out {measure}: {scores.format(**model.held_out_scores_)}"])
    return True


def _check_output(options: argparse.Namespace) -> None:
    """Finds out before training whether the model can be written."""
    target = local_file(options.output)
    if target == options.data.resolve():
        raise ValueError(f"the model would overwrite its data, {options.data}")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise OSError(f"cannot write into {target.parent}: {error.strerror}") from None
