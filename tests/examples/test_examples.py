import importlib
import itertools
import json
import re

import pytest

import tf_graft
from graft_trees import OnnxPredictor
from support import predictors
from support.checks import run_python
from support.paths import PROJECT

EXAMPLES = PROJECT / "examples"
# Each script's arguments, and how to tell from what it prints that its model has learnt.
RUNS = {
    "quickstart.py": (
        ["--files", 80],
        r"accuracy: (\S+)% .*baseline: (\S+)%\)\n.* gives the same 32 predictions",
        lambda ours, baseline: ours > baseline + 5,
    ),
    "encoder_decoder.py": (
        ["--samples", 4000, "--epochs", 5],
        r"sorted exactly: (\S+)%",
        lambda share: share > 80,
    ),
    "explain.py": (
        ["--files", 30],
        r"a loop: (\d+)%\nmost important: line (\d+); drawn in why.png",
        lambda probability, line: probability > 90 and line == 3,
    ),
    "masked_leaves.py": (
        ["--files", 25, "--epochs", 3],
        r"filled in: (\S+)% .*: (\S+)%\)\nwrong leaves found: (\S+)% .*: (\S+)%",
        lambda filled, commonest, found, chance: filled > commonest + 8 and found > 3 * chance,
    ),
    "find_misuse.py": (
        ["--files", 60, "--epochs", 6],
        r"held-out files: found (\S+)% of .* trees: (\S+)%\).*\npip: found",
        # Chance is 16%. The model needs the whole library to overtake its baseline.
        lambda ours, baseline: ours > 40 and baseline > 60,
    ),
    "distributed.py": (
        [],
        r"(?s)from (\S+) to (\S+)\n.* to (\S+)\n.* to (\S+)\n",
        lambda before, after, *workers: after < before / 2 and workers == (after, after),
    ),
}
PROGRAMS = {
    "loop": "#include <stdio.h>\r\nint main() { int i; /* é */ while (i < %d) i++; }",
    "call": 'int main() { puts("// %d"); } // "',
}
STYLES = ["struct p { char *a[2]; };", "enum e { A = 1 << 2 };", "int f() { for (;;) goto x; }"]


def run_example(name, *arguments, **options):
    """Training that has gone to NaN still ends well, and shows only in the printed numbers."""
    printed = run_python(EXAMPLES / name, *arguments, **options)
    assert not re.search(r"\b(nan|inf)x?\b", printed), printed
    return printed


def test_every_example_is_run():
    assert {path.name for path in EXAMPLES.glob("*.py")} == {
        *RUNS,
        "classify_programs.py",
        "find_clones.py",
        "misuse_baseline.py",
        "misuses.py",
        "query_plans.py",
        "sentiment_baseline.py",
        "pick_plan.py",
        "sentiment.py",
        "word_vectors.py",
    }


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.slow
def test_example(name, tmp_path):
    arguments, pattern, has_learnt = RUNS[name]
    printed = run_example(name, *arguments, cwd=tmp_path)
    assert (found := re.search(pattern, printed)), printed
    assert has_learnt(*map(float, found.groups())), printed


def write_programs(folder, count):
    for (kind, code), number in itertools.product(PROGRAMS.items(), range(count)):
        (folder / kind).mkdir(parents=True, exist_ok=True)
        text = f"{STYLES[number % 3]}\n{code % number}"
        (folder / kind / f"{number}.c").write_bytes(text.encode("latin-1"))


@pytest.mark.slow
def test_classify_programs(tmp_path):
    write_programs(tmp_path / "data", 10)
    assert run_example("classify_programs.py", "data", cwd=tmp_path) == "test accuracy: 100.00%\n"
    served = OnnxPredictor(tmp_path / "programs.onnx")
    assert served.classify(code % 99 for code in PROGRAMS.values()) == list(PROGRAMS)


def test_explain_draws_source_as_plain_text(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    source = 'price = "$^^{ and $"\nwhile price:\n\tpass\n'
    predictor = tf_graft.Predictor(predictors.encoder_model(), predictors.LOOKUP, predictors.READER)
    figure = importlib.import_module("explain").draw(predictor, source, {1: 0.25, 2: 0.75})
    figure.canvas.draw()  # As a formula, the first line is an error.
    assert [text.get_text() for text in figure.axes[0].texts] == [
        ' 25%   1  price = "$^^{ and $"',
        " 75%   2  while price:",
        "       3      pass",
    ]


@pytest.mark.slow
def test_query_plans(tmp_path):
    (explain,) = json.loads((PROJECT / "tests/data/psql/At.txt").read_text())

    def run(cost):
        plan = explain["Plan"] | {"Total Cost": 1e4 * cost, "Plans": []}
        return {"query": cost % 10, "explain": [{"Plan": plan, "Execution Time": 3 * cost}]}

    (tmp_path / "runs").write_text("\n".join(json.dumps(run(cost)) for cost in range(1, 31)))
    assert float(run_example("query_plans.py", "runs", cwd=tmp_path).split()[-1]) > 0.9
    (milliseconds,) = OnnxPredictor(tmp_path / "plans.onnx")([run(12.5)["explain"]])
    assert milliseconds == pytest.approx(37.5, rel=0.2)


@pytest.mark.slow
def test_find_clones(tmp_path):
    """Programs that differ in one number are each other's nearest."""
    write_programs(tmp_path, 6)
    printed = run_example("find_clones.py", *sorted(tmp_path.glob("*/*.c")))
    pairs = re.findall(r"(\w+)/(\d)\.c \S*/(\w+)/(\d)\.c", printed)
    assert len(pairs) == 12
    assert all(a == b and abs(int(m) - int(n)) == 3 for a, m, b, n in pairs)
