"""The way in: corpora, datasets in memory, and one tree's batch. Linux only."""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from memory import peak_during
from models import batch_inputs
from syntax_trees import functions
from tf_graft import PAD, layers, trees
from timing import graph, time_calls

CORPUS_NODES = 10_000_000, 100_000_000
FEATURES, COPIES = 64, 40
CALLS = 100


def forest() -> list[trees.Tree]:
    flat = functions(256)
    cuts = np.cumsum(flat.sizes)[:-1]
    return [
        trees.Tree([f"kind {label}" for label in labels], parents)
        for labels, parents in zip(
            np.split(flat.labels, cuts), np.split(flat.parents, cuts), strict=True
        )
    ]


def measure(work: Callable[[], Any]) -> tuple[float, int, Any]:
    """Returns the seconds, the peak growth of resident memory, and the result."""
    start = time.perf_counter()
    peak, result = peak_during(work)
    return time.perf_counter() - start, peak, result


def report(title: str, nodes: int, seconds: float, peak: int) -> None:
    print(
        f"{title:7}{nodes:12,} nodes:{nodes / seconds / 1e6:6.1f} million a second, "
        f"peak +{peak / 2**20:.0f} MiB",
        flush=True,
    )


def write(folder: str, nodes: str) -> None:
    """Draws trees at random, since repeating them in order would compress too well."""
    choices, random = forest(), np.random.default_rng(0)
    mean = np.mean([len(tree) for tree in choices])
    picks = random.integers(len(choices), size=round(int(nodes) / mean), dtype=np.uint8)
    rows = ({"tree": choices[pick], "label": int(pick)} for pick in picks)
    seconds, peak, _ = measure(lambda: trees.write_corpus(folder, rows))
    report("write", sum(len(choices[pick]) for pick in picks), seconds, peak)


def stream(folder: str, _: str) -> None:
    """One shuffled epoch, from opening the corpus to counting the real nodes of each batch."""
    lookup = trees.vocabulary(forest())

    def count(total: tf.Tensor, batch: Any) -> tf.Tensor:
        return total + tf.math.count_nonzero(batch[0][-1] != PAD)

    def epoch() -> int:
        corpus = trees.read_corpus(folder)
        dataset = trees.to_dataset(corpus, "label", vocabulary=lookup, batch_size=128, seed=0)
        return int(dataset.reduce(np.int64(0), count))

    seconds, peak, nodes = measure(epoch)
    report("stream", nodes, seconds, peak)


def in_memory() -> None:
    random = np.random.default_rng(0)
    examples = [
        trees.Tree(tree.labels, tree.parents, random.random((len(tree), FEATURES), np.float32))
        for tree in forest() * COPIES
    ]
    lookup = trees.vocabulary(examples)

    def epoch(part: list[trees.Tree]) -> int:
        batches = trees.to_dataset(part, np.zeros(len(part)), vocabulary=lookup, seed=0)
        return sum(1 for _ in batches)

    epoch(examples[:2])  # Starts TensorFlow.
    size = sum(tree.features.nbytes for tree in examples)
    peak, _ = peak_during(lambda: epoch(examples))
    print(
        f"to_dataset and an epoch on {size / 2**20:.0f} MiB of features: peak +{peak / size:.2f}x"
    )


def encoder_model(vocabulary_size: int) -> keras.Model:
    """The fastest kind of model, beside which `batch` weighs most."""
    inputs = batch_inputs()
    x = layers.TreeEncoder(vocabulary_size, 64, 600, 3, activation="relu")(inputs)
    return keras.Model(inputs, keras.layers.Dense(104, activation="softmax")(x))


def one_tree() -> None:
    choices = forest()
    tree, lookup = min(choices, key=len), trees.vocabulary(choices)
    model = graph(encoder_model(lookup.vocabulary_size()))
    inputs = list(trees.batch([tree], lookup))
    calls = {"batch": lambda: trees.batch([tree], lookup), "model": lambda: model(inputs)}
    times = time_calls(
        {
            name: lambda call=call: [call() for _ in itertools.repeat(None, CALLS)]
            for name, call in calls.items()
        }
    )
    ours, theirs = (1e3 * times[name] / CALLS for name in calls)
    print(
        f"batch of one tree of {len(tree)} nodes: {ours:.1f} µs, which is {ours / theirs:.3f} of a "
        f"compiled model's {theirs:.0f} µs"
    )


def data() -> None:
    """Each case has a process of its own, for the peak's sake."""

    def run(*arguments: Any) -> None:
        subprocess.run([sys.executable, __file__, *map(str, arguments)], check=True)

    for nodes in CORPUS_NODES:
        with tempfile.TemporaryDirectory() as folder:
            run("write", folder, nodes)
            run("stream", folder, nodes)
    run("in_memory")
    run("one_tree")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (write, stream, in_memory, one_tree)}
    cases[sys.argv[1]](*sys.argv[2:])
