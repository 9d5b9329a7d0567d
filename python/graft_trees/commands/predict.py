"""Prints a model's prediction for each file, or for each function."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from graft_trees.commands.output import show, show_json
from graft_trees.commands.source_files import Piece, files_in, of_language, read_files
from graft_trees.readers.reader import Reader
from graft_trees.serving.onnx_predictor import OnnxPredictor
from graft_trees.tree import Tree

PIECES_AT_A_TIME = 512


def run(options: argparse.Namespace) -> bool:
    """Goes on past a file that cannot be read, and fails at the end."""
    files, model = files_in(options.paths), open_model(options.model)
    files = of_language(files, model.reader.language, options.paths)
    pending: list[Piece] = []
    has_read_all = True
    for count, pieces in enumerate(read_files(model.reader, files, options.functions), 1):
        has_read_all &= pieces is not None
        pending += pieces or []
        if pending and (len(pending) >= PIECES_AT_A_TIME or count == len(files)):
            _report(model, pending, options)
            pending = []
    return has_read_all


def open_model(path: Path) -> OnnxPredictor:
    model = OnnxPredictor(path)
    if not isinstance(model.reader, Reader):
        raise ValueError(f"{path} holds no model that reads one source")
    return model


def outputs_of(model: OnnxPredictor, trees: list[Tree]) -> Any:
    if not isinstance(outputs := model(trees), np.ndarray):
        raise ValueError("the model must have one output, with a row for each source")
    return outputs


def _report(model: OnnxPredictor, pieces: list[Piece], options: argparse.Namespace) -> None:
    trees = [each.tree for each in pieces]
    predictions = model.classify(trees) if model.classes else outputs_of(model, trees).tolist()
    for piece, prediction in zip(pieces, predictions, strict=True):
        if options.json:
            show_json(path=str(piece.path), line=piece.start[0], prediction=prediction)
        else:
            shown = f"{prediction:.7g}" if isinstance(prediction, float) else prediction
            show([piece.place if options.functions else piece.path, shown])
