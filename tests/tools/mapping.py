"""Reads source maps as a consumer does, from their JSON alone, and loads modules from text."""

import json
import runpy
import string
import textwrap
from typing import NamedTuple

DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"


class Mapping(NamedTuple):
    """`code` is the generated line from the segment on, and `text` the source line from its position on."""

    code: str
    text: str
    file: str
    line: int
    column: int
    name: str


def decode(mappings):
    state, lines = [0] * 5, []
    for group in mappings.split(";"):
        state[0] = 0
        lines.append([])
        for segment in filter(None, group.split(",")):
            count = value = shift = 0
            for digit in map(DIGITS.index, segment):
                value, shift = value + (digit % 32 << shift), shift + 5
                if digit < 32:
                    state[count] += -(value // 2) if value % 2 else value // 2
                    count, value, shift = count + 1, 0, 0
            lines[-1].append(tuple(state[:count]))
    return lines


def from_column(text, column):
    return text.encode("utf-16-le")[2 * column :].decode("utf-16-le")


def mappings(dump):
    data, found = json.loads(dump.source_map.to_json()), []
    for code, segments in zip(dump.generated_code.split("\n"), decode(data["mappings"]), strict=True):
        for start, source, line, column, name in (segment for segment in segments if len(segment) > 1):
            text = from_column(data["sourcesContent"][source].split("\n")[line], column)
            place = data["sources"][source], line + 1, column, data["names"][name]
            found.append(Mapping(from_column(code, start), text, *place))
    return found


def load(path, text):
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return runpy.run_path(str(path))
