"""The `script.py:function` argument that most subcommands take."""

from __future__ import annotations

import argparse

from clearwing.tools.scripts import Target


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target",
        metavar="script.py:function",
        help="the script runs up to its first call of the function, which gives the arguments; "
        "the script's own arguments follow --",
    )


def target_of(options: argparse.Namespace) -> Target:
    return Target.parse(options.target, options.script_argv)
