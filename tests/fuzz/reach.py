"""Finds which passes change a program, since a pass that never applies is never tested."""

from contextlib import ExitStack, contextmanager
from types import FunctionType
from unittest import mock

from clearwing.driver import pipeline as driver
from clearwing.ir.graph import Graph
from clearwing.loops.statements import Block
from clearwing.schedule import pipeline as scheduler
from clearwing.simplify import pipeline as simplifier


@contextmanager
def watching_passes():
    """Gives a dictionary that fills with the name of each pass that runs, and whether it changed anything."""
    changed = {}

    def watched(function):
        def run(*arguments, **keywords):
            result = function(*arguments, **keywords)
            if isinstance(result, Graph | Block) and type(arguments[0]) is type(result):
                changed[function.__name__] = changed.get(function.__name__) or result is not arguments[0]
            return result

        return run

    with ExitStack() as patches:
        for module in (driver, simplifier, scheduler):
            for name, value in list(vars(module).items()):
                if _is_imported_function(value, module):
                    patches.enter_context(mock.patch.object(module, name, watched(value)))
                elif type(value) is tuple and all(_is_imported_function(item, module) for item in value):
                    patches.enter_context(mock.patch.object(module, name, tuple(map(watched, value))))
        yield changed


def _is_imported_function(value, module):
    return isinstance(value, FunctionType) and value.__module__ != module.__name__
