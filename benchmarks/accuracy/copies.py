"""How often an edited copy of a real Python function finds its original first, among 10,000."""

import ast
import random
import textwrap

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union

import datasets
import token_baselines
from graft_trees import Reader
from tf_graft.estimators import Embedder

FUNCTIONS, COPIES = 10_000, 1000


def plain(text: str) -> str | None:
    """Without comments and docstring, which would give the original away."""
    try:
        (function,) = ast.parse(textwrap.dedent(text)).body
    except SyntaxError:  # A string's lines may begin further left than the function.
        return None
    if isinstance(function, ast.Assign | ast.AnnAssign):  # A lambda.
        return None
    function.body = function.body[ast.get_docstring(function) is not None :]
    return ast.unparse(function) if len(function.body) >= 3 else None


def edited(text: str, other: str, chance: random.Random) -> str:
    """Renames the variables, drops a third of the statements, and adds one of another function."""
    (function,), names = ast.parse(text).body, {}
    for node in ast.walk(function):
        if isinstance(node, ast.arg) or isinstance(getattr(node, "ctx", None), ast.Store):
            name = getattr(node, "arg", None) or getattr(node, "id", None)
            names.setdefault(name, chance.choice(other.replace("_", " ").split()))
    names = {old: new for old, new in names.items() if old != "self"}
    for node in ast.walk(function):
        for field in "id", "arg":
            if getattr(node, field, None) and getattr(node, field) in names:
                word = "".join(filter(str.isalpha, names[getattr(node, field)]))
                setattr(node, field, f"{word}_{list(names).index(getattr(node, field))}")
    body = function.body
    for _ in range(len(body) // 3):
        body.pop(chance.randrange(len(body)))
    body.insert(chance.randrange(len(body)), chance.choice(ast.parse(other).body[0].body))
    return ast.unparse(function)


def measure(data: datasets.Data, seed: int) -> None:
    chance = random.Random(seed)
    by_tree = {Reader("python", "tokens")(x): x for x in map(plain, data.texts) if x}
    texts = chance.sample(list(by_tree.values()), min(FUNCTIONS, len(by_tree)))
    copies = [edited(each, chance.choice(texts), chance) for each in texts[:COPIES]]
    tokens, nameless = token_baselines.runs(2, str), token_baselines.without_variables
    models = {
        "Embedder": Embedder("python", seed=seed, verbose=0),
        "TF-IDF of tokens": TfidfVectorizer(**tokens),
        "TF-IDF, also without names": make_union(
            TfidfVectorizer(**tokens), TfidfVectorizer(**token_baselines.runs(4, nameless))
        ),
    }
    for name, model in models.items():
        originals = model.fit_transform(texts)
        firsts = np.ravel((model.transform(copies) @ originals.T).argmax(1))
        print(f"{name}, seed {seed}: {np.mean(firsts == range(COPIES)):.1%} among {len(texts)}")


if __name__ == "__main__":
    functions = datasets.functions()
    for seed in range(3):
        measure(functions, seed)
