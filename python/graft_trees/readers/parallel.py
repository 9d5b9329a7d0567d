"""Runs a reader in several processes."""

import itertools
import multiprocessing
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import BrokenExecutor
from typing import Any, TypeAlias, TypeVar

from graft_trees.checks import check_integer
from graft_trees.readers import notices

Result = TypeVar("Result")
# What a source gave, or its error; and the warnings, which a worker cannot show by itself.
Outcome: TypeAlias = tuple[Any, list[str]]

SOURCES_PER_TASK = 32
# joblib does not wait for its results to be taken, so it gets only this many tasks for each worker.
TASKS_PER_ROUND = 16


def read_all(
    read: Callable[[Any], Result], sources: Iterable[Any], workers: int | None, progress: bool
) -> Iterator[Result | Exception]:
    if isinstance(sources, str | bytes):
        raise TypeError("sources must hold several texts; to read one, call the reader")
    import joblib  # Importing it takes longer than importing this package.

    workers = check_integer("workers", joblib.cpu_count() if workers is None else workers, 1)
    # A daemon, such as the worker of a task queue, may not start processes.
    outcomes = _run(read, iter(sources), 1 if multiprocessing.current_process().daemon else workers)
    return _report(outcomes, len(sources) if isinstance(sources, Sized) else None, progress)


def _report(outcomes: Iterator[Outcome], total: int | None, progress: bool) -> Iterator[Any]:
    from tqdm import tqdm

    with tqdm(outcomes, "reading", total, unit=" sources", disable=not progress) as bar:
        for index, (result, raised) in enumerate(bar):
            if progress and isinstance(result, Exception):
                bar.write(f"cannot read source {index}: {result}", sys.stderr)
            for warning in raised:
                warnings.warn(f"source {index}: {warning}", stacklevel=3)
            yield result


def _run(read: Callable[[Any], Any], sources: Iterator[Any], workers: int) -> Iterator[Outcome]:
    while some := list(itertools.islice(sources, workers * TASKS_PER_ROUND * SOURCES_PER_TASK)):
        yield from _in_processes(read, some, workers if len(some) > SOURCES_PER_TASK else 1)


def _in_processes(read: Callable[[Any], Any], sources: list[Any], workers: int) -> list[Outcome]:
    """If a parser crashes its process, halving finds the source that it was reading."""
    import joblib

    try:
        pool = joblib.Parallel(workers, batch_size=SOURCES_PER_TASK)
        return pool(joblib.delayed(_outcome)(read, source) for source in sources)
    except BrokenExecutor as error:
        if type(error).__name__ != "TerminatedWorkerError":
            raise
    if len(sources) == 1:
        return [(ValueError("The process that read it crashed, or ran out of memory"), [])]
    halves = sources[: len(sources) // 2], sources[len(sources) // 2 :]
    return [outcome for half in halves for outcome in _in_processes(read, half, workers)]


def _outcome(read: Callable[[Any], Any], source: Any) -> Outcome:
    with notices.collecting() as messages:
        try:
            return read(source), messages
        except Exception as error:
            return error.with_traceback(None), messages
