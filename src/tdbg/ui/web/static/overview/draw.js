// The overview's cards. They know nothing of the server, so the report in one file has them too.

import { h } from "../dom.js";
import { counted } from "../format.js";
import { parts } from "../parts.js";
import { chart } from "./chart.js";
import { layerMap } from "./layer_map.js";

/** @typedef {import("../parts.js").Part} Part */
/** @typedef {import("../format.js").JsonNumber} JsonNumber */
/**
 * @typedef {object} Hop
 * @property {number} [left_out] if it stands for so many others
 * @property {string} tensor
 * @property {number} step
 * @property {string} content
 * @property {number | null} share of its elements that are bad
 * @property {boolean} turns_to_nan
 * @property {string | null} place
 * @property {string | null} file
 * @property {number | null} line
 */
/**
 * @typedef {object} Overview
 * @property {Part[]} verdict
 * @property {Part[]} findings
 * @property {Part[]} watchpoints
 * @property {Part[]} next
 * @property {Hop[]} path
 * @property {{step: number, loss: JsonNumber | null, gradient_norm: JsonNumber | null}[]} course
 * @property {import("./chart.js").Event[]} events
 * @property {number[]} kept_steps
 * @property {string | null} rank the one that the charts are of, if there are several
 * @property {{rank: string | null, kept_steps: number[]}} of_path
 * @property {number} steps
 * @property {string[]} command
 * @property {string} created
 */
/**
 * Where things lead. Null is nowhere.
 * @typedef {object} Ways
 * @property {(name: string, step: number) => string | null} tensor
 * @property {(file: string, line: number, step: number) => string | null} source
 * @property {((step: number) => void) | null} goToStep
 * @property {((name: string, step: number) => void) | null} goToTensor
 * @property {string | null} graph
 */

/**
 * @param {Overview} data
 * @param {Ways} ways
 * @param {import("./layer_map.js").Source} layers
 * @param {HTMLElement | null} ranks their card
 */
export async function overview(data, ways, layers, ranks) {
  const facts = [
    data.command.join(" "),
    counted(data.steps, "step"),
    new Date(data.created).toLocaleString(),
  ];
  const [headline, ...verdict] = data.verdict;
  const left = [
    h(
      "section",
      { class: "card verdict", "aria-label": "Verdict" },
      h(
        "div",
        { class: "verdict-top" },
        parts([headline]),
        h("p", { class: "is-faint" }, facts.filter(Boolean).join(" · ")),
      ),
      verdict.length > 0 && parts(verdict),
    ),
    data.findings.length > 0 && card("Findings", parts(data.findings)),
    data.watchpoints.length > 0 && card("Watchpoints", parts(data.watchpoints)),
  ];
  const series = /** @type {const} */ ([
    ["loss", "Loss"],
    ["gradient_norm", "Gradient norm"],
  ]);
  const charts = series
    .filter(([field]) => data.course.some((each) => each[field] !== null))
    .map(([field, title], at) => {
      const points = data.course.flatMap(({ step, [field]: value }) =>
        value === null ? [] : [{ step, value }],
      );
      const whose = data.rank === null || at ? "" : ` of rank ${data.rank}`;
      return chart(title + whose, points, data.events, data.kept_steps, ways.goToStep);
    });
  const graph = ways.graph && h("a", { href: ways.graph }, "Show in the graph");
  const right = [
    ranks,
    data.path.length > 1 && card("From origin to harm", path(data.path, ways), graph || null),
    charts.length > 0 &&
      h("section", { class: "card charts", "aria-label": "Over the steps" }, charts),
    data.kept_steps.length > 0 && (await layerMap(layers, data.kept_steps, ways.goToTensor)),
  ];
  const next =
    ways.goToStep && data.next.length > 0 && card("Ask next", parts(data.next.map(untitled)));
  // The column with less in it has the room.
  if (next) (verdict.length || data.findings.length ? right : left).push(next);
  return h("div", { class: "overview" }, h("div", null, left), h("div", null, right));
}

/**
 * @param {string} title
 * @param {HTMLElement} content
 * @param {HTMLElement | null} [aside]
 */
function card(title, content, aside) {
  return h(
    "section",
    { class: "card", "aria-label": title },
    h("header", null, h("h2", null, title), aside),
    content,
  );
}

/** @param {Part} part */
function untitled(part) {
  return part.kind === "section" ? { ...part, title: "" } : part;
}

/**
 * @param {Hop[]} hops
 * @param {Ways} ways
 */
function path(hops, ways) {
  const hasSteps = hops[0].step !== hops.at(-1)?.step;
  const link = (/** @type {string | null} */ href, /** @type {string} */ text) =>
    h(href ? "a" : "span", { href, title: text }, h("bdi", null, text));
  const items = hops.map((hop) => {
    if (hop.left_out) return h("li", { class: "is-faint" }, `${counted(hop.left_out)} more`);
    const width = `${Math.max(100 * (hop.share ?? 0), 3)}%`;
    const step = hasSteps ? `step ${hop.step}, ` : "";
    return h(
      "li",
      null,
      link(ways.tensor(hop.tensor, hop.step), hop.tensor),
      h("span", { class: "share", hidden: hop.share === null }, h("span", { style: { width } })),
      h(
        "span",
        { class: hop.turns_to_nan && "is-bad", title: hop.content },
        step,
        hop.turns_to_nan && "turns to ",
        hop.content,
      ),
      hop.file && hop.line && hop.place
        ? link(ways.source(hop.file, hop.line, hop.step), hop.place)
        : null,
    );
  });
  return h("ol", { class: "path", tabindex: 0, "aria-label": "Tensors on the path" }, items);
}
