"""Write one of your functions as a StableHLO module that stands alone.

The module's `main` takes the arrays and floats among the arguments, and holds all else as constants. It gives the
leaves of the result, and then the new contents of each other argument that the function writes.

example:
  clearwing export model.py:step -o model.mlir
"""

from __future__ import annotations

import argparse
import importlib
import sys
from pathlib import Path

from clearwing.tools.cli.arguments import add_target, target_of
from clearwing.tools.scripts import UsageError, intercept


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="where to write it (default: standard output)"
    )


def run(options: argparse.Namespace) -> int:
    target = target_of(options)
    call = intercept(target)
    exporting = importlib.import_module("clearwing.interop.to_text")  # It imports the compiler.
    try:
        text = exporting.export(call.function, call.args, call.kwargs)
    except (ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError) as error:
        message = f"`{target.name}` raises {type(error).__name__} for the script's arguments: {error}"
        raise UsageError(message) from error
    if options.output is None:
        sys.stdout.write(text)
    else:
        options.output.write_text(text, encoding="utf-8")
    return 0
