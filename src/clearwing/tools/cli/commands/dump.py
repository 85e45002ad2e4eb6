"""Run a script, and write each stage's code and source map for each jitted function that it calls.

A function gets a folder, with files such as `asm.s` and `asm.s.map`, for the largest arguments that it is given.

example:
  clearwing dump model.py -o dumps --passes 'ir|asm'
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import clearwing as cw
from clearwing.tools.cli.watching import add_script, file_name, file_names, watch_script

_SUFFIXES = {"numpy": "py", "llvm": "ll", "asm": "s", "ptx": "ptx", "hlo:stable-hlo": "mlir", "hlo": "hlo"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_script(parser)
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("dumps"), metavar="FOLDER", help="where to write (default: dumps)"
    )


def run(options: argparse.Namespace) -> int:
    def dumps_of(jitted: Any, args: Any, kwargs: Any) -> list[cw.SourceMapDump]:
        return cw.source_maps(jitted, options.passes)(*args, **kwargs)

    made, status = watch_script(options, dumps_of)
    for jitted, name in file_names(made).items():
        folder = options.output / name
        folder.mkdir(parents=True, exist_ok=True)
        for dump in made[jitted]:
            print(_write(dump, folder))
    return status


def _write(dump: cw.SourceMapDump, folder: Path) -> Path:
    suffix = _SUFFIXES.get(dump.pass_name) or _SUFFIXES.get(dump.pass_name.partition(":")[0], "txt")
    path = folder / f"{file_name(dump.pass_name)}.{suffix}"
    path.write_text(dump.generated_code, encoding="utf-8", errors="replace")
    Path(f"{path}.map").write_text(replace(dump.source_map, file=path.name).to_json(), encoding="utf-8")
    return path
