"""Loads the native library. Importing this module registers the ops, as SavedModels need."""

import contextlib
import ctypes
import importlib.metadata
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

_TF_VERSION = ".".join(tf.__version__.split(".")[:2])
_PREFIX = "libtf_graft_tf"
_PATH = Path(__file__).resolve().parent / f"{_PREFIX}{_TF_VERSION}.so"
_REBUILD = (
    "To build it for this TensorFlow, run `make` in a checkout, or install from source with\n"
    '    pip install "setuptools>=77"\n'
    "    pip install --no-build-isolation --no-cache-dir --force-reinstall --no-deps SOURCE\n"
    "where SOURCE is tf-graft's sdist, folder or git URL."
)


def library_path() -> str:
    """Returns the path of the op library, for C++ programs that load a SavedModel.

    Example:

    >>> tf_graft.library_path().endswith(".so")
    True
    """
    return str(_PATH)


def simd_levels() -> list[str]:
    """Returns the vector instruction sets that the kernels can use on this CPU, slowest first.

    Example:

    >>> tf_graft.simd_levels()[0] in ("baseline", "neon")
    True
    """
    return (_fact("GraftSimdLevels") or "").split()


def simd_level() -> str:
    """Returns the vector instruction set in use: the best, unless `TF_GRAFT_SIMD` names another.

    Example:

    >>> tf_graft.simd_level() in tf_graft.simd_levels()
    True
    """
    level = _fact("GraftSimdLevel")
    if level is None:
        raise ImportError(
            f"TF_GRAFT_SIMD is {os.environ.get('TF_GRAFT_SIMD')!r}, but this CPU's vector levels "
            f"are {', '.join(simd_levels())}. Name one of them, or unset it."
        )
    return level


def has_cuda() -> bool:
    """Returns whether the library was built with GPU kernels, whether or not a GPU is present.

    Example:

    >>> tf_graft.has_cuda() in (True, False)
    True
    """
    kernels = get_registered_kernels_for_op("GraftTreeConv").kernel
    return any(kernel.device_type == "GPU" for kernel in kernels)


def _fact(symbol: str) -> str | None:
    function = getattr(ctypes.CDLL(library_path()), symbol)
    function.restype = ctypes.c_char_p
    text = function()
    return None if text is None else text.decode()


def _explain_absence() -> str:
    others = sorted(path.stem.removeprefix(_PREFIX) for path in _PATH.parent.glob(f"{_PREFIX}*.so"))
    if not others:
        return f"tf-graft's op library has not been built: {_PATH} is missing.\n{_REBUILD}"
    # The two flavours share their files, so installing one over the other breaks both.
    is_cpu = any(importlib.metadata.distributions(name="tensorflow-cpu"))
    return (
        f"tf-graft was built for TensorFlow {' and '.join(others)}, but TensorFlow "
        f"{tf.__version__} is installed. To go back to the matching version, run\n"
        f'    pip install "tensorflow{"-cpu" * is_cpu}=={others[-1]}.*"\n{_REBUILD}'
    )


class _RawOps:
    """The library's op wrappers, by name. A portable export swaps them, in its own thread only."""

    _stand_ins: ContextVar[Callable[[str], Any] | None] = ContextVar("stand_ins", default=None)

    def __getattr__(self, name: str) -> Any:
        wrapper, stand_ins = getattr(library, name), self._stand_ins.get()
        return stand_ins(name) if stand_ins else wrapper

    @contextlib.contextmanager
    def replaced_by(self, stand_ins: Callable[[str], Any]) -> Iterator[None]:
        token = self._stand_ins.set(stand_ins)
        try:
            yield
        finally:
            self._stand_ins.reset(token)


native = _RawOps()

if not _PATH.exists():
    raise ImportError(_explain_absence())
try:
    library = tf.load_op_library(library_path())
except tf.errors.OpError as error:
    raise ImportError(
        f"tf-graft's op library does not load into this build of TensorFlow {tf.__version__}.\n"
        f"{_REBUILD}"
    ) from error
simd_level()
