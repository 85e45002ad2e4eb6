"""The `clearwing` command.

Each module in `commands/` is the subcommand of the same name, and is found without being listed. Its docstring's
first line is the summary, and the rest, which shows an example, ends its `--help`. It defines `configure(parser)`
and `run(options) -> int`, and raises `UsageError` for a user's mistake. All of them are imported for every command.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.metadata
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence

import clearwing as cw
from clearwing.driver.backends import MissingExtra
from clearwing.support.options import from_environment
from clearwing.tools.cli import commands
from clearwing.tools.scripts import UsageError

EPILOG = """\
example:
  clearwing bench model.py:step

exit status: 0 on success, 1 if the function could not be compiled or was wrong, 2 for a mistake in the command"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit status. What follows `--` goes to the user's script."""
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if "--" in words else len(words)
    options = _parser().parse_args(words[:split], argparse.Namespace(script_argv=words[split + 1 :]))
    return reporting_mistakes(f"clearwing {options.command}", lambda: options.run(options))


def reporting_mistakes(program: str, run: Callable[[], int]) -> int:
    """Call `run`, and turn whatever is not a bug of ours into a message and an exit status."""
    try:
        _require_valid_variables()
        status = run()
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return 141
    except KeyboardInterrupt:
        return 130
    except (UsageError, MissingExtra, OSError, cw.Unsupported) as error:
        print(f"{program}: error: {error}", file=sys.stderr)
        return 1 if isinstance(error, cw.Unsupported) else 2


def _require_valid_variables() -> None:
    try:
        from_environment()
    except ValueError as error:
        raise UsageError(str(error)) from None


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "clearwing", description="A just-in-time compiler for NumPy programs.", epilog=EPILOG, formatter_class=layout
    )
    parser.add_argument("--version", action="version", version=f"clearwing {_version()}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for entry in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{entry.name}")
        summary, _, epilog = (module.__doc__ or "").partition("\n\n")
        subparser = subparsers.add_parser(
            entry.name, help=summary, description=summary, epilog=epilog, formatter_class=layout
        )
        module.configure(subparser)
        subparser.set_defaults(run=module.run)
    return parser


def _version() -> str:
    try:
        return importlib.metadata.version("clearwing")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"
