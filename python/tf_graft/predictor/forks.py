"""Stops a forked process from using TensorFlow, which would wait for threads that it lacks."""

import functools
import os

from tf_graft.private_api import tensorflow_has_started


@functools.cache
def _first_user() -> int:
    return os.getpid()


os.register_at_fork(before=lambda: tensorflow_has_started() and _first_user())


def is_forked() -> bool:
    return _first_user() != os.getpid()


def check_not_forked() -> None:
    if is_forked():
        raise RuntimeError(
            "This process was forked from one that has used TensorFlow, which does not work "
            "after a fork. Load the predictor after the fork, and not in the parent; or start "
            'processes with "spawn"; or export it, and serve it with an OnnxPredictor.'
        )
