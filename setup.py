"""Builds the op library with tf_ops/library.mk, and pins the TensorFlow that it was built for.

With NATIVE=0 it builds nothing, and requires only what `graft_trees` does.
"""

import importlib.metadata
import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError


def tensorflow_requirement() -> str:
    """A library suits one minor version. Naming the flavour keeps pip from adding the other."""
    for flavour in "tensorflow", "tensorflow-cpu":
        try:
            major, minor = importlib.metadata.version(flavour).split(".")[:2]
        except importlib.metadata.PackageNotFoundError:
            continue
        return f"{flavour}=={major}.{minor}.*"
    return "tensorflow"  # Only an sdist is made without it.


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class BuildLibrary(build_ext):
    def run(self) -> None:
        package = Path("python" if self.editable_mode else self.build_lib) / "tf_graft"
        for stale in package.glob("*.so"):
            stale.unlink()
        jobs = os.environ.get("JOBS") or os.cpu_count() or 1
        variables = [f"PYTHON={sys.executable}", f"BUILD={self.build_temp}", f"OUT={package}"]
        command = ["make", f"-j{jobs}", "-f", "tf_ops/library.mk", *variables]
        if not shutil.which("make") or subprocess.run(command).returncode:
            raise CompileError(
                "tf-graft's op library did not build. It needs GNU Make and a C++17 compiler, and "
                "2 GB of memory for each of JOBS. CUDA=0 leaves the GPU kernels out."
            )


class AnyPythonWheel(bdist_wheel):
    """TensorFlow loads the library, not Python, so it suits every Python 3."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


LIGHT = ["joblib>=1.4", "numpy>=1.26", "tqdm>=4.60"]

if os.environ.get("NATIVE") == "0":
    setup(install_requires=LIGHT)
else:
    setup(
        distclass=NativeDistribution,
        cmdclass={"build_ext": BuildLibrary, "bdist_wheel": AnyPythonWheel},
        install_requires=[tensorflow_requirement(), "keras>=3.12", "absl-py>=1.0", *LIGHT],
    )
