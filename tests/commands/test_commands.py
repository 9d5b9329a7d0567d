"""The `tf-graft` command."""

import argparse
import gzip
import itertools
import json
import lzma
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graft_trees
from graft_trees.commands import similar
from graft_trees.commands.main import main
from graft_trees.commands.source_files import Piece
from graft_trees.commands.training_data import read_data
from graft_trees.readers.fullest import fullest_reader
from support.checks import run_python
from support.paths import PROJECT
from support.programs import KINDS, programs, write_folders

MODEL = PROJECT / "tests/data/serving/version_1.onnx"
LOOP = KINDS["loop"].format(f="f", a="x", b="y", n=1, m=2)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(*arguments):
        code = main(list(map(str, arguments)))
        printed, errors = capsys.readouterr()
        # A bar appears whenever the machine has been slow for a second.
        return code, printed.splitlines(), re.sub(r"\r\w+: .*?\] *\n?", "", errors).splitlines()

    monkeypatch.chdir(tmp_path)
    return run


def data_of(path, **given):
    names = "language", "detail", "source", "groups", "regress", "log"
    options = dict.fromkeys(names) | {"data": path, "target": "label"} | given
    return read_data(argparse.Namespace(**options))


@pytest.mark.parametrize(
    ("name", "packed"), [("a", bytes), ("a.xz", lzma.compress), ("a.GZ", gzip.compress)]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_lines_as_people_save_them(tmp_path, name, packed, encoding):
    rows = [{"label": label, "code": "'é\u2028'"} for label in (1, 1.0, " 1", 2)]
    text = "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    (tmp_path / name).write_bytes(packed(text.encode(encoding)))
    reader, trees, targets, _ = data_of(tmp_path / name, language="python")
    assert (set(trees), targets) == ({reader("'é\u2028'")}, [1, 1, 1, 2])


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ('{"label": null, "code": ""}', [], 'line 2: "label" must be a name or a number, got null'),
        ('{"label": 1.5, "code": ""}', [], "line 2: .* pass --regress"),
        ('{"label": NaN, "code": ""}', ["--regress"], "line 2: .* finite number, got NaN"),
        ('{"label": 0, "code": ""}', ["--log"], "line 2: .* above 0"),
        ('{"label": 1, "code": null}', [], 'line 2: "code" must be a string'),
        ('{"code": ""}', [], r"line 2: 'label' is missing; it has \['code'\]"),
        ("[1]", [], "line 2: expected a JSON object"),
        ('{"label": 1,', [], "line 2, column 13"),
    ],
)
def test_a_bad_line_is_named(run, line, options, message):
    Path("data").write_text(f'{{"label": 1, "code": "x"}}\n{line}')
    code, printed, (error,) = run("train", "data", "-o", "m", "--language", "python", *options)
    assert (code, printed) == (1, [])
    assert re.search(f"^tf-graft: data, {message}", error)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent -o m", "absent: No such file or directory"),
        ("train data -o absent/m", "cannot write into"),
        ("train data -o data", "data is a folder"),
        ("train data/loop -o m", "a subfolder for each class"),
        ("train data -o m --regress", "JSON Lines or a corpus"),
        ("train data -o m --language klingon", "no reader for 'klingon'"),
        ("train rows -o m", "pass --language"),
        ("train rows -o rows", "overwrite its data"),
        ("train rows.xz -o m", "rows.xz is damaged"),
        (f"train {MODEL} -o m", "not UTF-8"),
        ("predict absent data", "absent: No such file or directory"),
        ("predict rows data", "cannot load rows"),
        (f"predict {MODEL} absent", "absent: No such file or directory"),
        ("similar .", r"several languages \(3 .py, 1 .c\)"),
        ("similar rows", "no file has a known ending"),
        ("similar data/loop", "found 1 functions"),
        ("similar data --top 0", "--top"),
        ("similar data --language go", "found no file of go"),
        (f"similar data --model {MODEL} --language c", "reads python, not c"),
    ],
)
def test_an_error_is_one_line(run, command, message):
    write_folders(Path("data"), 1)
    for name in "rows", "rows.xz", "other.c":
        Path(name).write_text('{"label": 1, "source": "x"}')
    code, printed, (error,) = run(*command.split())
    assert (code, printed) == (1, [])
    assert re.search(message, error)


def test_a_folder_names_what_it_leaves_out(tmp_path, capsys):
    write_folders(tmp_path, 2)
    for name, text in {"bad.py": "(", "empty.py": "#", "notes.md": "", ".hidden.py": "x"}.items():
        (tmp_path / "loop" / name).write_text(text)
    reader, _, targets, _ = data_of(tmp_path)
    assert (reader.language, targets) == ("python", sorted(programs(2)[1]))
    assert re.search(r"(?s)skipped 1 .*bad.py.*empty.py is empty", capsys.readouterr().err)


def test_a_class_may_begin_with_an_underscore(tmp_path):
    for name in "__init__", "_other", "__pycache__", "__MACOSX", ".git":
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.py").write_text("x")
    assert data_of(tmp_path).targets == ["__init__", "_other"]


@pytest.mark.parametrize(("language", "source"), [("python", "x"), ("c99", "int x = y;")])
def test_a_corpus_must_have_been_read_as_the_model_will_read(tmp_path, language, source):
    readers = {"less": graft_trees.Reader(language), "full": fullest_reader(language)}
    for name, reader in readers.items():
        graft_trees.write_corpus(tmp_path / name, [{"tree": reader(source), "label": 1}])
    with pytest.raises(ValueError, match="pass --detail"):
        data_of(tmp_path / "less", language=language)
    assert data_of(tmp_path / "less", language=language, detail="operators").targets == "label"
    assert data_of(tmp_path / "full", language=language).language == readers["full"]


def test_unknown_endings_are_read_only_where_no_file_has_a_known_one(run):
    Path("a.txt").write_text("x = 1")
    notice = "tf-graft: reading 1 files of unknown endings as python"
    assert run("predict", MODEL, ".") == (0, ["a.txt\t[5.0]"], [notice])
    Path("b.c").write_text("")
    assert run("predict", MODEL, ".") == (1, [], ["tf-graft: found no file of python in ."])


def test_predict_goes_on_past_a_bad_file(run):
    for name, text in {"a\n.py": "x = 1", "b.py": "("}.items():
        Path(name).write_text(text)
    code, printed, (error,) = run("predict", MODEL, ".")
    assert (code, printed) == (1, ["a\\n.py\t[5.0]"])
    assert "cannot read b.py" in error


def test_predict_for_functions_loads_no_tensorflow(tmp_path):
    (tmp_path / "a.py").write_text(f"\n{LOOP}{LOOP}")
    script = "import sys, graft_trees.commands.main as m; m.main(); print('keras' in sys.modules)"
    arguments = "predict", MODEL, "a.py", "--functions", "--json"
    *rows, has_keras = run_python("-c", script, *arguments, cwd=tmp_path).splitlines()
    assert [(each["path"], each["line"]) for each in map(json.loads, rows)] == [
        ("a.py", 2),
        ("a.py", 6),
    ]
    assert has_keras == "False"


def test_similar_puts_large_copies_first_and_skips_nested_functions(run):
    nested = "def outer():\n" + "".join(f"    {line}\n" for line in LOOP.splitlines())
    Path("a.py").write_text(f"def p(): pass\n{nested}")
    Path("b.py").write_text(f"def p(): pass\n{LOOP}")
    code, printed, _ = run("similar", ".", "a.py", "--json")
    pairs = [tuple(json.loads(each).values()) for each in printed]
    assert pairs[:2] == [("a.py:3", "b.py:2", 1), ("a.py:1", "b.py:1", 1)]
    assert (code, len(pairs), pairs[2][:2]) == (0, 9, ("a.py:2", "b.py:2"))


def test_similar_pairs_functions_that_stand_on_one_line(run):
    Path("a.c").write_text("int f(int x) { return x; } int f(int x) { return x; }")
    assert run("similar", ".") == (0, ["1.0000\ta.c:1\ta.c:1"], [])


@pytest.mark.parametrize("top", [1, 7, 5000])
def test_the_best_pairs_are_those_of_a_full_search(rng, monkeypatch, top):
    monkeypatch.setattr(similar, "_ROWS_AT_A_TIME", 16)
    vectors = rng.normal(size=(60, 5))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found = similar.most_alike(
        vectors, [Piece(Path(), (n, 1), (n, 9), None) for n in range(60)], top
    )
    cosines = sorted((a @ b for a, b in itertools.combinations(vectors, 2)), reverse=True)
    np.testing.assert_allclose([each[0] for each in found], cosines[:top], atol=6e-5)
    for cosine, first, second in found:
        assert cosine == pytest.approx(vectors[first.start[0]] @ vectors[second.start[0]], abs=6e-5)


@pytest.mark.slow
def test_the_commands_in_the_readme(tmp_path):
    write_folders(tmp_path / "examples_by_class", 5)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a.py").write_text(LOOP * 2)
    commands = re.findall(r"^    (tf-graft .*)", (PROJECT / "README.md").read_text(), re.MULTILINE)
    trained, predicted, alike = (
        subprocess.run(
            [Path(sys.executable).with_name("tf-graft"), *shlex.split(each, comments=True)[1:]],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout
        for each in commands
    )
    assert (
        trained == "held-out accuracy: 1.000 (linear model alone: 1.000; constant guess: 0.333)\n"
    )
    assert (predicted, alike) == ("src/a.py\tloop\n", "1.0000\tsrc/a.py:1\tsrc/a.py:5\n")


@pytest.mark.slow
def test_numbers_from_json_lines(run):
    rows = ({"source": x, "ms": 10 ** len(kind)} for x, kind in zip(*programs(5), strict=True))
    Path("rows").write_text("\n".join(map(json.dumps, rows)))
    Path("a.py").write_text(LOOP)
    code, (score,), _ = run(*shlex.split("train rows -o m --language python --target ms --log"))
    assert (code, float(re.match(r"held-out R2 of logarithms: (\S+)", score)[1]) > 0.9) == (0, True)
    _, (row,), _ = run("predict", "m", "a.py", "--json")
    assert json.loads(row)["prediction"] == pytest.approx(1e4, rel=0.3)
