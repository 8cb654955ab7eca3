// A heat map of one statistic, with a row for each layer and a column for each step.

import { chooser, h, problem, put } from "../dom.js";
import { figure } from "../format.js";
import { arrowOf } from "../keys.js";

/**
 * @typedef {object} Cells
 * @property {string[]} layers
 * @property {[number, number][]} spans the steps of each column
 * @property {string[]} names
 * @property {(number | "inf" | null)[][]} values
 * @property {number[][]} steps
 * @property {number[][]} tensors positions in `names`, or -1
 * @property {boolean[][]} broken
 */
/**
 * @typedef {object} Source
 * @property {string[]} subjects
 * @property {string} [subject]
 * @property {string} [statistic]
 * @property {(subject: string, statistic: string, isChosen: boolean) => Promise<Cells>} load
 */
/** @typedef {((name: string, step: number) => void) | null} GoTo */

const SUBJECTS = { gradient: "Gradients", weight: "Weights", output: "Outputs" };
const STATISTICS = {
  norm: "Norm",
  mean_abs: "Mean size",
  max_abs: "Largest size",
  std: "Deviation",
  zero_share: "Share of zeros",
};
// From dark to light, so that it reads without colour too. Red is left for NaN and Inf.
const RAMP = [
  [30, 38, 92],
  [44, 90, 160],
  [48, 146, 172],
  [120, 198, 160],
  [238, 238, 150],
];
const LOG_SPAN = 30;
const LABEL_HEIGHT = 13;

/**
 * @param {Source} source
 * @param {number[]} kept
 * @param {GoTo} goTo
 */
export async function layerMap(source, kept, goTo) {
  let { subject = "gradient", statistic = "norm" } = source;
  let asked = 0;
  const body = h("div");

  /** @param {boolean} isChosen */
  async function load(isChosen) {
    const turn = ++asked;
    const made = await source
      .load(subject, statistic, isChosen)
      .then((cells) => picture(cells, kept, goTo), problem);
    if (turn === asked) put(body, made);
  }

  const subjects = Object.fromEntries(
    Object.entries(SUBJECTS).filter(([key]) => source.subjects.includes(key)),
  );
  const controls = [
    chooser("Of", subjects, subject, (value) => ((subject = value), load(true))),
    chooser("Statistic", STATISTICS, statistic, (value) => ((statistic = value), load(true))),
  ];
  await load(false);
  const header = h(
    "header",
    null,
    h("h2", null, "Layers by step"),
    h("div", { class: "toolbar" }, controls),
  );
  return h("section", { class: "card layers", "aria-label": "Layers by step" }, header, body);
}

/**
 * @param {Cells} cells
 * @param {number[]} kept
 * @param {GoTo} goTo
 */
function picture(cells, kept, goTo) {
  const [rows, columns] = [cells.layers.length, cells.spans.length];
  if (!rows || !columns) return h("p", { class: "empty" }, "The recording has none of these.");
  const scale = scaleOf(cells);
  const rowHeight = Math.min(Math.max(Math.floor(Math.max(260, innerHeight / 3) / rows), 3), 26);
  const mark = h("div", { class: "layers-mark", hidden: true });
  const readout = h("p", { class: "readout mono", "aria-live": "polite" });
  const canvas = h("canvas", {
    tabindex: 0,
    role: "img",
    class: goTo && "leads",
    style: { height: `${rows * rowHeight}px` },
    "aria-label": `Heat map. The arrow keys choose a cell${goTo ? ", and Enter goes there" : ""}.`,
    onpointermove: (/** @type {PointerEvent} */ event) => choose(...cellAt(event)),
    onclick: (/** @type {PointerEvent} */ event) => (choose(...cellAt(event)), open()),
    onfocus: () => choose(row, column),
    onpointerleave: () => (mark.hidden = true),
    onblur: () => (mark.hidden = true),
    onkeydown: onKey,
  });
  let [row, column] = [
    Math.max(
      cells.broken.findIndex((each) => each.at(-1)),
      0,
    ),
    columns - 1,
  ];

  /**
   * @param {PointerEvent} event
   * @returns {[number, number]}
   */
  function cellAt(event) {
    return [
      Math.floor(event.offsetY / rowHeight),
      Math.floor((event.offsetX / canvas.clientWidth) * columns),
    ];
  }

  /**
   * @param {number} newRow
   * @param {number} newColumn
   */
  function choose(newRow, newColumn) {
    row = Math.min(Math.max(newRow, 0), rows - 1);
    column = Math.min(Math.max(newColumn, 0), columns - 1);
    const name = cells.names[cells.tensors[row][column]];
    const step = cells.steps[row][column];
    const value = cells.broken[row][column] ? "NaN or Inf" : figure(cells.values[row][column]);
    const isThinned = goTo && !kept.includes(step);
    put(
      readout,
      name
        ? `${name}: ${value} in step ${step}${isThinned ? " (ops not kept)" : ""}`
        : `${cells.layers[row]}: nothing in step ${cells.spans[column][0]}`,
    );
    const box = {
      top: `${row * rowHeight}px`,
      height: `${rowHeight}px`,
      left: `${(100 * column) / columns}%`,
      width: `${100 / columns}%`,
    };
    Object.assign(mark.style, box);
    mark.hidden = false;
  }

  function open() {
    const name = cells.names[cells.tensors[row][column]];
    if (name) goTo?.(name, cells.steps[row][column]);
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const by = arrowOf(event);
    if (by) choose(row + by[1], column + by[0]);
    else if (event.key === "Enter") open();
    else return;
    event.preventDefault();
  }

  new ResizeObserver(() => paint(canvas, cells, scale.share)).observe(canvas);
  choose(row, column);
  mark.hidden = true;
  const every = Math.ceil(LABEL_HEIGHT / rowHeight);
  const labels = cells.layers.flatMap((layer, at) => {
    const top = `${at * rowHeight + Math.max(rowHeight - LABEL_HEIGHT, 0) / 2}px`;
    return at % every ? [] : [h("span", { title: layer, style: { top } }, h("bdi", null, layer))];
  });
  const longest = Math.max(...cells.layers.map((layer) => layer.length));
  const ramp = { background: `linear-gradient(to right, ${RAMP.map((each) => `rgb(${each})`)})` };
  return h(
    "div",
    { class: "layers-grid", style: { "--labels": `${Math.min(longest, 26)}` } },
    h("div", { class: "layers-labels" }, labels),
    h("div", { class: "layers-cells" }, canvas, mark),
    h(
      "div",
      { class: "layers-legend" },
      h("span", null, `step ${cells.spans[0][0]}`),
      h(
        "span",
        null,
        figure(scale.least),
        h("i", { style: ramp }),
        figure(scale.most),
        scale.isLog && " (log)",
        cells.broken.flat().includes(true) && [
          h("i", { class: "layers-broken" }, "×"),
          "NaN or Inf",
        ],
      ),
      h("span", null, cells.spans[columns - 1][1]),
    ),
    readout,
  );
}

/** @param {Cells} cells */
function scaleOf(cells) {
  const values = cells.values.flat().filter((value) => typeof value === "number");
  const most = values.reduce((a, b) => Math.max(a, b), 0);
  const smallest = values.reduce((a, b) => (b > 0 ? Math.min(a, b) : a), most);
  const isLog = most > smallest * LOG_SPAN;
  const least = isLog ? smallest : values.reduce((a, b) => Math.min(a, b), most);
  const place = isLog ? Math.log : (/** @type {number} */ value) => value;
  const share = (/** @type {number} */ value) =>
    (place(value) - place(least)) / (place(most) - place(least) || 1);
  return { least, most, isLog, share };
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Cells} cells
 * @param {(value: number) => number} share
 */
function paint(canvas, cells, share) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  if (!context) return;
  const [width, height] = [canvas.width / cells.spans.length, canvas.height / cells.layers.length];
  const gap = Math.min(width, height) > 9 ? 1 : 0;
  context.strokeStyle = "#fff";
  context.lineWidth = Math.min(width, height) > 9 ? 1.5 : 1;
  cells.values.forEach((values, row) =>
    values.forEach((value, column) => {
      const isBroken = cells.broken[row][column];
      if (value === null && !isBroken) return;
      const [x, y] = [Math.round(column * width), Math.round(row * height)];
      context.fillStyle = isBroken
        ? "#d62839"
        : colour(typeof value === "number" ? share(value) : 1);
      context.fillRect(
        x,
        y,
        Math.round((column + 1) * width) - x - gap,
        Math.round((row + 1) * height) - y - gap,
      );
      if (!isBroken) return;
      const arm = Math.max(Math.min(width, height) / 4, 1.5);
      const [cx, cy] = [x + (width - gap) / 2, y + (height - gap) / 2];
      context.stroke(
        new Path2D(
          `M${cx - arm},${cy - arm}l${2 * arm},${2 * arm}m0,${-2 * arm}l${-2 * arm},${2 * arm}`,
        ),
      );
    }),
  );
}

/** @param {number} share */
function colour(share) {
  const place = Math.min(Math.max(share, 0), 1) * (RAMP.length - 1);
  const at = Math.min(Math.floor(place), RAMP.length - 2);
  return `rgb(${RAMP[at].map((low, channel) => low + (RAMP[at + 1][channel] - low) * (place - at))})`;
}
