"""Show or clear the disk cache of compiled code.

CLEARWING_CACHE_DIR chooses the folder.

example:
  clearwing cache clear
"""

from __future__ import annotations

import argparse
import importlib


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show", help="default: show")


def run(options: argparse.Namespace) -> int:
    disk_cache = importlib.import_module("clearwing.runtime.disk_cache")  # It imports LLVM.
    print(f"folder:  {disk_cache.directory()}")
    if options.action == "clear":
        print(f"removed: {disk_cache.clear()}")
    entries = disk_cache.entries()
    print(f"entries: {len(entries)}")
    print(f"size:    {sum(entry.size for entry in entries) / 2**20:.2f} MiB of {disk_cache.MAX_BYTES // 2**20} MiB")
    return 0
