// The report in one file, whose data stands in the page itself.

import { h, put, sentence } from "./dom.js";
import { COUNTS, counted, figure, toNumber } from "./format.js";
import { overview } from "./overview/draw.js";
import { rankMap } from "./overview/rank_map.js";
import { themeButton } from "./theme.js";

/**
 * @typedef {object} Tensor
 * @property {string} name
 * @property {number} step
 * @property {string} layout
 * @property {Record<string, import("./format.js").JsonNumber> | null} summary
 * @property {string} [reason] why there are no values
 * @property {number[]} fixed the indices of all but the last two dimensions
 * @property {number} rank
 * @property {[number, number]} starts
 * @property {import("./format.js").JsonNumber[][]} values
 */

/**
 * @type {{
 *   title: string,
 *   overview: import("./overview/draw.js").Overview,
 *   layers: Record<string, Record<string, import("./overview/layer_map.js").Cells>>,
 *   tensors: Tensor[],
 *   ranks: Record<string, import("./overview/rank_map.js").Cells> | null,
 * }}
 */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

/**
 * @param {string} name
 * @param {number | string} [step]
 */
function anchor(name, step) {
  const at = data.tensors.findIndex(
    (each) => each.name === name && each.step === Number(step ?? each.step),
  );
  return at < 0 ? null : `#tensor-${at}`;
}

/**
 * @param {Tensor} tensor
 * @param {number} at
 */
function tensorCard(tensor, at) {
  const { summary } = tensor;
  const facts = summary && [
    ...Object.entries(COUNTS).map(([field, label], place) =>
      fact(label, counted(Number(summary[field])), place < 3 && summary[field] !== 0),
    ),
    ...["min", "max", "mean"].map((field) => fact(field, figure(summary[field]), false)),
  ];
  return h(
    "section",
    { class: "card file-tensor", id: `tensor-${at}`, "aria-label": tensor.name },
    h(
      "header",
      null,
      h("h2", { class: "mono" }, tensor.name),
      h("span", { class: "is-faint" }, `${tensor.layout}, step ${tensor.step}`),
    ),
    h("dl", null, facts),
    tensor.reason
      ? h("p", { class: "notice" }, sentence(tensor.reason))
      : h("div", { class: "scrolls" }, grid(tensor)),
  );
}

/**
 * @param {string} label
 * @param {string} value
 * @param {boolean} isBad
 */
function fact(label, value, isBad) {
  return h("div", { class: isBad && "is-bad" }, h("dt", null, label), h("dd", null, value));
}

/** @param {Tensor} tensor */
function grid({ fixed, rank, starts, values }) {
  const corner = rank ? `[${[...fixed, ...Array(Math.min(rank, 2)).fill(":")].join(", ")}]` : "";
  const head = h(
    "tr",
    null,
    h("th", null, corner),
    values[0].map((_, at) => h("th", null, starts[1] + at)),
  );
  const body = values.map((row, at) =>
    h(
      "tr",
      null,
      h("th", null, rank > 1 && starts[0] + at),
      row.map((value) =>
        h("td", { class: !Number.isFinite(toNumber(value)) && "file-bad" }, figure(value)),
      ),
    ),
  );
  return h("table", null, rank > 0 && h("thead", null, head), h("tbody", null, body));
}

const byFigure = data.ranks;
const ranks =
  byFigure &&
  rankMap({
    current: data.overview.rank,
    load: async (figure) => byFigure[figure],
    goTo: null,
    link: null,
  });
await ranks?.ready;
const cards = await overview(
  data.overview,
  { tensor: anchor, source: () => null, goToStep: null, goToTensor: null, graph: null },
  {
    subjects: Object.keys(data.layers),
    load: async (subject, statistic) => data.layers[subject][statistic],
  },
  ranks?.element ?? null,
);
// With no server, a name leads only to a tensor in this file.
for (const link of cards.querySelectorAll("a")) {
  const [page, rest] = link.hash.split("?");
  const params = new URLSearchParams(rest);
  const target =
    page === "#/tensor" ? anchor(params.get("name") ?? "", params.get("step") ?? undefined) : null;
  if (target) link.href = target;
  else if (page.startsWith("#/"))
    link.replaceWith(h("span", { class: link.className }, link.textContent));
}
put(
  document.body,
  h(
    "header",
    { class: "file-top" },
    h("b", null, "tdbg"),
    h("span", { class: "mono is-faint" }, data.title),
    themeButton(),
  ),
  h(
    "main",
    { class: "file", "aria-busy": "false" },
    cards,
    data.tensors.length > 0 &&
      h("h2", null, "The tensors on the path, each around its first bad element"),
    h("div", { class: "file-tensors" }, data.tensors.map(tensorCard)),
  ),
);
