"""Keeps an ONNX Runtime session usable across a fork."""

import ctypes
import os
import weakref
from typing import Any

from graft_trees.extras import require
from graft_trees.serving.onnx_format import has_checksum

# Importing ONNX Runtime would start a thread for its telemetry, which a forked process lacks and
# then waits for when it exits. An export imports the runtime too, so this is set early.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_ONLY_FATAL_LOGS = 4
_open_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()


class Session:
    """Runs what `Predictor.export` wrote. A forked process opens it anew when it is first used."""

    def __init__(self, contents: bytes, threads: int | None) -> None:
        self._contents, self._threads = contents, threads
        is_ours = has_checksum(contents)
        runtime = require("onnxruntime", "OnnxPredictor")
        try:
            self._session = self._opened(runtime)
        except Exception as error:  # The runtime's errors have no common base but this.
            problem = (
                "this ONNX Runtime cannot run it" if is_ours else "it is damaged, or no ONNX file"
            )
            raise ValueError(f"{problem}: {error}") from error
        if not is_ours:
            raise ValueError(
                "it is a foreign ONNX file, without a reader and vocabularies. Predictor.export "
                "writes those, and tf_graft.export does not."
            )
        _open_sessions.add(self)

    def get(self) -> Any:
        if self._session is None:
            self._session = self._opened(require("onnxruntime", "OnnxPredictor"))
        return self._session

    def abandon(self) -> None:
        """Never frees the session, since that waits for threads which only the parent has."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session = None

    def _opened(self, runtime: Any) -> Any:
        options = runtime.SessionOptions()
        options.log_severity_level = _ONLY_FATAL_LOGS
        options.intra_op_num_threads = self._threads or 0
        return runtime.InferenceSession(self._contents, options, ["CPUExecutionProvider"])


def _abandon_all() -> None:
    for each in _open_sessions:
        each.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)
