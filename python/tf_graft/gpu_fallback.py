"""Keeps the ops on the CPU where TensorFlow sees a GPU that the library cannot use."""

import ctypes
import functools
import warnings
from typing import NamedTuple, TypeAlias

import tensorflow as tf

from tf_graft.library import PATH

# (major, minor), of CUDA or of a card's compute capability.
Version: TypeAlias = tuple[int, int]

_INSTALL = "install tf-graft again, with pip's --no-cache-dir --force-reinstall --no-deps"
# The series of drivers that came with each CUDA.
_DRIVERS = {(12, 0): 525, (12, 4): 550, (12, 6): 560, (12, 8): 570, (12, 9): 575, (13, 0): 580}


class CudaBuild(NamedTuple):
    version: Version
    # The newest CUDA that this machine's driver can run.
    driver: Version
    # Each has machine code. The newest also has PTX, which the driver compiles for later cards.
    architectures: list[Version]


def cuda_build() -> CudaBuild | None:
    library = ctypes.CDLL(str(PATH))
    if not library.GraftHasCuda():
        return None
    library.GraftCudaArchitectures.restype = ctypes.c_char_p
    return CudaBuild(
        divmod(library.GraftCudaVersion() // 10, 100),
        divmod(library.GraftCudaDriverVersion() // 10, 100),
        [divmod(int(each) // 10, 10) for each in library.GraftCudaArchitectures().split(b",")],
    )


def diagnose(build: CudaBuild | None, cards: list[Version]) -> str | None:
    """Returns why the library cannot run on these cards, and the cure; or None if it can."""
    if build is None:
        return f"it was built without CUDA. Put the nvcc of CUDA 12 on the PATH, and {_INSTALL}."
    # Within a major version, an older driver runs machine code but cannot compile PTX.
    if build.driver[0] < build.version[0]:
        return (
            f"it was built with CUDA {_dotted(build.version)}, and the driver runs only "
            f"{_dotted(build.driver)}. Update to {_driver_for((build.version[0], 0))}, or set NVCC "
            f"to that of CUDA 12 and {_INSTALL}."
        )
    for card in cards:
        has_code = any(each[0] == card[0] and each <= card for each in build.architectures)
        has_ptx = max(build.architectures) <= card
        if has_code or (has_ptx and build.driver >= build.version):
            continue
        problem = (
            f"it has no code for a card of compute capability {_dotted(card)}, only for "
            f"{', '.join(map(_dotted, build.architectures))}"
        )
        cure = (
            f"CUDA_ARCHS={card[0]}{card[1]}, and NVCC to one that knows that card, and {_INSTALL}."
        )
        if not has_ptx:
            return f"{problem}. Set {cure}"
        return (
            f"{problem}. The driver would compile it, but runs only CUDA {_dotted(build.driver)}. "
            f"Update to {_driver_for(build.version)}, or set {cure}"
        )
    return None


def gpu_obstacle() -> str | None:
    """Returns why the library cannot use the visible GPUs; None if it can, or there are none."""
    gpus = tuple(tf.config.get_visible_devices("GPU"))
    return _obstacle(gpus) if gpus else None


def must_stay_on_cpu() -> bool:
    """Warns the first time that the answer is yes."""
    obstacle = gpu_obstacle()
    if obstacle:
        _warn_once(obstacle)
    return obstacle is not None


@functools.cache
def _obstacle(gpus: tuple[tf.config.PhysicalDevice, ...]) -> str | None:
    details = map(tf.config.experimental.get_device_details, gpus)
    # Other makers' cards have no compute capability.
    return diagnose(cuda_build(), [each.get("compute_capability") or (0, 0) for each in details])


@functools.cache
def _warn_once(obstacle: str) -> None:
    warnings.warn(
        f"tf-graft runs its ops on the CPU, and its layers turn XLA off, because {obstacle}",
        RuntimeWarning,
        stacklevel=1,
    )


def _driver_for(cuda: Version) -> str:
    series = f" ({_DRIVERS[cuda]} or later)" if cuda in _DRIVERS else ""
    return f"a driver for CUDA {_dotted(cuda)}{series}"


def _dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
