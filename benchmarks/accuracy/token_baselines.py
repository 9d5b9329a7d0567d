"""The rivals of the models of C programs: TF-IDF, and linear models. Validation chose the terms."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import Normalizer, normalize
from sklearn.svm import LinearSVC

from graft_trees import ROOT, Tree

_TOKEN = re.compile(r"\w+|\+\+|--|&&|\|\||[<>=!+\-*/]=|\S")
_STRING_OR_NAME = re.compile(r'"(?:\\.|[^"\\\n])*"|\b[A-Za-z_]\w*\b(?!\s*\()')
_NO_VARIABLES = {
    *("bool", "char", "const", "double", "float", "int", "long", "short", "static", "struct"),
    *("unsigned", "void", "break", "case", "continue", "default", "do", "else", "goto", "return"),
    *("cin", "cout", "endl", "true", "false", "EOF", "NULL"),
}


def without_variables(code: str) -> str:
    """Calls every variable `v`, since its name says more of the author than of the problem."""
    return _STRING_OR_NAME.sub(
        lambda x: x[0] if x[0] in _NO_VARIABLES or x[0][0] == '"' else "v", code
    )


def runs(longest: int, prepare: Callable[[str], str]) -> dict[str, object]:
    """A vectorizer's settings for which runs of tokens a program has."""
    tokens = {"preprocessor": prepare, "tokenizer": _TOKEN.findall, "token_pattern": None}
    return tokens | {"ngram_range": (1, longest), "binary": True, "dtype": np.float32}


def classifier(codes: list[str], classes: np.ndarray) -> Pipeline:
    """A linear SVM on runs of up to two tokens, and of up to seven without the variables' names."""
    rare = min(3, len(codes))
    views = (
        TfidfVectorizer(min_df=rare, **each) for each in (runs(2, str), runs(7, without_variables))
    )
    svm = LinearSVC(C=3, dual=True, tol=1e-2, random_state=0)
    return make_pipeline(make_union(*views), Normalizer(), svm).fit(codes, classes)


def main_directions(codes: list[str]) -> np.ndarray:
    """Latent semantic analysis, of tokens and of their runs without the variables' names."""
    views = (TfidfVectorizer(min_df=2, **x) for x in (runs(1, str), runs(4, without_variables)))
    analysis = TruncatedSVD(200, random_state=0)
    return make_pipeline(make_union(*views), analysis).fit_transform(codes)[:, 1:]


def paths(tree: Tree) -> Iterator[str]:
    """Each node's label with its parent's, and again with its grandparent's too."""
    labels, parents = tree.labels, tree.parents.tolist()
    for label, parent in zip(labels, parents, strict=True):
        if parent != ROOT:
            yield (pair := f"{label}\t{labels[parent]}")
            yield pair if parents[parent] == ROOT else f"{pair}\t{labels[parents[parent]]}"


def encoder(
    codes: list[str], programs: list[Tree], problems: np.ndarray, sample: int
) -> Callable[[list[str], list[Tree]], np.ndarray]:
    """Whitened TF-IDF of tokens, of their runs without variables' names, and of the trees' paths.

    Whitening shrinks the directions in which one problem's programs differ, which every `sample`-th
    program shows. The vectors are far too wide for a matrix of that, so it works on their products.
    """
    hashing = {"n_features": 2**22, "alternate_sign": False, "norm": None}
    views = [
        HashingVectorizer(**each, **hashing) for each in (runs(1, str), runs(4, without_variables))
    ]
    views.append(HashingVectorizer(analyzer=paths, binary=True, dtype=np.float32, **hashing))

    def terms(codes: list[str], programs: list[Tree]) -> list[scipy.sparse.csr_matrix]:
        return [view.transform(x) for view, x in zip(views, (codes, codes, programs), strict=True)]

    known, smoothing = terms(codes, programs), len(codes) / 6
    rarities = [
        np.log((len(codes) + smoothing) / (x.getnnz(0) + smoothing), dtype="f4") for x in known
    ]

    def tf_idf(found: list[scipy.sparse.csr_matrix]) -> scipy.sparse.csr_matrix:
        weighed = (
            x @ scipy.sparse.diags(rarity) for x, rarity in zip(found, rarities, strict=True)
        )
        return normalize(scipy.sparse.hstack([*map(normalize, weighed)], "csr"))

    styles, same = (
        tf_idf([x[::sample] for x in known]),
        problems[::sample, None] == problems[::sample],
    )
    centring = np.float32(np.eye(len(same)) - same / same.sum(1))
    scatter = centring @ (styles @ styles.T).toarray() @ centring
    shrinking = centring @ np.linalg.solve(scatter + np.eye(len(same), dtype="f4"), centring)

    def products(codes: list[str], programs: list[Tree]) -> np.ndarray:
        vectors = tf_idf(terms(codes, programs))
        along_styles = (vectors @ styles.T).toarray()
        return (vectors @ vectors.T).toarray() - along_styles @ shrinking @ along_styles.T

    def encode(codes: list[str], programs: list[Tree]) -> np.ndarray:
        """Any vectors that have those products will do. Equal programs need the small ridge."""
        return np.linalg.cholesky(products(codes, programs) + 1e-3 * np.eye(len(codes), dtype="f4"))

    return encode
