"""Trains a plan model on a real PostgreSQL's run times, and lets it choose among plans."""

import importlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.checks import run_python
from support.paths import PROJECT

EXAMPLES = PROJECT / "examples"
TABLES = """
CREATE TABLE a AS SELECT n AS id, n % 50 AS kind FROM generate_series(1, 1500) n;
CREATE TABLE b AS SELECT n AS id, n % 1500 AS a_id FROM generate_series(1, 3000) n;
ANALYZE;
"""
QUERY = "SELECT count(*) FROM a JOIN b ON a.id = b.a_id WHERE a.kind < {}"


def server_programs():
    found = [shutil.which("pg_ctl"), *Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")]
    if not any(found):
        pytest.skip("PostgreSQL is not installed")
    return Path(next(filter(None, found))).resolve().parent


@pytest.fixture
def server(monkeypatch):
    """Listens only on a socket in its own folder. It refuses to run as root."""
    programs, user = server_programs(), {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)

        def run(program, *arguments):
            command = programs / program, "-D", f"{folder}/data", *arguments
            subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL, **user)

        for name in [each for each in os.environ if each.startswith("PG")]:
            monkeypatch.delenv(name)
        run("initdb", "--username=test", "--auth=trust", "--no-sync")
        run("pg_ctl", "start", "--log=log", f"--options=-k {folder} -c listen_addresses=''")
        monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
        for name, value in {"PGHOST": folder, "PGUSER": "test", "PGDATABASE": "postgres"}.items():
            monkeypatch.setenv(name, value)
        try:
            subprocess.run(["psql", "-Xqc", TABLES], check=True)
            yield
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.mark.slow
@pytest.mark.usefixtures("server")
def test_the_model_avoids_the_slow_plan(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    example = importlib.import_module("pick_plan")
    runs = [
        {
            "query": kinds,
            "explain": json.loads(example.explain(QUERY.format(kinds), each, "ANALYZE, ")),
        }
        for kinds in range(10, 50, 5)
        for each in example.CANDIDATES
    ]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, runs)))
    run_python(EXAMPLES / "query_plans.py", "runs.jsonl", cwd=tmp_path)
    printed = run_python(EXAMPLES / "pick_plan.py", "plans.onnx", QUERY.format(33), cwd=tmp_path)

    # With neither a hash nor a merge, the join compares millions of pairs.
    expected = {settings: float(time) for time, settings in re.findall(r"(\S+) ms  (.*)", printed)}
    nested_loop = example.settings_of(("hashjoin", "mergejoin"))
    best = printed.splitlines()[-1].removeprefix("best: ")
    assert expected[best] == min(expected.values()) < expected[nested_loop] / 5
