// The ops, their totals, and the source with the cost of each line.

import { get } from "../api.js";
import { tail } from "../browse/controls.js";
import { nothing, remoteList } from "../browse/lists.js";
import { chooser, h } from "../dom.js";
import { counted } from "../format.js";
import { text } from "../parts.js";
import { href } from "../router.js";
import { duration, share } from "./costs.js";

/**
 * @typedef {object} Wanted
 * @property {import("../api.js").Params} params the filters, and the step
 * @property {Record<string, string>} looks the URL's `sort`, `reverse`, `unit` and `source`
 * @property {AbortSignal} signal
 * @property {(changes: import("../api.js").Params) => Promise<unknown>} change
 */

const OP_COLUMNS = {
  device: "Device",
  node: "Node",
  op_type: "Op type",
  start_time: "Start",
  op_time: "Op time",
  total_time: "Total time",
  memory: "Memory",
  line: "Line",
};
const NAMES = { module: "Module", op_type: "Op type", line: "Line", phase: "Phase" };
const NUMBERS = ["nodes", "start_time", "op_time", "share", "total_time", "memory"];
const OF_OPS = { view: null, sort: null, reverse: null };

/**
 * @param {string} by empty for the ops themselves
 * @param {Wanted} wanted
 */
export async function table(by, { params, looks, signal, change }) {
  const usual = by ? { sort: "", reverse: "" } : { sort: "op_time", reverse: "1" };
  const { sort, reverse } = looks.sort ? looks : usual;
  const number = (/** @type {string} */ figure) => h("span", { class: "number" }, figure);
  const time = (/** @type {number} */ figure) => number(duration(figure, looks.unit));
  const kind = `profile-row ${by ? "of-totals" : "of-ops"}`;
  let whole = 0;

  /** @param {import("./costs.js").Op} op */
  const drawOp = ({ name, place, ...op }) =>
    h(
      "div",
      { class: `row ${kind}` },
      h("span", { class: "is-faint" }, op.device),
      h("a", { href: href("graph", { node: name, step: params.step }) }, tail(name)),
      h("span", { title: op.op }, op.op),
      [op.start_time, op.op_time, op.total_time].map(time),
      number(op.memory),
      place &&
        h(
          "a",
          { href: href("source", { file: place.file, line: place.line, step: params.step }) },
          tail(place.text),
        ),
    );

  /** @param {import("./costs.js").Total} total */
  const drawTotal = ({ name, filter, ...cost }) => {
    const depth = by === "module" && !sort ? name.split(".").length - 1 : 0;
    const props = {
      type: "button",
      class: "bare link",
      style: { "padding-left": `${14 * depth}px` },
      onclick: () => change({ ...filter, ...OF_OPS }),
    };
    return h(
      "div",
      { class: `row ${kind}` },
      h("button", props, tail(name)),
      number(counted(cost.nodes)),
      time(cost.op_time),
      share(cost.op_time, whole),
      time(cost.total_time),
      number(cost.memory),
    );
  };

  const { op_time, total_time, memory } = OP_COLUMNS;
  const columns = by
    ? { node: Object(NAMES)[by], nodes: "Ops", op_time, share: "Share", total_time, memory }
    : OP_COLUMNS;
  const titles = Object.entries(columns).map(([key, title]) => {
    const column = key === "share" ? "op_time" : key;
    const isLargestFirst = NUMBERS.includes(column) && column !== "start_time";
    const isFalling = column === sort ? !reverse : isLargestFirst;
    const props = {
      type: "button",
      class: `bare${NUMBERS.includes(key) ? " number" : ""}`,
      "aria-pressed": String(key === sort),
      "aria-label": `Sort by ${title}`,
      "data-column": key,
      async onclick() {
        await change({ sort: column, reverse: isFalling ? 1 : null });
        const again = document.querySelector(`[data-column="${key}"]`);
        if (again instanceof HTMLElement) again.focus();
      },
    };
    return h("button", props, title, key === sort && (reverse ? " ↓" : " ↑"));
  });
  const list = await remoteList({
    route: "profile/table",
    params: { ...params, by, sort, reverse },
    signal,
    label: by ? "Totals" : "Ops",
    draw: (/** @type {any} */ item) => (by ? drawTotal(item) : drawOp(item)),
    header: h("div", { class: kind }, titles),
  });
  whole = list.answer.op_time;
  list.redraw();
  const element = list.answer.count ? list.element : nothing("No op passes these filters.");
  return { answer: list.answer, elements: [element] };
}

/** @param {Wanted} wanted */
export async function source({ params, looks, signal, change }) {
  const answer = await get("profile/source", { ...params, source: looks.source }, signal);
  /** @type {{line: number, code: import("../parts.js").Text, cost: import("./costs.js").Cost?}[]} */
  const lines = answer.lines;
  const most = lines.reduce((found, { cost }) => Math.max(found, cost?.op_time ?? 0), 0);
  const drawn = lines.map(({ line, code, cost }) => {
    const onclick = () => change({ file: answer.file, line, place: null, ...OF_OPS });
    const margin = cost && [
      h("span", { class: "number" }, duration(cost.op_time, looks.unit)),
      share(cost.op_time, answer.op_time, most),
      h("span", { class: "number is-faint" }, cost.memory),
      h(
        "button",
        { type: "button", class: "bare link number", onclick },
        counted(cost.nodes, "op"),
      ),
    ];
    return h(
      "div",
      { class: `profile-line${cost?.op_time === most ? " costliest" : ""}`, "data-line": line },
      h("span", { class: "profile-margin" }, margin),
      h("span", { class: "number is-faint" }, line),
      h("span", null, text(code)),
    );
  });
  const files = chooser("File", answer.files, answer.file, (source) => change({ source }));
  const code = h("div", { class: "profile-code", tabindex: 0, "aria-label": "Source" }, drawn);
  return { answer, elements: [h("div", { class: "profile-file" }, files), code] };
}
