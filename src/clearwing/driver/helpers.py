"""Keeps compiling the helpers of a function that has fallen back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clearwing.driver.settings import Settings


class Helpers:
    def __init__(self, settings: Settings, dispatcher: Any) -> None:
        self.settings = settings

    def plain(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function
