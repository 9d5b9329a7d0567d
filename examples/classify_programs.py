"""Classifies C programs by their syntax trees, as Mou et al. (2016) did on POJ-104."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np

import token_baselines
from c_programs import DATA_HELP, Program, parse_all, read_programs
from tf_graft import Predictor, layers, trees

IN_FULL, AS_THE_PAPER = trees.Reader("c", "full", allow_errors=True), trees.Reader("c99", "kinds")
BATCH_SIZE, WIDTH, UNITS = 128, 64, 600


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help=DATA_HELP)
    parser.add_argument("--seed", type=int, default=0, help="for the split and the training")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument(
        "--paper", action="store_true", help="the paper's convolution, on node kinds only"
    )
    parser.add_argument("--output", type=Path, default=Path("program_classifier"))
    return parser.parse_args()


def load(data: Path, reader: trees.Reader) -> tuple[list[trees.Tree], list[Program]]:
    programs, forest, kept = read_programs(data), [], []
    for program, tree in zip(programs, parse_all(programs, reader), strict=True):
        if isinstance(tree, str):
            print(f"cannot parse {program.name}: {tree}")
        else:
            forest.append(tree)
            kept.append(program)
    print(f"parsed {len(forest)} programs; could not parse {len(programs) - len(forest)}")
    if len(forest) < 5 or len({program.label for program in kept}) < 2:
        raise SystemExit(f"{data} must hold at least 5 programs that parse, in at least 2 classes")
    return forest, kept


def two_views(inputs: dict[str, Any], sizes: dict[str, int]) -> list[Any]:
    """One wide window on the labels, and a deep stack that knows each node's role too."""
    labels, roles, forest = layers.Pack()([inputs[name] for name in ("labels", "field", "parents")])
    wide = layers.TreeEncoder(sizes["labels"], WIDTH, UNITS, 4, use_bias=False)([labels, forest])

    labels, roles, shared = layers.Share()([labels, roles, forest])
    start = keras.initializers.RandomNormal(0, 0.3)
    x = keras.layers.Embedding(sizes["labels"], WIDTH, start)(labels)
    x = x + keras.layers.Embedding(sizes["field"], WIDTH, start)(roles)
    for _ in range(4):
        mixed = layers.TreeConv(WIDTH)([x, shared])
        x = x + layers.TreeNormalization(activation="relu")([mixed, shared])
    # As a convolution of depth 1, this skips the rows that the maximum gives no gradient.
    x = layers.TreeConv(UNITS, max_depth=1, use_bias=False)([x, shared])
    return [wide, layers.TreePool()([x, shared])]


def papers_view(inputs: dict[str, Any], sizes: dict[str, int]) -> list[Any]:
    encoder = layers.TreeEncoder(sizes["labels"], 30, UNITS, 2, use_bias=False, weighting="tbcnn")
    return [encoder([inputs["labels"], inputs["parents"]])]


def logits_of(view: Any, classes: int) -> Any:
    x = keras.layers.Dropout(0.2)(keras.layers.BatchNormalization(momentum=0.9)(view))
    x = keras.layers.Dropout(0.2)(keras.layers.Dense(UNITS, activation="relu")(x))
    return keras.layers.Dense(classes)(x)


def train(forest: list[trees.Tree], targets: np.ndarray, options: argparse.Namespace) -> Predictor:
    """Each view learns to classify alone, and the model averages their logits."""
    names = ["labels"] if options.paper else ["labels", "field"]
    rare = min(5, len(forest))
    lookups = {name: trees.vocabulary(forest, min_count=rare, attribute=name) for name in names}
    sizes = {name: lookup.vocabulary_size() for name, lookup in lookups.items()}
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in [*names, "parents"]}
    views = (papers_view if options.paper else two_views)(inputs, sizes)
    logits = keras.ops.stack([logits_of(view, targets.shape[1]) for view in views], 1)

    batches = trees.to_dataset(
        forest,
        targets[:, None].repeat(len(views), 1),
        vocabulary=lookups,
        inputs=list(inputs),
        batch_size=BATCH_SIZE,
        seed=options.seed,
        # Batch normalisation needs batches that look alike, not ones of like size.
        bucket=False,
    )
    steps = options.epochs * len(batches)
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - steps // 20, warmup_target=4e-3, warmup_steps=steps // 20
    )
    model = keras.Model(inputs, logits)
    model.compile(
        keras.optimizers.AdamW(rate, weight_decay=0.1),
        keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1),
        steps_per_execution=16,
    )
    model.fit(batches, epochs=options.epochs, shuffle=False, verbose=2)
    joint = keras.Model(inputs, keras.layers.Softmax()(keras.ops.mean(logits, 1)))
    return Predictor(joint, lookups, AS_THE_PAPER if options.paper else IN_FULL)


def main() -> None:
    options = parse_options()
    forest, programs = load(options.data, AS_THE_PAPER if options.paper else IN_FULL)
    classes, answers = np.unique([each.label for each in programs], return_inverse=True)

    start = time.perf_counter()
    keras.utils.set_random_seed(options.seed)
    order = np.random.default_rng(options.seed).permutation(len(forest))
    known, validation, test = np.split(order, [len(order) * 3 // 5, len(order) * 4 // 5])
    targets = np.eye(len(classes), dtype="float32")[answers[known]]
    predictor = train([forest[i] for i in known], targets, options)
    print(f"trained in {time.perf_counter() - start:.0f} s")

    options.output.mkdir(parents=True, exist_ok=True)
    predictor.model.save(options.output / "model.keras")
    words = {name: lookup.get_vocabulary() for name, lookup in predictor.vocabulary.items()}
    names = {"vocabulary": words, "classes": classes.tolist()}
    (options.output / "names.json").write_text(json.dumps(names))
    predictor.save(options.output / "programs.predictor")
    print(f"saved the model in {options.output}")

    baseline = token_baselines.classifier([programs[i].code for i in known], answers[known])
    guesses = baseline.predict([programs[i].code for i in test])
    print(f"TF-IDF with a linear SVM, on the test part: {np.mean(guesses == answers[test]):.2%}")
    for name, part in ("validation", validation), ("test", test):
        guesses = predictor([forest[i] for i in part]).argmax(1)
        print(f"{name} accuracy: {np.mean(guesses == answers[part]):.2%}")


if __name__ == "__main__":
    main()
