"""A report as lists, dicts, strings and numbers, ready for JSON."""

from __future__ import annotations

from typing import Any

from clearwing.tools.explain import wording
from clearwing.tools.explain.findings import Findings, Rewritten
from clearwing.tools.explain.lines import LineFacts, Place


def findings_data(findings: Findings) -> dict[str, Any]:
    """What was not measured is None."""
    return {
        "call": findings.signature,
        "fallback": findings.refusal and str(findings.refusal),
        "seconds": findings.seconds,
        "compile_seconds": findings.compile_seconds,
        "lines": [_line(findings, place, facts) for place, facts in sorted(findings.lines.facts.items())],
        "advice": [place._asdict() | {"text": text} for place, text in findings.advice()],
        "rewrites": list(map(_rewrite, findings.rewrites)),
        "history": findings.history,
    }


def _line(findings: Findings, place: Place, facts: LineFacts) -> dict[str, Any]:
    remarks = [text for row in wording.notes(facts, findings.has_loops) for _, text in row]
    return place._asdict() | {"share": facts.share if findings.has_shares else None, "remarks": remarks}


def _rewrite(rewrite: Rewritten) -> dict[str, Any]:
    return rewrite._asdict() | {"place": rewrite.place and rewrite.place._asdict()}
