"""Accuracy against the number of labels, beside TF-IDF with a linear SVM. It draws the figure."""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.sparse
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import datasets
import token_baselines
from graft_trees import split
from tf_graft.estimators import Classifier

COUNTS, UNLABELLED, TESTED = (5, 40, 400), 4000, 200
OURS, RIVAL = "Classifier", "TF-IDF, linear SVM"
TAUGHT = ", with 4,000 unlabelled"
Results = dict[str, dict[int, list[float]]]


def rival(
    texts: np.ndarray, labels: np.ndarray, others: np.ndarray, tested: np.ndarray
) -> Iterator[np.ndarray]:
    """Yields the predictions of each way to cut text into terms. It teaches itself on `others`."""
    words = {"preprocessor": lambda text: re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", text).lower()}
    tokens, nameless = (
        token_baselines.runs(*x) for x in ((2, str), (4, token_baselines.without_variables))
    )
    views = [
        TfidfVectorizer(**each).fit([*texts, *others])
        for each in (tokens, tokens | words, nameless)
    ]
    found = [view.transform([*texts, *others, *tested]) for view in views]
    for chosen in [0], [1], [0, 2], [1, 2]:
        rows = normalize(scipy.sparse.hstack([found[each] for each in chosen], "csr"))
        known, unknown = rows[: len(texts)], rows[len(texts) : -len(tested)]
        svm = LinearSVC(dual=True, tol=0.01, random_state=0).fit(known, labels)
        for part in (0.2, 0.4, 0.6) if len(others) else ():
            second, first = np.sort(svm.decision_function(unknown))[:, -2:].T
            order, guesses = np.argsort(second - first), svm.predict(unknown)
            runs = (order[guesses[order] == each] for each in svm.classes_)
            sure = np.concatenate([run[: round(part * len(run))] for run in runs])
            svm.fit(scipy.sparse.vstack([known, unknown[sure]]), np.r_[labels, guesses[sure]])
        yield svm.predict(rows[-len(tested) :])


def measure(
    data: datasets.Data, pool: np.ndarray, test: np.ndarray, seed: int
) -> Iterator[tuple[str, int, float]]:
    chance, classes = np.random.default_rng(seed), np.unique(data.labels[test])
    drawn = [chance.permutation(pool[data.labels[pool] == each]) for each in classes]
    for count, unlabelled in *((each, 0) for each in COUNTS), (COUNTS[0], UNLABELLED):
        known = np.concatenate([each[:count] for each in drawn])
        others = np.concatenate([each[count:][: unlabelled // len(classes)] for each in drawn])
        model = Classifier(seed=seed, verbose=0)
        model.fit(data.at(known), data.labels[known], unlabeled=data.at(others))
        guesses = rival(data.texts[known], data.labels[known], data.texts[others], data.texts[test])
        # The rival may choose its terms on the test examples, which ours may not.
        theirs = max(np.mean(each == data.labels[test]) for each in guesses)
        ours, suffix = model.score(data.at(test), data.labels[test]), TAUGHT * bool(unlabelled)
        twins = len(set(data.at(np.r_[known, others])) & set(data.at(test)))
        print(f"seed {seed}, {count} a class{suffix}: {ours:.2%} against {theirs:.2%}; ", end="")
        print(f"{twins} twins; the trees count {model.weights_['trees']:.0%}", flush=True)
        yield from ((OURS + suffix, count, ours), (RIVAL + suffix, count, theirs))


def program_parts(data: datasets.Data) -> tuple[np.ndarray, np.ndarray]:
    known, validation, test = split(data.trees, (0.6, 0.2, 0.2))
    pool = np.r_[known, validation]
    return pool[data.labels[pool] <= 20], test[data.labels[test] <= 20]


def function_parts(data: datasets.Data) -> tuple[np.ndarray, np.ndarray]:
    pool, _, test = split(data.trees, (0.65, 0.15, 0.2), groups=data.files)
    test = np.random.default_rng(0).permutation(test)
    return pool, np.concatenate([test[data.labels[test] == x][:TESTED] for x in datasets.VERBS])


def draw(tasks: dict[str, Results], path: Path) -> None:
    figure = Figure((9, 3.6), layout="constrained")
    for axes, (title, results) in zip(figure.subplots(1, 2), tasks.items(), strict=True):
        for name, by_count in results.items():
            means = [100 * np.mean(each) for each in by_count.values()]
            style = {"color": "C0" if name.startswith(OURS) else "C1", "label": name}
            axes.plot(list(by_count), means, "*" if name.endswith(TAUGHT) else "o-", **style)
        axes.set(title=title, xscale="log", xlabel="labels in each class", ylabel="accuracy, %")
        axes.set_xticks(COUNTS, map(str, COUNTS))
    axes.legend(frameon=False, fontsize=8)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="POJ-104, as .jsonl.xz")
    parser.add_argument("--figure", type=Path, default=Path("labels.png"))
    options, tasks = parser.parse_args(), {}
    for title, data, parts in (
        ("C programs: 20 problems", datasets.programs(options.programs), program_parts),
        ("Python functions: 8 verbs", datasets.functions(), function_parts),
    ):
        results = tasks[title] = {}
        for seed in range(3):
            for name, count, accuracy in measure(data, *parts(data), seed):
                results.setdefault(name, {}).setdefault(count, []).append(accuracy)
    draw(tasks, options.figure)


if __name__ == "__main__":
    main()
