"""Finds, for each C program, the other that is most like it. It needs no labels."""

import argparse
from pathlib import Path

from sklearn.neighbors import NearestNeighbors

from tf_graft.estimators import Embedder

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    files = parser.parse_args().files

    vectors = Embedder("c").fit_transform([each.read_bytes() for each in files])
    distances, nearest = NearestNeighbors(n_neighbors=1, metric="cosine").fit(vectors).kneighbors()
    for file, (distance,), (other,) in zip(files, distances, nearest, strict=True):
        print(f"{1 - distance:.2f} {file} {files[other]}")
