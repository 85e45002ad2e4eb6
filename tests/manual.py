"""Writes the generated tables of the manual: `python -m tests.manual functions scikit-learn`.

The second runs each entry plain and jitted, and lists it only if the two agree.
"""

import os
import re
import sys
import textwrap
import warnings
from pathlib import Path

import numpy as np

from clearwing.array.attributes import REFUSED
from clearwing.array.registry import lookup
from clearwing.capture.builtins import HANDLERS
from clearwing.capture.callees import Conduct, conduct_of

DOCS = Path(__file__).parent.parent / "docs"
MARK = "<!-- `python -m tests.manual {}` writes all that follows. -->\n"

# The members of arrays that the tracer has as plain attributes.
ATTRIBUTES = {"dtype", "ndim", "shape", "size"}
OWNERS = {
    "np": np,
    "np.linalg": np.linalg,
    "np.fft": np.fft,
    "np.lib.stride_tricks": np.lib.stride_tricks,
    "ndarray": np.ndarray,
}


def treatment(owner, name):
    """How compiled code deals with a member of NumPy, or None for one that is not worth listing."""
    member = getattr(owner, name)
    if name.startswith(("_", "show_")) or name == "test":
        return None
    if lookup(getattr(type(member), "__getitem__", None)) and owner is np:
        return "Native"
    if owner is not np.ndarray and (not callable(member) or (isinstance(member, type) and member is not np.ndarray)):
        return None
    if owner is np.ndarray and name in REFUSED:
        return "Fallback"
    is_handled = member in HANDLERS and name not in ("seterr", "geterr")  # Theirs make host calls.
    if lookup(member) or is_handled or (owner is np.ndarray and name in ATTRIBUTES):
        return "Native"
    if owner is np.ndarray:
        return "Host call"
    return "Host call" if conduct_of(member) is Conduct.PURE else "Host call, with effects"


def function_rows():
    """`{(owner, name): treatment}` for this version of NumPy."""
    with warnings.catch_warnings(action="ignore"):
        found = {(label, name): treatment(owner, name) for label, owner in OWNERS.items() for name in dir(owner)}
    return {key: kind for key, kind in found.items() if kind}


def listing(names):
    return textwrap.fill(", ".join(f"`{name}`" for name in names), 120, break_on_hyphens=False, break_long_words=False)


def sections(rows):
    """Markdown for `{(group, name): kind}`."""
    text = ""
    for group in dict.fromkeys(group for group, _ in rows):
        text += f"\n### {group}\n"
        for kind in sorted({kind for key, kind in rows.items() if key[0] == group}, key=lambda k: (k[0] != "N", k)):
            text += f"\n**{kind}**\n\n{listing(n for (g, n), k in rows.items() if (g, k) == (group, kind))}\n"
    return text


def parsed(page):
    """The rows of a page, as `sections` took them."""
    rows, group, kind = {}, None, None
    for line in (DOCS / f"{page}.md").read_text().partition(MARK.format(page))[2].splitlines():
        if line.startswith("### "):
            group = line[4:]
        elif line.startswith("**"):
            kind = line.strip("*")
        elif group:
            rows |= {(group, name): kind for name in re.findall("`([^`]+)`", line)}
    return rows


def functions():
    return f"\nThe names are those of NumPy {np.__version__.rpartition('.')[0]}.\n{sections(function_rows())}"


def scikit_learn():
    os.environ["SCIPY_ARRAY_API"] = "1"
    from tests.capture import library_survey

    rows = {key: trial() for key, trial in library_survey.trials().items()}
    return f"\nTried with {library_survey.VERSIONS}.\n{sections(rows)}"


if __name__ == "__main__":
    for page in sys.argv[1:]:
        path, mark = DOCS / f"{page}.md", MARK.format(page)
        tables = {"functions": functions, "scikit-learn": scikit_learn}[page]()
        path.write_text(path.read_text().partition(mark)[0] + mark + tables)
