"""Asks PostgreSQL for a query's plans under several planner settings, and picks the one that a
trained model expects to be fastest. It needs psql and onnxruntime, but no TensorFlow.

`query_plans.py` trains the model. psql's environment variables, such as
PGHOST and PGDATABASE, say where the server is. The query is planned, but never run.
"""

import argparse
import subprocess
from pathlib import Path

from graft_trees import OnnxPredictor

# What each candidate turns off.
CANDIDATES = [
    (),
    ("nestloop",),
    ("hashjoin",),
    ("mergejoin",),
    ("hashjoin", "mergejoin"),
    ("indexscan", "bitmapscan"),
    ("seqscan",),
]


def settings_of(candidate: tuple[str, ...]) -> str:
    return " ".join(f"SET enable_{name} = off;" for name in candidate)


def explain(query: str, candidate: tuple[str, ...], options: str = "") -> str:
    """The session is read-only, in case the text holds a second statement."""
    setup = f"SET default_transaction_read_only = on; {settings_of(candidate)}"
    commands = "-c", setup, "-c", f"EXPLAIN ({options}FORMAT JSON) {query}"
    done = subprocess.run(["psql", "-XqAt", *commands], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr.strip())
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("query", metavar="QUERY", help="one SQL statement")
    options = parser.parse_args()

    plans = [explain(options.query, candidate) for candidate in CANDIDATES]
    milliseconds = OnnxPredictor(options.model, threads=1)(plans)
    for candidate, expected in zip(CANDIDATES, milliseconds, strict=True):
        print(f"{expected:10.1f} ms  {settings_of(candidate) or 'the default settings'}")
    print("best:", settings_of(CANDIDATES[milliseconds.argmin()]) or "the default settings")


if __name__ == "__main__":
    main()
