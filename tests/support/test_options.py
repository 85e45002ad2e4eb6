import asyncio
import threading

import pytest

import clearwing as cw
from clearwing.support.options import Math, current_options


def test_blocks_nest_and_restore_after_an_error():
    with cw.options(threads=3):
        with pytest.raises(KeyError), cw.options(check=True, math="fast"):
            assert (current_options().threads, current_options().check, current_options().math) == (3, True, Math.FAST)
            raise KeyError
        assert (current_options().threads, current_options().check) == (3, False)
    assert current_options().threads is None


def test_another_thread_is_not_affected():
    seen = []
    with cw.options(threads=3):
        thread = threading.Thread(target=lambda: seen.append(current_options().threads))
        thread.start()
        thread.join()
    assert seen == [None]


def test_another_task_is_not_affected():
    async def task(threads):
        with cw.options(threads=threads):
            await asyncio.sleep(0)
            return current_options().threads

    async def both():
        return await asyncio.gather(task(1), task(2))

    assert asyncio.run(both()) == [1, 2]


def test_variables_give_the_defaults(monkeypatch):
    monkeypatch.setenv("CLEARWING_THREADS", "5")
    monkeypatch.setenv("CLEARWING_MATH", "exact")
    monkeypatch.setenv("CLEARWING_CHECK", "True")
    monkeypatch.setenv("CLEARWING_DEBUG", "")
    with cw.options(threads=2):
        options = current_options()
    assert (options.threads, options.math, options.check, options.debug) == (2, Math.EXACT, True, False)


@pytest.mark.parametrize(
    ("name", "text", "allowed"),
    [
        ("THREADS", "0", "from 1 to"),
        ("MATH", "quick", "'exact'"),
        ("CHECK", "2", "true"),
        ("CACHE_SIZE", "x", "whole"),
    ],
)
def test_a_bad_variable_names_itself_and_its_values(monkeypatch, name, text, allowed):
    monkeypatch.setenv(f"CLEARWING_{name}", text)
    with pytest.raises(ValueError, match=f"CLEARWING_{name}='{text}'.*{allowed}"):
        cw.jit(abs)


@pytest.mark.parametrize(
    "settings", [{"threads": 0}, {"threads": 2**70}, {"threads": True}, {"threads": 1.5}, {"math": 1}, {"check": "no"}]
)
def test_a_bad_option_names_itself(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))}=.*must be"), cw.options(**settings):
        pass


def test_an_unknown_option_lists_the_known_ones():
    with pytest.raises(TypeError, match=r"'thread'.*threads, math"), cw.options(thread=2):
        pass
