import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from subprocess import PIPE

import pytest

from clearwing.runtime import disk_cache
from clearwing.runtime.modules import RuntimeModule
from clearwing.runtime.native import pool
from clearwing.support.options import options

KEY = disk_cache.make_key("graph")


@pytest.fixture(autouse=True)
def folder(tmp_path):
    with options(cache=True, cache_dir=tmp_path / "cache"):
        yield disk_cache.directory()


def test_an_entry_is_stored_privately_and_can_be_cleared(folder):
    assert disk_cache.load(KEY) is None and disk_cache.entries() == []
    disk_cache.store(KEY, b"code")
    assert disk_cache.load(KEY) == b"code"
    (entry,) = disk_cache.entries()
    assert not any(path.stat().st_mode & 0o077 for path in (entry.path, folder, folder.parent))
    (folder / "notes.txt").write_text("not ours")
    assert disk_cache.clear() == 1 and os.listdir(folder) == ["notes.txt"]


def test_keys_tell_parts_apart():
    assert len({disk_cache.make_key(*parts) for parts in [("ab",), ("a", "b"), ("ab", ""), ("", "ab")]}) == 4


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_a_miss(damage):
    disk_cache.store(KEY, b"code")
    (entry,) = disk_cache.entries()
    entry.path.write_bytes(damage(entry.path.read_bytes()))
    assert disk_cache.load(KEY) is None
    disk_cache.store(KEY, b"code")
    assert disk_cache.load(KEY) == b"code"


def test_an_entry_under_another_name_is_a_miss(folder):
    disk_cache.store(KEY, b"code")
    other = disk_cache.make_key("other")
    shutil.copy(folder / f"{KEY}.code", folder / f"{other}.code")
    assert disk_cache.load(other) is None


def test_what_others_can_write_is_not_trusted(folder):
    disk_cache.store(KEY, b"code")
    for path in (folder, folder / f"{KEY}.code"):
        path.chmod(0o777)
        assert disk_cache.load(KEY) is None
        path.chmod(0o700)
    assert disk_cache.load(KEY) == b"code"


def test_an_unusable_folder_is_a_miss(folder):
    folder.parent.write_text("a file is in the way")
    disk_cache.store(KEY, b"code")
    assert disk_cache.load(KEY) is None and disk_cache.clear() == 0


def test_a_write_that_runs_out_of_room_leaves_nothing(folder):
    """The limit holds for every file of a process, so it is set in another."""
    script = f"""if True:
        import resource
        from clearwing.runtime import disk_cache
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        disk_cache.store({KEY!r}, bytes(1000))
    """
    variables = os.environ | {"CLEARWING_CACHE": "1", "CLEARWING_CACHE_DIR": str(folder.parent)}
    subprocess.run([sys.executable, "-c", script], env=variables, check=True, capture_output=True)
    assert os.listdir(folder) == []


def test_a_read_only_folder_still_gives_hits(monkeypatch):
    def refuse(*arguments, **keywords):
        raise OSError(errno.EROFS, "read-only file system")

    disk_cache.store(KEY, b"code")
    with monkeypatch.context() as patch:  # Permissions would not stop root.
        for name in ("open", "utime", "unlink", "mkdir", "replace"):
            patch.setattr(os, name, refuse)
        disk_cache.store(KEY, b"other")
        assert disk_cache.load(KEY) == b"code" and disk_cache.clear() == 0


def test_readers_never_see_half_of_a_write():
    versions = [bytes([writer]) * 100_000 for writer in range(8)]

    def store_and_load(data):
        disk_cache.store(KEY, data)
        return disk_cache.load(KEY)

    with ThreadPoolExecutor(8) as writers:
        jobs = [writers.submit(copy_context().run, store_and_load, data) for data in versions * 10]
    assert all(job.result() in versions for job in jobs) and len(disk_cache.entries()) == 1


def test_the_least_recently_used_entries_are_evicted(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 10_000)
    disk_cache.store(KEY, bytes(1000))
    for age, key in enumerate(disk_cache.make_key(str(number)) for number in range(30)):
        disk_cache.store(key, bytes(1000))
        os.utime(folder / f"{key}.code", (age, age))
        assert disk_cache.load(KEY) and sum(entry.size for entry in disk_cache.entries()) <= 10_000


def test_the_source_hash_follows_contents_and_not_place(tmp_path):
    for name in ("here", "there"):
        (tmp_path / name / "inner").mkdir(parents=True)
        (tmp_path / name / "inner/module.py").write_text("x = 1")
    assert disk_cache.source_hash(tmp_path / "here") == disk_cache.source_hash(tmp_path / "there")
    (tmp_path / "there/inner/module.py").write_text("x = 2")
    assert disk_cache.source_hash(tmp_path / "here") != disk_cache.source_hash(tmp_path / "there")


def test_a_module_of_the_runtime_is_compiled_once_for_a_machine():
    def module():
        return RuntimeModule("pool", pool.EXPORTS)

    expected = module().object_code(cache=False)
    assert disk_cache.entries() == []
    assert not module().is_ready(cache=True)
    assert module().object_code(cache=True) == expected
    assert module().is_ready(cache=True)


WRITER = """
from clearwing.runtime import disk_cache
key = disk_cache.make_key("graph")
for turn in range(100_000):
    disk_cache.store(key, bytes([turn % 256]) * 300_000)
    if turn == 0:
        print(flush=True)
"""


def test_processes_killed_while_they_write_leave_a_whole_entry(folder, tmp_path):
    environment = {**os.environ, "CLEARWING_CACHE": "1", "CLEARWING_CACHE_DIR": str(tmp_path / "cache")}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER], env=environment, stdout=PIPE) for _ in range(8)]
    try:
        writers[0].stdout.readline()
        for writer in writers[1:]:
            writer.stdout.readline()
            assert len(set(disk_cache.load(KEY))) == 1
    finally:
        for writer in writers:
            writer.kill()
            writer.communicate()
    data = disk_cache.load(KEY)
    assert data == data[:1] * 300_000
