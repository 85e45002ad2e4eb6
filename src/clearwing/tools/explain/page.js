// Links the source to the generated code. A selection is a set of spans, and only the rows in view exist.
"use strict";

const { stages, spans: spanRows, origins, selected } = JSON.parse(document.getElementById("data").textContent);
const [source, code, rows, tabs, marks, status] = ["source", "code", "rows", "tabs", "marks", "status"].map(
  (id) => document.getElementById(id),
);
const ROW = parseFloat(getComputedStyle(code).lineHeight);
const LONGEST_ROW = 2000; // Constant data can fill megabytes of one line.
const LEVELS = ["", "within", "exact"];
const [WITHIN, EXACT] = [1, 2];
const TOKENS = new RegExp(
  [
    /(?<comment>(?:^|(?<=\s))(?:#|;|\/\/)(?:\s.*|$)|(?:metadata=|loc\().*)/,
    /(?<literal>"[^"]*"|'[^']*'|(?<![\w%.])\d[\w.]*)/,
    /(?<keyword>(?<![\w%.])(?:def|return|for|in|if|elif|else|while|and|or|not|lambda|break|continue|raise|with|import|define|graph|loop|yield|allocate|release|host)\b(?![(.]))/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

const spans = spanRows.map(([file, line, column, endLine, endColumn, caller]) => ({
  file, line, column, endLine, endColumn, caller,
}));
const sourceLines = [...source.querySelectorAll(".line")].map((element) => {
  const [file, number] = element.id.split("-").slice(1).map(Number);
  const here = spans.filter((span) => span.file === file && span.line <= number && number <= span.endLine);
  return { element, file, number, here, text: element.querySelector("code").textContent };
});

let stage = null;
let pinned = { exact: [], within: [] }; // What a click or a key chose. Pointing shows something else for a while.
let shown = pinned;
let levels = []; // For each origin, how it relates to what is shown.
let matches = []; // The rows that are lit.
let currentRow = -1;
let currentLine = -1;

// Selections

const compare = (line, column, otherLine, otherColumn) => line - otherLine || column - otherColumn;
const contains = (outer, inner) =>
  outer.file === inner.file &&
  compare(outer.line, outer.column, inner.line, inner.column) <= 0 &&
  compare(inner.endLine, inner.endColumn, outer.endLine, outer.endColumn) <= 0;
const callers = (span) => (span.caller < 0 ? [] : [spans[span.caller], ...callers(spans[span.caller])]);
const bySize = (a, b) => a.endLine - a.line - (b.endLine - b.line) || a.endColumn - a.column - (b.endColumn - b.column);

/** Expressions of the source, in all their calls, with the expressions and the helpers inside them. */
function ofExpressions(chosen) {
  const exact = spans.filter((span) => chosen.some((one) => contains(one, span) && contains(span, one)));
  const inside = (span) => [span, ...callers(span)].some((at) => chosen.some((one) => contains(one, at)));
  return { exact, within: spans.filter(inside), fromSource: true };
}

const ofLine = (line) => ofExpressions(line.here.filter((span) => span.line === line.number));

function ofCharacter(line, column) {
  const point = { file: line.file, line: line.number, column, endLine: line.number, endColumn: column + 1 };
  return ofExpressions(line.here.filter((span) => contains(span, point)).sort(bySize).slice(0, 1));
}

/** The origins of the innermost piece at a column of a row, or with no column, of all the row's pieces. */
function ofRow(row, column) {
  const pieces = stage.byRow.get(row) ?? [];
  const inner = pieces.filter(([, start, end]) => start <= column && column < end).slice(-1);
  const exact = (inner.length ? inner : pieces).flatMap((piece) => origins[piece[3]].map((number) => spans[number]));
  return { exact, within: [], calls: exact.flatMap(callers) };
}

function show(selection, reveal = true) {
  shown = selection;
  const [exact, within] = [new Set(selection.exact), new Set(selection.within)];
  const level = (number) => (exact.has(spans[number]) ? EXACT : within.has(spans[number]) ? WITHIN : 0);
  // Code that expressions share, such as a fused loop's counter, is exact only for the first of them.
  levels = origins.map(([first, ...others]) => Math.max(level(first), others.some(level) ? WITHIN : 0));
  paintSource();
  if (!stage) return;
  const lit = stage.pieces.filter((piece) => levels[piece[3]]);
  matches = [...new Set(lit.map((piece) => piece[0]))].sort((a, b) => a - b);
  if (reveal && selection.fromSource) {
    const best = lit.filter((piece) => levels[piece[3]] === EXACT);
    const wanted = (best.length ? best : lit).map((piece) => piece[0]);
    if (wanted.length && !wanted.some(isInView)) code.scrollTop = (wanted[0] - 4) * ROW;
  } else if (reveal) {
    const line = sourceLines.find((line) => line.here.includes(selection.exact[0]));
    if (line) revealLine(line);
  }
  const count = `${stage.lines.length.toLocaleString("en")} lines`;
  status.textContent = selection.exact.length ? `${matches.length.toLocaleString("en")} of ${count}` : count;
  if (selection.exact.length && !matches.length) status.textContent += ": this has no code of its own here";
  paintRows();
  paintMarks();
}

function pin(selection) {
  pinned = selection;
  show(selection);
}

// Painting

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** A text cut at the given columns and at its tokens. Each fragment knows its first column. */
function fragments(text, columns) {
  const tokens = [...text.matchAll(TOKENS)].map((found) => ({
    start: found.index,
    end: found.index + found[0].length,
    kind: Object.keys(found.groups).find((kind) => found.groups[kind] !== undefined),
  }));
  const all = [0, text.length, ...columns, ...tokens.flatMap((token) => [token.start, token.end])];
  const cuts = [...new Set(all)].filter((cut) => cut <= text.length).sort((a, b) => a - b);
  return cuts.slice(1).map((end, position) => {
    const start = cuts[position];
    const kind = tokens.find((token) => token.start <= start && start < token.end)?.kind ?? "";
    const fragment = element("span", kind, text.slice(start, end));
    fragment.dataset.column = start;
    return fragment;
  });
}

function paintSource() {
  const [exact, calls] = [new Set(shown.exact), new Set(shown.calls)];
  sourceLines.forEach((line, position) => {
    line.element.classList.toggle("current", position === currentLine);
    const indent = line.text.search(/\S|$/);
    const covers = (set, column) =>
      column >= indent &&
      line.here.some(
        (span) =>
          set.has(span) &&
          compare(span.line, span.column, line.number, column) <= 0 &&
          compare(line.number, column, span.endLine, span.endColumn) < 0,
      );
    for (const fragment of line.fragments) {
      const column = Number(fragment.dataset.column);
      fragment.classList.toggle("exact", covers(exact, column));
      fragment.classList.toggle("within", covers(calls, column));
    }
  });
}

function paintRows() {
  const first = Math.max(Math.floor(code.scrollTop / ROW) - 8, 0);
  const last = Math.min(first + Math.ceil(code.clientHeight / ROW) + 16, stage.lines.length);
  const key = `${stage.name} ${first} ${last}`;
  if (rows.dataset.key !== key) {
    rows.dataset.key = key;
    rows.replaceChildren(...Array.from({ length: last - first }, (_, offset) => makeRow(first + offset)));
  }
  for (const row of rows.children) {
    const number = Number(row.dataset.row);
    const pieces = stage.byRow.get(number) ?? [];
    const isWhole = pieces.length === 1 && pieces[0][1] === 0;
    row.className = `row ${isWhole ? LEVELS[levels[pieces[0][3]]] : ""} ${number === currentRow ? "current" : ""}`;
    for (const fragment of isWhole ? [] : row.querySelectorAll("[data-column]")) {
      const column = Number(fragment.dataset.column);
      const around = pieces.filter(([, start, end]) => start <= column && column < end);
      const level = Math.max(0, ...around.map((piece) => levels[piece[3]]));
      fragment.classList.toggle("exact", level === EXACT);
      fragment.classList.toggle("within", level === WITHIN);
    }
  }
}

function makeRow(number) {
  const [text, pieces] = [stage.lines[number], stage.byRow.get(number) ?? []];
  const row = element("div", "row", "");
  row.dataset.row = number;
  row.style.top = `${number * ROW}px`;
  const origin = element("span", "origin", pieces.length ? spans[origins[pieces[0][3]][0]].line : "");
  const cut = text.length > LONGEST_ROW ? `${text.slice(0, LONGEST_ROW)}…` : text;
  row.append(origin, ...fragments(cut, pieces.flatMap((piece) => piece.slice(1, 3))));
  return row;
}

function paintMarks() {
  const context = marks.getContext("2d");
  const scale = marks.height / Math.max(stage.lines.length, code.clientHeight / ROW);
  context.clearRect(0, 0, 1, marks.height);
  context.fillStyle = getComputedStyle(marks).color;
  for (const top of new Set(matches.map((row) => Math.floor(row * scale)))) context.fillRect(0, top, 1, Math.max(scale + 1, 2));
}

// Moving

const isInView = (row) => row * ROW >= code.scrollTop && (row + 1) * ROW <= code.scrollTop + code.clientHeight;
const clamp = (number, length) => Math.min(Math.max(number, 0), length - 1);

function revealLine(line) {
  const [box, frame] = [line.element.getBoundingClientRect(), source.getBoundingClientRect()];
  if (box.top < frame.top || box.bottom > frame.bottom) source.scrollTop += box.top - frame.top - frame.height / 3;
}

function revealRow(row) {
  currentRow = row;
  if (!isInView(row)) code.scrollTop = row * ROW - code.clientHeight / 2;
}

function chooseLine(position) {
  currentLine = position;
  revealLine(sourceLines[position]);
  pin(ofLine(sourceLines[position]));
}

function stepLine(step) {
  const positions = [...sourceLines.keys()].filter((at) => sourceLines[at].here.some((span) => span.line === sourceLines[at].number));
  const next = step > 0 ? positions.find((at) => at > currentLine) : positions.findLast((at) => at < currentLine);
  if (next !== undefined) chooseLine(next);
}

function stepExpression(step) {
  if (currentLine < 0) stepLine(1);
  const line = sourceLines[currentLine];
  if (!line) return;
  const same = (a, b) => contains(a, b) && contains(b, a);
  const own = line.here.filter((span) => span.line === line.number).sort((a, b) => a.column - b.column || bySize(b, a));
  const distinct = own.filter((span, at) => !at || !same(span, own[at - 1]));
  const now = distinct.findIndex((span) => pinned.exact.length && pinned.exact.every((one) => same(one, span)));
  if (distinct.length) pin(ofExpressions([distinct.at(now < 0 ? Math.min(step, 0) : (now + step) % distinct.length)]));
}

function chooseRow(row) {
  revealRow(clamp(row, stage.lines.length));
  pin(ofRow(currentRow));
}

function stepMatch(step) {
  const next = step > 0 ? matches.find((row) => row > currentRow) : matches.findLast((row) => row < currentRow);
  if (matches.length) revealRow(next ?? matches.at(Math.min(step, 0)));
  paintRows();
}

function chooseStage(position) {
  stage = stages.at(position % stages.length);
  stage.byRow ??= Map.groupBy(stage.pieces, (piece) => piece[0]);
  for (const other of stages) {
    other.tab.setAttribute("aria-selected", other === stage);
    other.tab.tabIndex = other === stage ? 0 : -1;
  }
  if (tabs.contains(document.activeElement)) stage.tab.focus();
  tabs.scrollLeft += stage.tab.getBoundingClientRect().right - tabs.getBoundingClientRect().right + 60;
  rows.style.height = `${stage.lines.length * ROW + 8}px`;
  rows.replaceChildren();
  rows.dataset.key = "";
  code.scrollTo(0, 0);
  currentRow = -1;
  show({ ...pinned, fromSource: true });
}

const stepStage = (step) => chooseStage(stages.indexOf(stage) + step);

// Events

function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}

/** `find` gives the selection under the pointer, if there is one. */
function onPointer(pane, find) {
  let last = null;
  pane.addEventListener("mousemove", ({ target }) => {
    if (target === last) return;
    last = target;
    const found = find(target, false);
    if (found?.exact.length) show(found);
    else if (shown !== pinned) show(pinned, false);
  });
  pane.addEventListener("mouseleave", () => {
    last = null;
    show(pinned, false);
  });
  pane.addEventListener("click", ({ target }) => pin(find(target, true) ?? ofExpressions([])));
}

for (const line of sourceLines) {
  const columns = line.here.flatMap((span) => [span.column, span.endColumn]);
  line.fragments = fragments(line.text, [line.text.search(/\S|$/), ...columns]);
  line.element.querySelector("code").replaceChildren(...line.fragments);
}
onPointer(source, (target, isClick) => {
  const position = sourceLines.findIndex((line) => line.element.contains(target));
  if (isClick) currentLine = position;
  if (position < 0) return null;
  const column = target.dataset.column;
  return column ? ofCharacter(sourceLines[position], Number(column)) : ofLine(sourceLines[position]);
});
onPointer(code, (target, isClick) => {
  const row = target.closest(".row");
  if (isClick && row) currentRow = Number(row.dataset.row);
  return row && ofRow(Number(row.dataset.row), Number(target.dataset.column));
});
onKeys(source, {
  ArrowDown: () => stepLine(1),
  ArrowUp: () => stepLine(-1),
  ArrowRight: () => stepExpression(1),
  ArrowLeft: () => stepExpression(-1),
});
onKeys(code, {
  ArrowDown: () => chooseRow(currentRow < 0 ? Math.ceil(code.scrollTop / ROW) : currentRow + 1),
  ArrowUp: () => chooseRow(currentRow - 1),
  PageDown: () => chooseRow(currentRow + Math.floor(code.clientHeight / ROW)),
  PageUp: () => chooseRow(currentRow - Math.floor(code.clientHeight / ROW)),
  Home: () => chooseRow(0),
  End: () => chooseRow(Infinity),
});
onKeys(tabs, { ArrowRight: () => stepStage(1), ArrowLeft: () => stepStage(-1) });
for (const link of document.querySelectorAll("a[href^='#line-']")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    const position = sourceLines.findIndex((line) => `#${line.element.id}` === link.getAttribute("href"));
    if (position >= 0) chooseLine(position);
    source.focus();
  });
}
document.getElementById("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
  show(shown, false);
});

if (stages.length) {
  stages.forEach((one, position) => {
    const [family, member] = one.name.split(/:(.*)/);
    if (!stages[position - 1]?.name.startsWith(`${family}:`)) {
      tabs.appendChild(element("span", "family", member ? family : "")).ariaHidden = true;
    }
    one.tab = tabs.appendChild(element("button", "", member || one.name));
    one.tab.ariaLabel = one.name;
    one.tab.setAttribute("role", "tab");
    one.tab.addEventListener("click", () => chooseStage(position));
  });
  onKeys(document, {
    n: () => stepMatch(1),
    p: () => stepMatch(-1),
    "]": () => stepStage(1),
    "[": () => stepStage(-1),
    Escape: () => pin(ofExpressions([])),
  });
  code.addEventListener("scroll", paintRows);
  chooseStage(Math.max(stages.findIndex((one) => one.name === "ir:loops"), 0));
  new ResizeObserver(paintRows).observe(code);
} else {
  document.getElementById("generated").hidden = true;
  source.previousElementSibling.querySelector(".hint").hidden = true;
  pin(ofExpressions(selected < 0 ? [] : [spans[selected]]));
}
