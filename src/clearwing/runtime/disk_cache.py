"""Object code kept between processes.

An entry is a file that holds a checksum and then its data. It appears whole or not at all, and anything
that goes wrong is a miss. The code in it will run, so a folder that others can write to is not used.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
import threading
from functools import cache
from pathlib import Path

import llvmlite
import numpy as np
import platformdirs

from clearwing.backends.llvm.target import host_target
from clearwing.runtime import blas
from clearwing.support.frozen import frozen
from clearwing.support.options import current_options

MAX_BYTES = 256 * 2**20
PRUNE_INTERVAL = 32  # Listing a full folder costs more than a compile, so only one store in so many does.

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_OUR_FILES = re.compile(r"[0-9a-f]{64}\.(code|\d+-\d+\.partial)")


@frozen(slots=True)
class Entry:
    path: Path
    size: int
    used: float


def directory() -> Path:
    """A folder of our own inside the chosen one, so that it is private whatever the permissions of that are."""
    chosen = current_options().cache_dir or platformdirs.user_cache_dir("clearwing")
    return Path(os.path.expanduser(chosen), "code")


def make_key(*parts: str | bytes) -> str:
    """A name for what these parts compile to, with this compiler on this machine."""
    digest = hashlib.sha256(_environment())
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8))
        digest.update(data)
    return digest.hexdigest()


def load(key: str) -> bytes | None:
    path = directory() / f"{key}.code"
    try:
        if not _is_private(path.parent.stat()):
            return None
        with path.open("rb") as file:
            if not _is_private(os.fstat(file.fileno())):
                return None
            checksum, data = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(key, data):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return data


def store(key: str, data: bytes) -> None:
    folder = directory()
    partial = folder / f"{key}.{os.getpid()}-{threading.get_ident()}.partial"
    try:
        for level in (folder.parent, folder):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(folder.stat()):
            return
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(_checksum(key, data) + data)
        partial.replace(folder / f"{key}.code")
    except OSError:
        _remove(partial)
        return
    if int(key, 16) % PRUNE_INTERVAL == 0 or len(data) * PRUNE_INTERVAL * 16 > MAX_BYTES:
        prune()


def entries() -> list[Entry]:
    """The most recently used first. What a killed writer left behind counts too, so it is evicted in its turn."""
    found = []
    with contextlib.suppress(OSError), os.scandir(directory()) as listing:
        for file in listing:
            if _OUR_FILES.fullmatch(file.name):
                with contextlib.suppress(OSError):
                    status = file.stat()
                    found.append(Entry(Path(file.path), status.st_size, status.st_mtime))
    return sorted(found, key=lambda entry: entry.used, reverse=True)


def prune() -> None:
    """Evicts the least recently used entries, leaving room for the stores until the next time."""
    room = MAX_BYTES * 3 // 4
    for entry in entries():
        room -= entry.size
        if room < 0:
            _remove(entry.path)


def clear() -> int:
    """Removes every entry, and nothing else in the folder. Gives their number."""
    return sum(_remove(entry.path) for entry in entries())


def source_hash(package: Path) -> bytes:
    """A hash of the Python files below a folder, wherever that is."""
    digest = hashlib.sha256()
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
        for name in sorted(names):
            if name.endswith(".py"):
                with contextlib.suppress(OSError), open(os.path.join(folder, name), "rb", buffering=0) as file:
                    source = file.read()
                    digest.update(f"{folder.removeprefix(str(package))}/{name} {len(source)}".encode() + source)
    return digest.digest()


@cache
def _environment() -> bytes:
    facts = (sys.version, np.__version__, llvmlite.__version__, host_target(), blas.available())
    return source_hash(Path(__file__).parents[1]) + repr(facts).encode()


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


def _remove(path: Path) -> bool:
    try:
        path.unlink()
    except OSError:
        return False
    return True
