"""Setuptools' build backend, plus TensorFlow in an isolated build.

Listing TensorFlow in pyproject.toml would fetch it to make an sdist too, and could not follow what
the user has installed.
"""

import importlib.metadata
import os
import sys
import sysconfig
from typing import Any

from setuptools.build_meta import *  # noqa: F403

SUPPORTED_MINORS = range(20, 23)


def tensorflow_for(site_packages: list[str]) -> str:
    """Keeps the installed flavour, since the two share their files and so break each other."""
    versions = f">=2.{SUPPORTED_MINORS.start},<2.{SUPPORTED_MINORS.stop}"
    for flavour in "tensorflow", "tensorflow-cpu":
        for installed in importlib.metadata.distributions(name=flavour, path=site_packages):
            major, minor = map(int, installed.version.split(".")[:2])
            is_supported = major == 2 and minor in SUPPORTED_MINORS
            return flavour + (f"==2.{minor}.*" if is_supported else versions)
    return "tensorflow" + versions


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    if os.environ.get("NATIVE") == "0":
        return []
    # pip takes the user's packages off sys.path, but builds with the user's own interpreter.
    folders = [sysconfig.get_path("platlib")]
    if sys.prefix == sys.base_prefix:
        folders.insert(0, sysconfig.get_path("platlib", "posix_user"))
    return [tensorflow_for(folders)]


get_requires_for_build_editable = get_requires_for_build_wheel
