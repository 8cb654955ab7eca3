// Where the time of a step went: a timeline over a table, which its zoom narrows.

import { get, url } from "../api.js";
import { phaseChooser, searchBox, segments } from "../browse/controls.js";
import { filler } from "../browse/lists.js";
import { capital, chooser, h, put, sentence } from "../dom.js";
import { counted } from "../format.js";
import { focusOnSlash } from "../keys.js";
import { duration, UNITS } from "../profile/costs.js";
import { source, table } from "../profile/tables.js";
import { timeline } from "../profile/timeline.js";
import { go } from "../router.js";

/** @typedef {import("../api.js").Params} Params */
/** @typedef {import("../profile/costs.js").Total} Total */

const VIEWS = {
  "": "Ops",
  module: "Modules",
  op_type: "Op types",
  line: "Lines",
  source: "Source",
};
const FILTERS = "average search phase device module op file line place from to".split(" ");

/**
 * @param {HTMLElement} root
 * @param {import("../router.js").Page} page
 */
export async function show(root, page) {
  const { signal } = page;
  const { average } = page.params;
  const summary = await get("profile/summary", { step: page.step, average }, signal);
  if (summary.missing) {
    put(root, h("p", { class: "card empty" }, sentence(summary.missing)));
    return;
  }
  /** @returns {Params} */
  const params = () => ({
    ...Object.fromEntries(FILTERS.map((name) => [name, page.params[name]])),
    step: summary.step,
  });
  const strip = timeline({ length: summary.duration, signal, params, onZoom: change });
  const search = searchBox("Search by node", page.params.search, (text) =>
    change({ search: text }, true),
  );
  const views = h("span");
  const status = h("span", { class: "is-faint", role: "status" });
  const chips = h("span", { class: "profile-chips" });
  const body = h("div", { class: "fills" });
  const fill = filler(body, signal);
  let shownView = "?";

  /**
   * @param {Params} changes
   * @param {boolean} [replace]
   */
  function change(changes, replace) {
    page.update(changes, { replace });
    const isFiltered = FILTERS.some((name) => name in changes);
    return Promise.all([load(), isFiltered && strip.load()]);
  }

  function load() {
    const view = Object.hasOwn(VIEWS, page.params.view) ? page.params.view : "";
    if (view !== shownView) put(views, segments("View", VIEWS, (shownView = view), switchTo));
    put(chips, activeFilters(page.params, change));
    return fill(async (turn) => {
      const wanted = { params: params(), looks: page.params, signal: turn, change };
      const { answer, elements } = await (view === "source" ? source(wanted) : table(view, wanted));
      put(status, `${counted(answer.ops, "op")}, ${duration(answer.op_time)}`);
      put(body, elements);
      const line = body.querySelector(".costliest");
      if (line instanceof HTMLElement && line.parentElement)
        line.parentElement.scrollTop = line.offsetTop - line.parentElement.clientHeight / 2;
    });
  }

  /** @param {string} view */
  function switchTo(view) {
    shownView = view;
    change({ view, sort: null, reverse: null });
  }

  /** @type {Total[]} */
  const devices = summary.devices;
  const names = Object.fromEntries(devices.map(({ name }) => [name, name]));
  const toolbar = h(
    "header",
    null,
    views,
    search,
    phaseChooser(page.params.phase, (phase) => change({ phase })),
    devices.length > 1 &&
      chooser("Device", { "": "All", ...names }, page.params.device ?? "", (device) =>
        change({ device }),
      ),
    chooser("Unit", UNITS, page.params.unit ?? "", (unit) => change({ unit })),
    chips,
    status,
  );
  const list = h("section", { class: "card pane", "aria-label": "Costs" }, toolbar, body);
  put(root, h("div", { class: "profile" }, overview(summary, page), strip.element, list));
  focusOnSlash(search, signal);
  await Promise.all([load(), strip.load()]);
}

/**
 * @param {any} summary
 * @param {import("../router.js").Page} page
 */
function overview(summary, page) {
  const { average } = page.params;
  /** @param {Total} total */
  const tile = ({ name, nodes, op_time, total_time, memory }) =>
    h(
      "div",
      {
        class: "profile-tile",
        "data-name": name,
        title: `${counted(nodes, "op")}, ${memory || "0 B"} new`,
      },
      h("span", { class: "is-faint" }, name),
      h("strong", null, duration(op_time)),
      h("span", { class: "is-faint" }, `in ops, of ${duration(total_time)}`),
    );
  const toggle = h("input", {
    type: "checkbox",
    checked: Boolean(average),
    onchange: () =>
      go("profile", { ...page.params, average: average ? null : 1, from: null, to: null }),
  });
  const trace = url("profile/trace", { step: summary.step, average });
  return h(
    "section",
    { class: "card profile-overview", "aria-label": "Totals" },
    h(
      "header",
      null,
      h("h2", null, `${capital(summary.title)}: ${duration(summary.duration)}`),
      h(
        "span",
        { class: "is-faint" },
        `${counted(summary.count, "op")}, without the time that recording took. `,
        summary.remarks.join(" "),
      ),
      h("label", { class: "field" }, toggle, h("span", null, "Median of steps")),
      h("a", { class: "button", href: trace, download: true }, "Trace for Perfetto"),
    ),
    h("div", { class: "profile-tiles" }, summary.devices.map(tile), summary.phases.map(tile)),
  );
}

/**
 * A button that takes off each filter which has no control of its own.
 * @param {Record<string, string>} params
 * @param {(changes: Params) => unknown} change
 */
function activeFilters({ module, op, file, line, place, from, to }, change) {
  /** @type {[string | undefined, Params][]} */
  const filters = [
    [module, { module: null }],
    [op, { op: null }],
    [line && `${file?.split("/").at(-1) ?? ""}:${line}`, { file: null, line: null }],
    [place?.split("/").at(-1), { place: null }],
    [to && `${duration(Number(from ?? 0))} to ${duration(Number(to))}`, { from: null, to: null }],
  ];
  return filters.map(([label, changes]) => {
    const onclick = () => change(changes);
    const props = { type: "button", "aria-label": `Remove the filter ${label}`, onclick };
    return label ? h("button", props, label, " ×") : null;
  });
}
