"""Stops a forked process from using TensorFlow, which would wait for threads that it lacks."""

import functools
import os


@functools.cache
def _first_user() -> int:
    return os.getpid()


def check_not_forked() -> None:
    if _first_user() != os.getpid():
        raise RuntimeError(
            "This process was forked from one that has a Predictor, and TensorFlow does not work "
            "after a fork. Load the predictor after the fork, and not in the parent; or start "
            'processes with "spawn"; or export it, and serve it with an OnnxPredictor.'
        )
