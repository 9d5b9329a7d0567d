"""Imports what only an optional extra installs."""

import importlib
from typing import Any


def require(module: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0].replace("_", "-")
        package = {"sklearn": "scikit-learn", "yaml": "PyYAML"}.get(package, package)
        raise ImportError(f"{purpose} needs `pip install {package}`") from error
