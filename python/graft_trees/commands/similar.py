"""Lists the pairs of functions that are most alike."""

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graft_trees.checks import check_integer
from graft_trees.commands import source_files
from graft_trees.commands.output import progress, show, show_json
from graft_trees.commands.predict import PIECES_AT_A_TIME, open_model, outputs_of
from graft_trees.commands.source_files import Piece
from graft_trees.readers.fullest import fullest_reader
from graft_trees.readers.grammar_packages import plain_name
from graft_trees.serving.onnx_predictor import OnnxPredictor
from graft_trees.terms import Terms
from graft_trees.tree import Tree, trusted_tree

_SKETCH_SIZE, _ROWS_AT_A_TIME = 1024, 512
# Cosines are compared to four decimals, so that rounding errors do not order exact copies.
_STEPS = 10_000


def run(options: argparse.Namespace) -> bool:
    top = check_integer("--top", options.top, 1)
    files = source_files.files_in(options.paths)
    if model := options.model and open_model(options.model):
        reader = model.reader
        if plain_name(options.language or reader.language) != plain_name(reader.language):
            raise ValueError(f"{options.model} reads {reader.language}, not {options.language}")
    else:
        language = options.language or source_files.language_of(files, source_files.PROGRAMS)
        reader = fullest_reader(language)
    files = source_files.of_language(files, reader.language, options.paths)
    pieces = [
        each._replace(tree=_without_spans(each.tree))
        for found in source_files.read_files(reader, files, functions=True)
        for each in found or ()
    ]
    if len(pieces) < 2:
        raise ValueError(f"found {len(pieces)} functions, but a pair needs two")
    # Of pairs that are equally alike, the larger ones are the more worth knowing.
    pieces.sort(key=lambda each: -len(each.tree))
    vectors = _unit_vectors([each.tree for each in pieces], model)
    for similarity, *pair in most_alike(vectors, pieces, top):
        first, second = (each.place for each in sorted(pair, key=lambda each: each[:2]))
        if options.json:
            show_json(first=first, second=second, similarity=similarity)
        else:
            show([f"{similarity:.4f}", first, second])
    return True


def most_alike(vectors: NDArray[Any], pieces: list[Piece], top: int) -> list[tuple[Any, ...]]:
    """Returns cosines with their pieces, best first. No function is paired with one inside it."""
    files = np.unique([str(each.path) for each in pieces], return_inverse=True)[1]
    firsts, lasts = (np.array([(each.start, each.end) for each in pieces]) @ [2**32, 1]).T
    best: list[tuple[float, int, int]] = []
    floor = -np.inf
    for start in progress(range(0, len(vectors), _ROWS_AT_A_TIME), "comparing"):
        stop = start + _ROWS_AT_A_TIME
        for row, cosines in enumerate(vectors[start:stop] @ vectors[:stop].T, start):
            near = np.flatnonzero(cosines[:row] > floor)
            is_around = (firsts[near] <= firsts[row]) & (lasts[near] >= lasts[row])
            near = near[~(is_around & (files[near] == files[row]))]
            distances = -np.round(cosines[near] * _STEPS)
            for each in np.argsort(distances, kind="stable")[:top]:
                best.append((float(distances[each]), row, near[each]))
            if len(best) >= 2 * top:
                best = sorted(best)[:top]
                floor = (0.5 - best[-1][0]) / _STEPS
    return [(-x / _STEPS, pieces[row], pieces[other]) for x, row, other in sorted(best)[:top]]


def _without_spans(tree: Tree) -> Tree:
    """They would take more memory than all the rest."""
    return trusted_tree(tree.labels, tree.parents, None, None, tree.attributes, tree.links)


def _unit_vectors(trees: list[Tree], model: OnnxPredictor | None) -> NDArray[np.float32]:
    terms = None if model else Terms.of(trees, 2**20)
    vectors = np.empty((0, 0), np.float32)
    for start in progress(range(0, len(trees), PIECES_AT_A_TIME), "describing"):
        some = trees[start : start + PIECES_AT_A_TIME]
        if terms:
            rows = np.array([terms.sketch(each, _SKETCH_SIZE) for each in some])
        elif model and (model.classes or (rows := outputs_of(model, some)).ndim != 2):
            raise ValueError("--model must give a vector for each source, as an Embedder does")
        if not start:
            vectors = np.empty((len(trees), rows.shape[1]), np.float32)
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        vectors[start : start + len(rows)] = rows / np.maximum(lengths, 1e-30)
    return vectors
