"""`try` and `with` around code that can raise at run time."""

import contextlib
import io
import math
import time

import numpy as np
import pytest

import clearwing as cw
from tests.capture.programs import WHOLE, Programs, X
from tests.oracle import check

programs = Programs()
test_agrees_with_python = programs.test()


@programs((X, 3), (X, 50))
def default_for_a_missing_item(x, k):
    try:
        item = x[k]
    except IndexError:
        item = -1
    return item


@programs(X, abs(X))
def handler_within_a_loop(x):
    total = 0.0
    for value in x:
        try:
            if value > 9:
                raise KeyError(value)
            total += math.sqrt(value)
        except (KeyError, ValueError):
            continue
    return total


@programs((X, 3), (X, 50), raises=...)
def other_errors_pass_through(x, k):
    try:
        return x[k]
    except ZeroDivisionError:
        return None


@programs((X, 3), (X, 50), raises=...)
def finally_before_any_effect(x, k):
    try:
        item = x[k]
    finally:
        print("done")
    return item


def finally_after_writes(whole):
    label = "done"
    try:
        for i in range(len(whole)):
            whole[i] = whole[whole[i]] + 1
    finally:
        print(label, whole.sum())
        whole[0] = -1


@pytest.mark.parametrize("shift", [-1, 3])
def test_finally_runs_on_the_host_after_an_effect(shift):
    check(finally_after_writes, np.arange(9) + shift, raises=..., backend="native")


class Section:
    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        print(kind)
        return True


@programs((X, 3), (X, 50))
def manager_swallows_an_error(x, k):
    with Section():
        return x[k]


@programs(np.arange(9), np.arange(9) + 3)
def handlers_after_effects(whole):
    for i in range(len(whole)):
        whole[i] += 1
        try:
            item = whole[whole[i]]
            whole[0] += math.isqrt(int(item) - 4)
        except IndexError:
            item = -1
        except ValueError:
            continue
        else:
            print("fine")
        print(item)


@programs(X, raises=KeyError)
def one_error_becomes_another(x):
    x[0] = 1
    try:
        return x[int(x[0]) * 50]
    except IndexError as error:
        raise KeyError("missing") from error


def inverse_or_zeros(matrix):
    try:
        if matrix.ndim == 2:
            return np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        return matrix * 0


@programs(np.eye(2), np.ones((2, 2)))
def the_inner_handler_comes_first(matrix):
    try:
        return inverse_or_zeros(matrix)
    except Exception:
        return None


def test_a_host_call_that_fails_goes_to_its_handler(tmp_path):
    def newton(matrix, x, folder):
        for step in range(20):
            name = f"{folder}/{step % 2}/file"
            try:
                np.savetxt(name, x)
            except OSError as error:
                print(error)
            matrix[0, 0] -= 1
            try:
                x = np.linalg.solve(matrix, x)
            except np.linalg.LinAlgError:
                break
        return x, step

    (tmp_path / "1").mkdir()
    assert check(newton, np.eye(3) * 9, X[:3], tmp_path, exact=False).cache_info().fallbacks == 0


class Timer:
    def __init__(self, label):
        self.label = label

    def __enter__(self):
        self.start = time.perf_counter()
        return self

    def __exit__(self, *details):
        print(self.label, time.perf_counter() >= self.start)


@contextlib.contextmanager
def announced(label):
    print("start", label)
    try:
        yield len(label)
    finally:
        print("end", label)


@pytest.mark.parametrize("shift", [-1, 3])
def test_managers_of_the_users_exit_after_an_effect(shift):
    def timed(whole):
        with Timer("outer"), announced("inner") as length:
            for i in range(len(whole)):
                whole[i] = whole[whole[i]] + 1
                if whole[i] > 99:
                    return length
        return None

    check(timed, np.arange(9) + shift, raises=..., backend="native")


def is_positive_definite(matrix):
    try:
        for _ in matrix:
            np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def test_python_runs_only_the_calls_that_raise():
    jitted = check(is_positive_definite, np.eye(3))
    assert jitted.cache_info().fallbacks == 0
    assert check(jitted, -np.eye(3)).cache_info()[2:5] == (1, 0, 2)


def test_native_code_runs_finally_once_on_each_way_out():
    def dump(whole, file):
        try:
            for position in whole:
                file.write(str(whole[position]))
        finally:
            file.write(".")

    jitted, file = cw.jit(dump, strict=True), io.StringIO()
    jitted(np.arange(5), file)
    with pytest.raises(IndexError):
        jitted(np.arange(5) + 3, file)
    assert file.getvalue() == "01234.67."


def test_a_host_result_of_another_type_is_left_to_python():
    jitted = check(lambda whole: math.perm(int(whole[5]) * 3, int(whole[0])) + 1, WHOLE)
    check(jitted, WHOLE * 9)
