"""The arguments that several subcommands take."""

from __future__ import annotations

import argparse
import json

from clearwing.tools.scripts import Target


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, for a script to read")


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target",
        metavar="script.py:function",
        help="the script runs up to its first call of the function, which gives the arguments; "
        "the script's own arguments follow --",
    )


def target_of(options: argparse.Namespace) -> Target:
    return Target.parse(options.target, options.script_argv)
