"""The format: the encoder on its own, and every kind of map as npm's `source-map` reads it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import clearwing as cw
from clearwing.support.spans import Span
from clearwing.tools.sourcemaps.maps import Piece, encode_mappings
from tests import outside
from tests.tools.mapping import decode, from_column, load

FIELD = st.integers(0, 2**31 - 1)
SEGMENT = st.tuples(FIELD) | st.tuples(FIELD, FIELD, FIELD, FIELD, FIELD)


@settings(max_examples=50, deadline=None)
@given(st.lists(st.lists(SEGMENT, max_size=4).map(sorted), min_size=1, max_size=4))
def test_encoding_round_trips(lines):
    assert decode(encode_mappings(lines)) == lines


def test_known_digits():
    assert encode_mappings([[(0, 0, 0, 16, 0), (1000,)], [], [(1, 0, 2, 15, 0)]]) == "AAAgBA,w+B;;CAEDA"


def test_inner_pieces_win_and_segments_are_closed(tmp_path):
    file = tmp_path / "source.py"
    file.write_text("é = '😀' + a\nb\n", encoding="utf-8")
    a, b = Span(str(file), 1, 14, 1, 15, "f"), Span(str(file), 2, 0, 2, 1, "g")
    pieces = [Piece(0, 1, 7, (a,)), Piece(0, 3, 5, (b,)), Piece(2, 0, 4, (b, a))]
    data = json.loads(cw.SourceMapDump.of_pieces("mine", "😀0123456\n\nboth", pieces).source_map.to_json())
    at_a, at_b = (0, 0, 11, 0), (0, 1, 0, 1)
    assert decode(data.pop("mappings")) == [
        [(2, *at_a), (4, *at_b), (6, *at_a), (8,)],
        [],
        [(0, *at_b), (1, *at_a), (2, *at_b), (4,)],
    ]
    content = [file.read_text(encoding="utf-8")]
    assert data == dict(version=3, file="mine", sources=[str(file)], sourcesContent=content, names=["f", "g"])


READER = """
const { SourceMapConsumer } = require("source-map");
const read = ([map, queries]) => SourceMapConsumer.with(map, null, (consumer) => queries.map(([line, column]) => {
  const found = consumer.originalPositionFor({ line, column });
  const lines = found.source && consumer.sourceContentFor(found.source).split("\\n");
  return lines && [lines[found.line - 1].slice(found.column), found.name];
}));
const asked = JSON.parse(require("fs").readFileSync(0, "utf8"));
Promise.all(asked.map(read)).then((all) => console.log(JSON.stringify(all)));
"""


def test_npm_reads_the_positions_that_we_meant(tmp_path):
    node, modules = outside.program("node"), Path(sys.prefix, "node_modules")
    if not (modules / "source-map").is_dir():
        outside.lacking("npm's source-map")
    module = load(
        tmp_path / "modèle.py",
        """
        import numpy as np
        def räumen(x):
            return "😀" and np.tanh(x)
        def f(a, 𠀀):
            größe = a @ 𠀀 @ 𠀀[0]; return räumen(größe) * größe.sum()
        """,
    )
    dumps = cw.source_maps(module["f"])(np.ones((40, 50)), np.ones((50, 50)))
    assert len(dumps) == 10
    asked, meant = [], []
    for dump in dumps:
        lines, expected = dump.generated_code.split("\n"), {}
        for number, text in enumerate(lines, 1):
            expected[number, len(text.encode("utf-16-le")) // 2] = None
        for line, column, _, (span, *_) in dump.source_map.pieces:
            source = dump.source_map.sources[span.file][span.line - 1].rstrip("\n").encode()
            start = len(lines[line][:column].encode("utf-16-le")) // 2
            assert from_column(lines[line], start) == lines[line][column:]
            expected[line + 1, start] = [source[span.column :].decode(), span.function]
        assert ["np.tanh(x)", "räumen"] in expected.values(), dump.pass_name
        asked.append([dump.source_map.to_json(), list(expected)])
        meant.append(list(expected.values()))
    environment = {**os.environ, "NODE_PATH": str(modules)}
    answer = subprocess.check_output([node, "-e", READER], input=json.dumps(asked).encode(), env=environment)
    assert json.loads(answer) == meant
