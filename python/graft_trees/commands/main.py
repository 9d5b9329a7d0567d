"""Learns from source files, predicts for them, and finds functions that are alike."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graft_trees.commands import predict, similar, train
from graft_trees.commands.output import tell

_FAILED, _INTERRUPTED = 1, 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            succeeded = options.run(options)
        sys.stdout.flush()
        return 0 if succeeded else _FAILED
    except BrokenPipeError:  # As after `| head`. Python would flush again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ImportError, LookupError, OSError, TypeError, ValueError) as error:
        names_a_file = isinstance(error, OSError) and error.filename
        tell(f"{error.filename}: {error.strerror}" if names_a_file else str(error))  # type: ignore[union-attr]
    except KeyboardInterrupt:
        return _INTERRUPTED
    return _FAILED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tf-graft",
        description=__doc__,
        epilog="The exit code is 0 on success, 1 on an error, and 2 for wrong arguments.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(module: Any) -> Any:
        name = module.__name__.rpartition(".")[2]
        own = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        own.set_defaults(run=module.run)
        return own.add_argument

    language = {"metavar": "L", "help": "such as python or c; by default, by the files' endings"}
    paths = {"type": Path, "nargs": "+", "metavar": "PATH", "help": "files, or folders of them"}
    as_json = {"action": "store_true", "help": "print a JSON object on each line"}

    add = command(train)
    data = "a folder with a subfolder for each class, JSON Lines (plain, .gz or .xz), or a corpus"
    add("data", type=Path, metavar="DATA", help=data)
    add("-o", "--output", type=Path, required=True, metavar="MODEL.onnx", help="the file to write")
    add("--language", **language)
    add("--detail", metavar="D", help="that of the Reader; by default the fullest")
    add("--source", metavar="COLUMN", help='by default "source", or else "code"')
    add("--target", metavar="COLUMN", default="label", help='by default "label"')
    add("--groups", metavar="COLUMN", help="rows with one value here are held out together")
    add("--regress", action="store_true", help="learn a number, and not a class")
    add("--log", action="store_true", help="learn a number's logarithm")
    add("--seed", type=int, default=0, metavar="N", help="the same seed gives the same model")

    add = command(predict)
    add("model", type=Path, metavar="MODEL.onnx", help="what train, or any export, has written")
    add("paths", **paths)
    add("--functions", action="store_true", help="predict for each function, and not each file")
    add("--json", **as_json)

    add = command(similar)
    add("paths", **paths)
    add("--language", **language)
    add("--model", type=Path, metavar="MODEL.onnx", help="an exported Embedder; by default TF-IDF")
    add("--top", type=int, default=20, metavar="N", help="how many pairs to list; by default 20")
    add("--json", **as_json)
    return parser
