// One tensor: its statistics, its hits, its values in two steps, and its neighbours.

import { get, url } from "../api.js";
import { h, problem, put, sentence, withCode } from "../dom.js";
import { showRelations } from "../graph/relations.js";
import { onKeys } from "../keys.js";
import { href } from "../router.js";
import { againstBox, tabList, toleranceSlider } from "./tensor/controls.js";
import { Explorer } from "./tensor/explorer.js";
import { heading } from "./tensor/heading.js";
import { hitsPanel } from "./tensor/hits.js";
import { indexText } from "./tensor/numbers.js";
import { statistics } from "./tensor/statistics.js";

/** @typedef {import("../router.js").Page} Page */
/** @typedef {import("../api.js").Params} Params */
/** @typedef {import("./tensor/heading.js").Facts} Facts */
/**
 * @typedef {object} Tab
 * @property {import("./tensor/statistics.js").Row[]} rows the last is of the values
 * @property {boolean} has_values
 * @property {string} why_no_values
 * @property {string[]} warnings
 * @property {string[]} remarks
 * @property {number[][]} largest
 */

/** @param {HTMLElement} root @param {Page} page */
export async function show(root, page) {
  const { name } = page.params;
  const list = h("a", { href: href("tensors") }, "the list");
  const choice = h("p", { class: "empty" }, "Choose a tensor from ", list, ".");
  if (!name) return put(root, choice);
  page.setTitle(name);
  /** @type {Facts | void} */
  const facts = await get("tensor/facts", { name, step: page.step }, page.signal).catch((error) =>
    put(root, problem(error), choice),
  );
  if (!facts) return;
  const view = new TensorView(facts, page);
  const relations = h("div");
  const title = h("h2", null, "Producers and consumers");
  put(root, view.element, h("section", { class: "card tensor-relations" }, title, relations));
  await view.load();
  await showRelations(relations, page, facts.name);
}

/**
 * About how many the grid needs. A small tensor leaves the room to its neighbours.
 * @param {number[]} shape
 */
function rowsOf(shape) {
  const long = shape.filter((size) => size > 1);
  const count = long.reduce((product, size) => product * size, 1);
  return Math.ceil(count / (long.length > 1 ? long[long.length - 1] : 10));
}

class TensorView {
  #statistics = h("div", { class: "tensor-statistics scrolls" });
  #message = h("div", { class: "tensor-message" });
  #jumps = h("div", { class: "tensor-jumps" });
  #panel = h("div", { id: "tensor-panel", role: "tabpanel", "aria-label": "Values" });
  #figures = h("aside", { class: "card tensor-side", "aria-label": "Map and histogram" });
  #download = h(
    "button",
    { type: "button", disabled: true, onclick: () => this.#save() },
    "Download .npy",
  );
  #loading = new AbortController();
  /** @type {Explorer | null} */
  #explorer = null;

  /** @param {Facts} facts @param {Page} page */
  constructor(facts, page) {
    this.facts = facts;
    this.page = page;
    const { tab, against = "", tolerance = "0" } = page.params;
    this.against = againstBox(against, facts.step, (text) => this.#change({ against: text }));
    this.tolerance = toleranceSlider(tolerance, (text) => this.#change({ tolerance: text }, true));
    const tabs = tabList(tab, (name) => this.#change({ tab: name === "current" ? null : name }));
    const bar = h("div", { class: "toolbar" }, tabs, this.against, this.tolerance, this.#jumps);
    this.element = h(
      "div",
      { class: "tensor-view", style: { "--grid-rows": rowsOf(facts.shape) } },
      h(
        "section",
        { class: "card tensor-top" },
        heading(facts, this.#download),
        this.#statistics,
        this.#message,
      ),
      hitsPanel(facts, page),
      h("section", { class: "card tensor-values" }, bar, this.#panel),
      this.#figures,
    );
    onKeys(
      { n: () => this.#explorer?.jump(false), p: () => this.#explorer?.jump(true) },
      page.signal,
    );
  }

  /** What names the values, in each request. */
  get #identity() {
    const { tab, against, tolerance } = this.page.params;
    return { name: this.facts.name, step: this.facts.step, tab, against, tolerance };
  }

  /** Shows the tab that the URL names. What was there stays until that is ready. */
  async load() {
    this.#loading.abort();
    this.#loading = new AbortController();
    const [identity, signal] = [
      this.#identity,
      AbortSignal.any([this.page.signal, this.#loading.signal]),
    ];
    const ask = (/** @type {string} */ route, /** @type {Params} */ params = {}) =>
      get(`tensor/${route}`, { ...identity, ...params }, signal);
    this.against.hidden = !["previous", "compare"].includes(identity.tab);
    this.tolerance.hidden = identity.tab !== "compare";
    this.#panel.ariaBusy = "true";
    this.#download.disabled = true;
    if (!this.#panel.firstChild)
      put(this.#panel, h("p", { class: "empty" }, "Reading the values…"));
    try {
      /** @type {Tab} */
      const tab = await ask("tab");
      const layout = tab.has_values ? await ask("layout", { slice: this.page.params.slice }) : null;
      await this.#show(tab, layout, ask);
    } catch (error) {
      if (signal.aborted) return;
      const { step, dtype, summary } = this.facts;
      put(this.#statistics, statistics([{ label: "Current", step, dtype, summary }]));
      this.#fill(null, [problem(error)]);
    }
    if (!signal.aborted) this.#panel.ariaBusy = "false";
  }

  /**
   * @param {Tab} tab
   * @param {import("./tensor/explorer.js").Layout | null} layout
   * @param {import("./tensor/explorer.js").Source["ask"]} ask
   */
  async #show(tab, layout, ask) {
    const { page, facts } = this;
    const { summary, dtype } = tab.rows[tab.rows.length - 1];
    put(this.#statistics, statistics(tab.rows));
    this.#download.disabled = !layout;
    const notes = [
      ...tab.warnings.map((text) => h("p", { class: "notice" }, withCode(text))),
      this.#remarks(tab),
    ];
    if (!layout?.rows || !summary) {
      const why = layout ? "It has no elements." : tab.why_no_values;
      this.#fill(null, [...notes, h("p", { class: "empty" }, sentence(why))]);
      return;
    }
    const operands = tab.rows.map((row) => row.label.toLowerCase());
    const explorer = new Explorer({ page, ask, summary, dtype, operands }, layout);
    this.#fill(explorer, notes);
    const opensAtFault = facts.origin && !page.params.tab && !page.params.slice;
    const fault = facts.origin?.element.replace(/[^\d,]/g, "") || "bad";
    await explorer.start(page.params.at ?? (opensAtFault ? fault : undefined));
  }

  /** @param {Explorer | null} explorer @param {import("../dom.js").Leaf[]} notes */
  #fill(explorer, notes) {
    this.#explorer = explorer;
    put(this.#message);
    put(this.#panel, notes, explorer?.element);
    put(this.#jumps, explorer?.jumps);
    put(this.#figures, explorer?.figures.element);
  }

  /** @param {Tab} tab */
  #remarks({ remarks, largest }) {
    const links = largest.map((index) =>
      h("button", { type: "button", onclick: () => this.#explorer?.goTo(index) }, indexText(index)),
    );
    return (
      remarks.length > 0 &&
      h(
        "p",
        { class: "tensor-remarks" },
        remarks.join(" "),
        links.length > 0 && [" Largest at ", ...links],
      )
    );
  }

  /** @param {Params} params @param {boolean} [replace] */
  #change(params, replace = false) {
    this.page.update(params, { replace });
    this.load();
  }

  async #save() {
    const identity = this.#identity;
    try {
      await get("tensor/check", identity, this.page.signal);
      h("a", { href: url("tensor/npy", identity), download: true }).click();
    } catch (error) {
      put(this.#message, problem(error));
    }
  }
}
