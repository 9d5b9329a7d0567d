"""`graft_trees.spark` on a real PySpark, in local mode. `make test-spark` runs these."""

import re
import sys

import keras
import numpy as np
import pytest

import graft_trees
import tf_graft
from graft_trees import Reader, spark
from support.counting_model import CountingModel
from support.paths import PROJECT
from support.programs import programs
from tf_graft import layers

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def session():
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(PROJECT / "tests"), prepend=":")
        settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": False}
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as started:
            yield started


def frame_of(session, sources, kind="string"):
    return session.createDataFrame(list(enumerate(sources)), f"id long, code {kind}")


def test_the_manual_goes_from_a_table_with_bad_rows_to_a_scored_one(session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources, kinds = programs(10)
    rows = [*zip(sources, kinds, strict=True), ("def (", "loop"), (None, "call")]
    names = {"frame": session.createDataFrame(rows, "code string, label string").repartition(3)}
    names["folder"] = str(tmp_path / "programs")
    page = (PROJECT / "docs/scaling.md").read_text()
    (code,) = re.findall(r"^```python3\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    exec(code, names)
    assert len(names["corpus"]) == 30
    scored = {row.code: row for row in names["scored"].collect()}
    assert [scored[each].prediction for each in sources] == kinds
    assert (scored[None].prediction, scored[None].error) == (None, "the source is null")
    assert "invalid syntax" in scored["def ("].error


@pytest.mark.parametrize(
    ("reader", "source"),
    [
        (Reader("c", "full"), "int f(int é) { return é; }"),
        (Reader("explain", "full"), (PROJECT / "tests/data/psql/At.txt").read_text()),
        (Reader("python", "tokens"), r"x = '\ud800'"),
    ],
    ids=["c", "explain", "python"],
)
def test_every_field_survives_spark_and_parquet(session, tmp_path, reader, source):
    frame = frame_of(session, [source.encode(), b"((", *[source.encode("utf-16")] * 1200], "binary")
    parsed = spark.read(frame, reader, "code")
    assert [row.id for row in parsed.where("tree is null and error is not null").collect()] == [1]
    parsed.where("error is null").write.parquet(str(tmp_path / "corpus"))
    corpus = graft_trees.read_corpus(tmp_path / "corpus")
    assert list(corpus) == [reader(source)] * 1201
    np.testing.assert_array_equal(next(iter(corpus)).spans, reader(source).spans)


def test_a_reader_of_your_own_declares_its_fields(session):
    def reader(text):
        sizes = {"size": [len(text)]} if text else {}
        return graft_trees.Tree([text], [-1], attributes=sizes)

    frame = frame_of(session, ["abc", ""])
    with pytest.raises(ValueError, match="pass like="):
        spark.read(frame, reader, "code")
    with pytest.raises(ValueError, match="'id' must be a column of strings"):
        spark.read(frame, reader, "id", like="a")
    good, bad = spark.read(frame, reader, "code", like="a").collect()
    assert (good.tree.attributes.size, bad.tree) == ([3], None)
    assert "the column has" in bad.error


def test_a_model_may_have_a_reader_that_no_executor_can_import(session):
    path = PROJECT / "tests/data/serving/version_1.onnx"
    served = graft_trees.OnnxPredictor(path, lambda text: Reader("python")(text.strip("#")))
    (row,) = spark.predict(frame_of(session, ["#x = 1"]), served, "code", like="x").collect()
    assert (row.prediction, row.error) == ([5], None)


def test_outputs_for_trees_and_nodes_become_a_struct(session, tmp_path):
    reader, sources = Reader("brackets"), ["(a b)", "(b (a a) b)"] * 40
    spec = graft_trees.Spec(reader, [*map(reader, sources)])
    x, forest, _ = layers.EmbedNodes(spec, 2)(inputs := spec.inputs())
    outputs = {"tree": layers.TreePool()([x, forest]), "nodes": x}
    predictor = tf_graft.Predictor(keras.Model(inputs, outputs))
    predictor.export(tmp_path / "model.onnx")
    expected = predictor(sources)
    for served in graft_trees.OnnxPredictor(tmp_path / "model.onnx"), predictor:
        rows = spark.predict(frame_of(session, sources).coalesce(1), served, "code").collect()
        np.testing.assert_allclose([row.prediction.tree for row in rows], expected["tree"], 1e-5)
        np.testing.assert_allclose(rows[1].prediction.nodes, expected["nodes"][1], 1e-5)


def test_each_worker_loads_the_model_once_and_a_refusal_costs_one_row(session, tmp_path):
    frame = frame_of(session, ["(a b)"] * 23 + ["(refused)"]).repartition(12)
    rows = spark.predict(frame, CountingModel(tmp_path / "loads"), "code").collect()
    assert {(row.prediction, row.error) for row in rows} == {(2, None), (None, "refused")}
    assert [row.id for row in rows if row.error] == [23]
    workers = (tmp_path / "loads").read_text().split()
    assert 0 < len(set(workers)) == len(workers) < 12
