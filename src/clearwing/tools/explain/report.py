"""What `explain` gives."""

from __future__ import annotations

import html
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from clearwing.driver.jit import Jitted
from clearwing.driver.variants import Call
from clearwing.kernels.launch import Kernel
from clearwing.support.errors import Unsupported
from clearwing.tools.explain.data import findings_data
from clearwing.tools.explain.findings import Findings, history_of, investigate, signature_of
from clearwing.tools.explain.lines import places_of
from clearwing.tools.explain.page import format_page
from clearwing.tools.explain.text import format_findings
from clearwing.tools.explain.wording import excerpts
from clearwing.tools.sourcemaps.maps import SourceMapDump
from clearwing.tools.sourcemaps.passes import compile_stages
from clearwing.tools.sourcemaps.registry import run_passes
from clearwing.tools.sourcemaps.stages import Stages, settings_for


class Report:
    """How one call is compiled, and where its time goes. `str` gives the text, and `save` writes the page."""

    def __init__(
        self,
        fn: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        passes: str,
        options: Mapping[str, Any],
        run: bool = True,
    ) -> None:
        if isinstance(fn, Kernel):
            raise TypeError("`explain` takes a function, not a kernel: `source_maps` shows the stages of one")
        self._call, self._passes, self._options = (fn, args, kwargs), passes, options
        self._stages: Stages | None = None
        self._dumps: list[SourceMapDump] | None = None  # Only the page needs them, and XLA's are slow to make.
        self.findings = findings = Findings(signature_of(fn, args, kwargs))
        settings = settings_for(fn, options)
        if isinstance(fn, Jitted):
            findings.history = history_of(fn.dispatcher, Call(args, kwargs, settings.options()))
        try:
            stages = Stages(fn, args, kwargs, options)
            investigate(stages, findings, run)
            self._stages = stages
            self._sources = excerpts(findings.lines.facts)
        except Unsupported as refusal:
            if options.get("strict"):
                raise
            findings.refusal = refusal.with_traceback(None)
            self._sources = excerpts(reversed(places_of((refusal.span,) if refusal.span else ())))

    def __str__(self) -> str:
        return format_findings(self.findings, self._sources)

    __repr__ = __str__

    def as_data(self) -> dict[str, Any]:
        """What `clearwing explain --json` prints."""
        return findings_data(self.findings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page as one HTML file, which needs no network."""
        Path(path).write_text(self._page(), encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        """A frame keeps the page's styles and script apart from the notebook's, and from other reports."""
        style = "width: 100%; height: 720px; border: 1px solid #8884; border-radius: 6px; resize: vertical"
        page = html.escape(self._page().encode(errors="replace").decode())
        return f'<iframe title="Clearwing report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def with_stages(self) -> Self:
        """Makes the page's stages now, and lets go of the arguments."""
        if self._dumps is None:
            compiled = [(compile_stages, self._stages)]
            self._dumps = run_passes(self._passes, self._call, self._options, compiled) if self._stages else []
            self._call, self._stages = (self._call[0], (), {}), None
        return self

    def update_history(self) -> None:
        """Takes in the calls that a jitted function has had since."""
        if isinstance(jitted := self._call[0], Jitted):
            self.findings.history = history_of(jitted.dispatcher)

    def _page(self) -> str:
        return format_page(self.findings, self._sources, self.with_stages()._dumps or [])
