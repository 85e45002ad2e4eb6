"""Show or clear the disk cache of compiled code.

CLEARWING_CACHE_DIR chooses the folder.

example:
  clearwing cache clear
"""

from __future__ import annotations

import argparse
import importlib

from clearwing.tools.cli.arguments import add_json, print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show", help="default: show")
    add_json(parser)


def run(options: argparse.Namespace) -> int:
    disk_cache = importlib.import_module("clearwing.runtime.disk_cache")  # It imports LLVM.
    facts: dict[str, object] = {"folder": str(disk_cache.directory())}
    if options.action == "clear":
        facts["removed"] = disk_cache.clear()
    sizes = [entry.size for entry in disk_cache.entries()]
    facts["entries"] = len(sizes)
    if options.json:
        print_json(facts | {"bytes": sum(sizes), "most_bytes": disk_cache.MAX_BYTES})
        return 0
    facts["size"] = f"{sum(sizes) / 2**20:.2f} MiB of {disk_cache.MAX_BYTES // 2**20} MiB"
    for name, fact in facts.items():
        print(f"{name + ':':<9}{fact}")
    return 0
