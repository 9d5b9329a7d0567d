"""Spark's rows a second, beside `Reader.map` and `OnnxPredictor` on the same cores.

It needs PySpark, which test-spark installs. The rows are the standard library's functions.
"""

import os
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from graft_trees import OnnxPredictor, Reader, spark
from tf_graft.estimators import Classifier

ROWS, READER = 20_000, Reader("python", "full")


def sources() -> list[str]:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    found = Reader("python").map_functions(map(Path.read_bytes, files), progress=False)
    texts = [each.source for functions in found for each in functions]
    texts = [each for each in texts if each.startswith("def ")]
    return (texts * (1 + ROWS // len(texts)))[:ROWS]


def rate(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return ROWS / (time.perf_counter() - start)


def main(folder: Path) -> None:
    texts, cores = sources(), os.cpu_count() or 1
    (folder / "table").mkdir()
    for part in range(cores):
        pq.write_table(pa.table({"code": texts[part::cores]}), folder / f"table/{part}.parquet")
    model = Classifier(READER, epochs=1, verbose=0)
    model.fit(texts[:400], ["return" in each for each in texts[:400]]).export(folder / "m.onnx")
    served = OnnxPredictor(folder / "m.onnx")

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    builder = SparkSession.builder.master(f"local[{cores}]").config("spark.ui.enabled", False)
    frame = builder.getOrCreate().read.parquet(str(folder / "table"))
    jobs = {
        "read": (
            lambda frame: spark.read(frame, READER, "code"),
            lambda: READER.map(texts, progress=False),
        ),
        "predict": (
            lambda frame: spark.predict(frame, served, "code"),
            lambda: served.classify(READER.map(texts, progress=False)),
        ),
    }
    for name, (on_spark, alone) in jobs.items():
        # The sink makes Spark compute every column, and stores nothing.
        warming, whole = (
            on_spark(each).write.format("noop") for each in (frame.sample(0.03), frame)
        )
        warming.mode("overwrite").save()
        ours, theirs = rate(whole.mode("overwrite").save), rate(alone)
        print(f"{name}: Spark {ours:,.0f} rows a second, alone {theirs:,.0f}: {ours / theirs:.2f}x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
