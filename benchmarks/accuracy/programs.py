"""The Classifier and the Embedder on all of POJ-104, beside the strongest TF-IDF that we know."""

import argparse
import time
from pathlib import Path

import numpy as np

import datasets
import token_baselines
from graft_trees import split
from tf_graft.estimators import Classifier, Embedder
from tf_graft.estimators.retrieval import map_at_r


def classes(data: datasets.Data, seed: int | None) -> None:
    """With a seed of `None`, this and the next measure the baseline."""
    *parts, test = split(data.trees, (0.6, 0.2, 0.2))
    known, start = np.concatenate(parts), time.perf_counter()
    if seed is None:
        model = token_baselines.classifier(data.texts[known], data.labels[known])
    else:
        model = Classifier("c", seed=seed, verbose=0).fit(data.texts[known], data.labels[known])
    seconds = time.perf_counter() - start
    accuracy = model.score(data.texts[test], data.labels[test])
    twins = len(set(data.at(known)) & set(data.at(test)))
    print(f"classes, seed {seed}: {accuracy:.2%}, from text in {seconds:.0f} s; {twins} twins")


def clones(data: datasets.Data, seed: int | None) -> None:
    """CodeXGLUE's task: learn from problems 1 to 64, and search among 81 to 104."""
    known, test = np.flatnonzero(data.labels <= 64), np.flatnonzero(data.labels > 80)
    if seed is None:
        encode = token_baselines.encoder(data.texts[known], data.at(known), data.labels[known], 4)
        vectors = encode(data.texts[test], data.at(test))
    else:
        model = Embedder(seed=seed, verbose=0).fit(data.at(known), data.labels[known])
        vectors = model.transform(data.at(test))
    twins = len(set(data.at(known)) & set(data.at(test)))
    print(f"clones, seed {seed}: MAP@R {_score(vectors, data.labels[test])}; {twins} twins")


def clones_without_labels(data: datasets.Data, seed: int | None) -> None:
    test = np.flatnonzero(data.labels > 80)
    if seed is None:
        vectors = token_baselines.main_directions(data.texts[test])
    else:
        vectors = Embedder(seed=seed, verbose=0).fit_transform(data.at(test))
    print(f"clones without labels, seed {seed}: MAP@R {_score(vectors, data.labels[test])}")


def _score(vectors: np.ndarray, labels: np.ndarray) -> str:
    vectors = np.float32(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    return f"{100 * map_at_r(vectors @ vectors.T, labels):.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="POJ-104, as .jsonl.xz")
    programs = datasets.programs(parser.parse_args().programs)
    for task in classes, clones, clones_without_labels:
        for seed in 0, 1, 2, None:
            task(programs, seed)
