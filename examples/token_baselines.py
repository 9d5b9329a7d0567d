"""The cheap rivals of the models of C programs: TF-IDF of their tokens, with no tree at all."""

import re
from collections.abc import Callable

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

_TOKEN = re.compile(r"\w+|\+\+|--|&&|\|\||[<>=!+\-*/]=|\S")
_VARIABLE = re.compile(r"\b[A-Za-z_]\w*\b(?!\s*\()")
_KEYWORDS = {"break", "case", "char", "continue", "do", "double", "else", "float", "int", "return"}


def _tf_idf(longest: int, **settings: object) -> TfidfVectorizer:
    return TfidfVectorizer(
        tokenizer=_TOKEN.findall,
        token_pattern=None,
        ngram_range=(1, longest),
        sublinear_tf=True,
        dtype=np.float32,
        **settings,
    )


def classifier(codes: list[str], classes: np.ndarray) -> Pipeline:
    """A linear SVM on runs of one to five tokens."""
    svm = LinearSVC(dual=True, tol=1e-2, random_state=0)
    return make_pipeline(_tf_idf(5, min_df=min(3, len(codes))), svm).fit(codes, classes)


def encoder(codes: list[str], width: int) -> Callable[[list[str]], np.ndarray]:
    """The commonest runs of one to three tokens, with the variables' names hidden."""

    def hidden(code: str) -> str:
        return _VARIABLE.sub(lambda name: name[0] if name[0] in _KEYWORDS else "v", code)

    vectorizer = _tf_idf(3, preprocessor=hidden, max_features=width).fit(codes)
    return lambda codes: vectorizer.transform(codes).toarray()
