// The ranks by steps: each cell compares a rank with the median one in that step.

import { chooser, h, problem, put } from "../dom.js";
import { counted, figure } from "../format.js";
import { arrowOf } from "../keys.js";

/**
 * One process, or a run of them. Each list has an entry for each column.
 * @typedef {object} Row
 * @property {string} label
 * @property {number} count
 * @property {string} range
 * @property {{text: string, tone: string}[]} notes
 * @property {(number | null)[]} values
 * @property {(number | null)[]} gaps the binary logarithm of the ratio to the median
 * @property {boolean[]} broken
 * @property {number[]} steps
 * @property {string[]} ranks
 * @property {number | null} ends_at
 * @property {boolean} is_missing
 */
/**
 * @typedef {object} Cells
 * @property {string} extent
 * @property {[number, number][]} spans
 * @property {Row[]} rows
 * @property {number} spike a gap beyond which is more than noise
 * @property {[number, number] | null} origin
 */
/**
 * @typedef {object} Source
 * @property {string} [figure]
 * @property {string | null} current
 * @property {(figure: string, isChosen: boolean) => Promise<Cells>} load
 * @property {((rank: string, step: number) => void) | null} goTo
 * @property {((row: Row) => string) | null} link where a row's label leads
 * @property {HTMLElement | null} [aside]
 */

const FIGURES = { loss: "Loss", grad: "Gradient norm", nonfinite: "NaN and Inf" };

/**
 * It fills itself in, since many ranks take a moment to read.
 * @param {Source} source
 */
export function rankMap(source) {
  let shown = source.figure ?? "loss";
  let asked = 0;
  const extent = h("span", { class: "is-faint ranks-extent" });
  const body = h("div", null, h("p", { class: "empty" }, "Reading the ranks…"));

  /** @param {boolean} isChosen */
  async function load(isChosen) {
    const turn = ++asked;
    const made = await source.load(shown, isChosen).then((cells) => {
      extent.textContent = cells.extent;
      return picture(cells, shown === "nonfinite", source);
    }, problem);
    if (turn === asked) put(body, made);
  }

  const choice = chooser("Of", FIGURES, shown, (value) => ((shown = value), load(true)));
  const element = h(
    "section",
    { class: "card ranks", "aria-label": "Ranks by step" },
    h(
      "header",
      null,
      h("h2", null, "Ranks by step", extent),
      h("div", { class: "toolbar" }, source.aside, choice),
    ),
    body,
  );
  return { element, ready: load(false) };
}

/**
 * @param {Cells} cells
 * @param {boolean} isCount
 * @param {Source} source
 */
function picture(cells, isCount, { current, goTo, link }) {
  const { rows, spans } = cells;
  const widest = Math.max(cells.spike * 1.5, 2);
  const readout = h("p", { class: "readout mono", "aria-live": "polite" });
  const marks = rows.map((row, at) =>
    spans.map(([first, last], column) => {
      const gap = row.gaps[column];
      const isOrigin = cells.origin?.[0] === at && cells.origin[1] === column;
      const isStopped = row.is_missing || (gap === null && column >= (row.ends_at ?? Infinity));
      const plain = gap === null ? "" : gap < 0 ? "below" : "above";
      const kind = row.broken[column] ? "broken" : isStopped ? "stopped" : plain;
      return h("i", {
        class: `${kind}${isOrigin ? " origin" : ""}`,
        style: {
          "--share": `${Math.min(Math.abs(gap ?? 0) / widest, 1) ** 1.5 * 100}%`,
          "flex-grow": last - first + 1,
        },
        onpointerenter: () => choose(at, column),
        onclick: () => (choose(at, column), open()),
      });
    }),
  );
  let [row, column] = cells.origin ?? [0, spans.length - 1];

  /**
   * @param {number} newRow
   * @param {number} newColumn
   */
  function choose(newRow, newColumn) {
    marks[row][column]?.classList.remove("chosen");
    row = Math.min(Math.max(newRow, 0), rows.length - 1);
    column = Math.min(Math.max(newColumn, 0), spans.length - 1);
    marks[row][column]?.classList.add("chosen");
    readout.textContent = spans.length ? inWords(rows[row], column, isCount) : "";
  }

  function open() {
    if (!rows[row].is_missing) goTo?.(rows[row].ranks[column], rows[row].steps[column]);
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const by = arrowOf(event);
    if (event.target !== event.currentTarget) return;
    if (by) choose(row + by[1], column + by[0]);
    else if (event.key === "Enter") open();
    else return;
    event.preventDefault();
  }

  choose(row, column);
  const lines = rows.flatMap((each, at) => [
    h(
      link && !each.is_missing ? "a" : "span",
      {
        class: `ranks-label${each.notes.length ? " is-strong" : ""}`,
        href: !each.is_missing && link?.(each),
        "aria-current": each.label === current && "true",
      },
      each.label,
    ),
    h("div", { class: `ranks-cells${goTo ? " leads" : ""}`, "data-rank": each.label }, marks[at]),
    h(
      "span",
      { class: "ranks-notes", title: each.notes.map((note) => note.text).join(", ") },
      each.notes.map((note, n) =>
        h("span", { class: `is-${note.tone}` }, n > 0 && ", ", note.text),
      ),
    ),
  ]);
  const key = (/** @type {string} */ kind, /** @type {string} */ text) =>
    h("span", null, h("i", { class: kind, style: { "--share": "100%" } }), text);
  const has = (/** @type {string} */ kind) =>
    marks.some((line) => line.some((mark) => mark.classList.contains(kind)));
  const factor = figure(Number((2 ** widest).toPrecision(2)));
  return h(
    "div",
    null,
    h(
      "div",
      {
        class: `ranks-grid${spans.length > 48 ? " is-dense" : ""}`,
        style: { "--row": `${rows.length > 16 ? 15 : 22}px` },
        tabindex: 0,
        role: "group",
        "aria-label": `The arrow keys choose a cell${goTo ? ", and Enter goes there" : ""}.`,
        onkeydown,
      },
      lines,
      spans.length > 0 &&
        h(
          "div",
          { class: "ranks-axis" },
          h("span", null, `step ${spans[0][0]}`),
          h("span", null, spans[spans.length - 1][1]),
        ),
    ),
    h(
      "div",
      { class: "ranks-legend" },
      !isCount && [key("above", `${factor} times the median rank`), key("below", `1/${factor}`)],
      has("broken") && key("broken", "NaN or Inf"),
      has("origin") && key("broken origin", "origin"),
      has("stopped") && key("stopped", "stopped or missing"),
    ),
    readout,
  );
}

/**
 * @param {Row} row
 * @param {number} column
 * @param {boolean} isCount
 */
function inWords(row, column, isCount) {
  const [value, gap] = [row.values[column], row.gaps[column]];
  if (row.is_missing) return `rank ${row.label}: missing`;
  const place = `rank ${row.ranks[column]}, step ${row.steps[column]}`;
  if (value === null) return `${place}: ${row.broken[column] ? "NaN or Inf" : "nothing"}`;
  if (isCount) return `${place}: ${counted(value)} NaN or Inf`;
  const ratio = figure(Number((2 ** (gap ?? 0)).toPrecision(3)));
  return `${place}: ${figure(value)}, ${gap ? `${ratio} times` : "as"} the median`;
}
