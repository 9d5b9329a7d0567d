"""Setuptools' build backend, plus TensorFlow in an isolated build.

Listing TensorFlow in pyproject.toml would fetch it to make an sdist too, and could not follow what
the user has installed.
"""

import importlib.metadata
import json
import os
import re
import subprocess
import sys
from pathlib import Path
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


def users_folders(prefix: Path) -> list[str]:
    """Where the environment that pip installs into has its packages. `prefix` is the build's."""
    python = sys.executable
    # With venv-isolation, pip builds in a virtual environment that it made with the user's Python.
    if prefix.name.startswith("pip-build-env-"):
        maker = re.search(r"^command = (.+?) -m venv", (prefix / "pyvenv.cfg").read_text(), re.M)
        if not maker:
            raise RuntimeError(
                "pip's venv-isolation hides the installed TensorFlow from a build on Python 3.10. "
                "Turn that feature off, or pass --no-build-isolation."
            )
        python = maker[1]
    # Otherwise pip uses that Python itself, and hides its packages through these variables.
    hiding = "PYTHONPATH", "PYTHONNOUSERSITE"
    variables = {name: value for name, value in os.environ.items() if name not in hiding}
    command = [python, "-c", "import json, sys; print(json.dumps(sys.path[1:]))"]
    return json.loads(subprocess.check_output(command, env=variables).splitlines()[-1])


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    if os.environ.get("NATIVE") == "0":
        return []
    return [tensorflow_for(users_folders(Path(sys.prefix)))]


get_requires_for_build_editable = get_requires_for_build_wheel
