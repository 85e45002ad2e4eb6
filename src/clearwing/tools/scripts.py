"""Runs a user's script up to its first call of a named function, and hands over that call."""

from __future__ import annotations

import contextlib
import gc
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import clearwing as cw


class UsageError(Exception):
    """The user asked a tool for something that cannot be done. The message says what, in one line."""


@dataclass(frozen=True)
class Call:
    """A plain Python function and the arguments for one call of it."""

    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Target:
    """A function in a script, as in `script.py:function` or `script.py:Class.method`."""

    script: Path
    name: str
    argv: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str, argv: Sequence[str] = ()) -> Target:
        script, _, name = text.rpartition(":")
        if not script or not all(part.isidentifier() for part in name.split(".")):
            raise UsageError(f"expected script.py:function, not {text!r}")
        if not Path(script).is_file():
            raise UsageError(f"no such script: {script}")
        return cls(Path(script).resolve(), name, tuple(argv))


class _Intercepted(BaseException):
    """Stops the script. It is no `Exception`, so that the script's own handlers let it pass."""


def intercept(target: Target) -> Call:
    """Run the script as `__main__`, with compilation off, and stop it as it enters the function.

    What the script prints goes to standard error, which leaves standard output to the tool.
    """
    module = ModuleType("__main__")
    calls: list[Call] = []

    def on_call(frame: FrameType, event: str, argument: object) -> None:
        if _is_target(frame.f_code, target, vars(module)):
            calls.append(_call_of(frame))
            raise _Intercepted

    try:
        with cw.options(disable=True), _tracing(on_call):
            run_as_main(module, target.script, target.argv)
    except _Intercepted:
        pass
    except SystemExit as stop:
        if stop.code and not calls:
            raise UsageError(f"{target.script.name} exited ({stop.code}) before it called `{target.name}`") from None
    except Exception as error:
        if not calls:
            raise UsageError(_describe_failure(error, target)) from error
    if not calls:
        raise UsageError(f"{target.script.name} never calls `{target.name}`; add a call with typical arguments")
    return calls[0]


def _is_target(code: CodeType, target: Target, namespace: Mapping[str, Any]) -> bool:
    # Going by the name that the script binds covers imported functions and `fast = cw.jit(slow)`.
    bound = namespace.get(target.name)
    if callable(bound) and getattr(inspect.unwrap(bound), "__code__", None) is code:
        return True
    return (
        code.co_filename == str(target.script)
        and code.co_qualname.rpartition("<locals>.")[2] == target.name
        and bool(code.co_flags & inspect.CO_NEWLOCALS)
    )


def _call_of(frame: FrameType) -> Call:
    """Rebuild the call that has just entered `frame`."""
    code, values = frame.f_code, frame.f_locals
    # A frame does not expose its function, and closures share their code: the cells tell them apart.
    function = next(
        candidate
        for candidate in gc.get_referrers(code)
        if isinstance(candidate, FunctionType) and candidate.__code__ is code and _closes_over(candidate, values)
    )
    signature = inspect.signature(function, follow_wrapped=False)
    bound = signature.bind_partial()
    bound.arguments.update((name, values[name]) for name in signature.parameters)
    return Call(function, bound.args, bound.kwargs)


def _closes_over(function: FunctionType, values: Mapping[str, Any]) -> bool:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    with contextlib.suppress(ValueError):  # An empty cell cannot hold a value that the frame has.
        return all(cell.cell_contents is values[name] for name, cell in cells if name in values)
    return False


def _describe_failure(error: Exception, target: Target) -> str:
    lines = [
        entry.lineno for entry in traceback.extract_tb(error.__traceback__) if entry.filename == str(target.script)
    ]
    place = f"{target.script.name}:{lines[-1]}" if lines else target.script.name
    return f"{place}: {type(error).__name__}: {error} (before any call of `{target.name}`)"


def run_as_main(module: ModuleType, script: Path, argv: Iterable[str]) -> None:
    """Runs a script in a module as `python script.py` would, but sends what is printed to standard error."""
    saved = sys.modules["__main__"], sys.argv
    sys.modules["__main__"], sys.argv, module.__file__ = module, [str(script), *argv], str(script)
    # The folder stays on the path, since the function may import its neighbours when it is called.
    sys.path.insert(0, str(script.parent))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            exec(compile(script.read_bytes(), script, "exec", dont_inherit=True), vars(module))
    finally:
        sys.modules["__main__"], sys.argv = saved


@contextlib.contextmanager
def _tracing(on_call: Callable[[FrameType, str, Any], None]) -> Iterator[None]:
    saved = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(saved)
