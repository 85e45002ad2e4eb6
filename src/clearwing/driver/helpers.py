"""Keeps compiling the helpers of a function that has fallen back, at the calls where that pays.

Each site of a call keeps an account, in estimated microseconds. It pays for every call that it routes and earns what
the callee saves. Once its credit is gone it is idle, and calls as plain Python does.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from clearwing.capture import is_user_function
from clearwing.driver.routing import routed_code

if TYPE_CHECKING:
    from clearwing.driver.dispatch import Dispatcher

_ROUTING, _COPYING = 0.5, 0.6  # What it costs to route a call, and to make a function of routed code.
_CREDIT = 400.0  # What a site starts with, and the most that it can hold.
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Helpers:
    """Dispatchers by code, each of which takes its function as an argument, so that all its closures share it."""

    def __init__(self, make_dispatcher: Callable[[], Dispatcher]) -> None:
        self._make_dispatcher = make_dispatcher
        # By the identity of the code, since code from different files can be equal.
        self._dispatchers: dict[int, tuple[CodeType, Dispatcher | None]] = {}
        self._routed: dict[int, _Routed] = {}

    def plain(self, callee: Any) -> Any:
        """The callee as plain Python, but for the helpers that it calls."""
        function = callee.__func__ if type(callee) is MethodType else callee
        return self._routed_of(function).bind(callee, function) if type(function) is FunctionType else callee

    def route(self, callee: Any) -> tuple[Any, float]:
        """What to call in place of `callee`, and the time that this saves."""
        function = callee.__func__ if type(callee) is MethodType else callee
        if type(function) is not FunctionType:
            return callee, 0.0
        code = function.__code__
        if id(code) not in self._dispatchers:
            is_helper = is_user_function(function) and not code.co_flags & _SUSPENDS
            self._dispatchers[id(code)] = code, self._make_dispatcher() if is_helper else None
        if (dispatcher := self._dispatchers[id(code)][1]) is None:
            return callee, 0.0
        if not dispatcher.mostly_falls_back:
            return partial(dispatcher.entry, callee), dispatcher.saving
        # It may be called in a hot loop, where looking for a variant costs too much. Its own helpers may still gain.
        routed = self._routed_of(function)
        earned, routed.earned = routed.earned, 0.0
        return routed.bind(callee, function), earned - _COPYING

    def wake(self) -> None:
        """Gives every site a fresh start."""
        for routed in list(self._routed.values()):
            for site in routed.sites:
                site.credit, site.is_idle = _CREDIT, False
            routed.is_idle = routed.code is routed.original

    def _routed_of(self, function: FunctionType) -> _Routed:
        if (key := id(function.__code__)) not in self._routed:
            self._routed[key] = _Routed(function, self)
        return self._routed[key]


class _Routed:
    """A function's code with its calls routed. `earned` is what its sites have gained since a caller last asked."""

    def __init__(self, function: FunctionType, helpers: Helpers) -> None:
        self.helpers = helpers
        self.sites: list[_Site] = []
        self.earned = 0.0
        self.original, self.code = function.__code__, routed_code(function, self._add_site)
        self.is_idle = self.code is self.original

    def _add_site(self) -> _Site:
        self.sites.append(_Site(self))
        return self.sites[-1]

    def bind(self, callee: Any, function: FunctionType) -> Any:
        """The callee, which is `function` or a method of it, with the routed code."""
        if self.is_idle:
            return callee
        copy = FunctionType(self.code, function.__globals__, None, function.__defaults__, function.__closure__)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy if callee is function else MethodType(copy, callee.__self__)


class _Site:
    __slots__ = ("credit", "is_idle", "owner")

    def __init__(self, owner: _Routed) -> None:
        self.owner = owner
        self.credit, self.is_idle = _CREDIT, False

    def route(self, callee: Any) -> Any:
        if self.is_idle:
            return callee
        owner = self.owner
        routed, saving = owner.helpers.route(callee)
        gain = (saving if saving < _CREDIT else _CREDIT) - _ROUTING
        owner.earned += gain
        self.credit += gain
        if self.credit > _CREDIT:
            self.credit = _CREDIT
        elif self.credit < 0:
            self.is_idle = True
            owner.is_idle = all(site.is_idle for site in owner.sites)
        return routed
