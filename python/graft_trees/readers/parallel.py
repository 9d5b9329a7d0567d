"""Runs a reader in several processes."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, TypeAlias

from graft_trees.checks import check_integer
from graft_trees.extras import require
from graft_trees.tree import Tree

Read: TypeAlias = Callable[[Any], Tree]
Outcome: TypeAlias = Tree | Exception

SOURCES_PER_TASK = 32
# joblib does not wait for its results to be taken, so it gets only this many tasks for each worker.
TASKS_PER_ROUND = 16


def read_all(read: Read, sources: Iterable[Any], workers: int | None) -> Iterator[Outcome]:
    if isinstance(sources, str | bytes):
        raise TypeError("sources must hold several texts; to read one, call the reader")
    if workers is None:
        workers = require("joblib", "Reader.map").cpu_count()
    outcomes = _run(read, iter(sources), check_integer("workers", workers, 1))
    return _report(outcomes, len(sources) if isinstance(sources, Sized) else None)


def _report(outcomes: Iterator[Outcome], total: int | None) -> Iterator[Outcome]:
    with require("tqdm", "Reader.map").tqdm(outcomes, "reading", total, unit=" sources") as bar:
        for index, outcome in enumerate(bar):
            if isinstance(outcome, Exception):
                bar.write(f"cannot read source {index}: {outcome}", sys.stderr)
            yield outcome


def _run(read: Read, sources: Iterator[Any], workers: int) -> Iterator[Outcome]:
    joblib = require("joblib", "Reader.map")
    while some := list(itertools.islice(sources, workers * TASKS_PER_ROUND * SOURCES_PER_TASK)):
        jobs = workers if len(some) > SOURCES_PER_TASK else 1
        pool = joblib.Parallel(jobs, batch_size=SOURCES_PER_TASK, return_as="generator")
        yield from pool(joblib.delayed(_outcome)(read, source) for source in some)


def _outcome(read: Read, source: Any) -> Outcome:
    try:
        return read(source)
    except (SyntaxError, TypeError, ValueError) as error:
        return error.with_traceback(None)
