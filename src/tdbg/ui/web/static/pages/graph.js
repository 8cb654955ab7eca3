// The whole step as a graph. The URL holds `node` or `group`, `open`, `view` and `q`.

import { get } from "../api.js";
import { h, problem, put } from "../dom.js";
import { counted } from "../format.js";
import { around, drawBoxes, headOf, isGroup } from "../graph/boxes.js";
import { groupPanel, nodePanel, stepPanel } from "../graph/panel.js";
import { Picker } from "../graph/picker.js";
import { searchBox } from "../graph/search.js";
import { legend } from "../graph/shapes.js";
import { Viewport } from "../graph/viewport.js";
import { focusOnSlash } from "../keys.js";

/** @typedef {import("../graph/boxes.js").Box} Box */
/** @typedef {import("../api.js").Params} Params */
/**
 * @typedef {object} Graph
 * @property {Box[]} boxes
 * @property {import("../graph/boxes.js").Edge[]} edges
 * @property {import("../graph/boxes.js").Handover[]} handovers
 * @property {number} step
 * @property {number} nodes
 * @property {number} nonfinite
 * @property {string[]} open
 * @property {number} crowded_out
 * @property {number} most_shown
 * @property {number} unrouted
 * @property {boolean} is_stacked
 * @property {string | null} selected
 * @property {import("../graph/panel.js").Harm | null} harm
 */

const LARGEST_FIT = 1.3;
const LEGIBLE = 0.72;
const COMFORTABLE = 0.9;
const SETTLE_MS = 150;
const NOTHING_OPEN = "none";
const LEGEND = {
  op: "op",
  view: "view",
  leaf: "weight or data",
  group: "folded nodes",
  nonfinite: "not finite",
  hit: "watchpoint hit",
  harm: "harm path",
  count: "several tensors",
};

/**
 * @param {HTMLElement} root
 * @param {import("../router.js").Page} page
 */
export async function show(root, page) {
  await new GraphView(root, page, await fetchGraph(page, page.params)).showSelected();
}

/**
 * @param {import("../router.js").Page} page
 * @param {Params} params
 * @returns {Promise<Graph>}
 */
function fetchGraph(page, { node, group, open }) {
  return get("graph", { node, group, open, step: page.step }, page.signal);
}

class GraphView {
  viewport = new Viewport("Graph of the step", LARGEST_FIT);
  panel = h("aside", { class: "graph-panel", "aria-label": "Details", tabindex: -1 });
  message = h("div", { class: "graph-message" });
  /** @type {(box: Box | undefined) => void} */
  light = () => {};
  // An answer that a later request has overtaken is dropped.
  turns = { graph: 0, details: 0 };

  /**
   * @param {HTMLElement} root
   * @param {import("../router.js").Page} page
   * @param {Graph} graph
   */
  constructor(root, page, graph) {
    this.page = page;
    this.graph = graph;
    /** @type {Picker<Box>} */
    this.picker = new Picker(
      this.viewport,
      (box, isByKey) => this.pick(box, isByKey),
      (box) => this.toggle(box),
    );
    const search = searchBox(page, ({ node, group }) => {
      this.viewport.canvas.focus();
      this.reveal({ node, group });
    });
    /** @type {(text: string, open: string | null) => HTMLElement} */
    const button = (text, open) =>
      h("button", { type: "button", onclick: () => this.startOver(open) }, text);
    const first = button(graph.harm?.hops.length ? "Show the harm path" : "Show the model", null);
    const toolbar = h(
      "div",
      { class: "toolbar" },
      search.element,
      first,
      button("Fold all", NOTHING_OPEN),
      this.message,
    );
    const key = legend(LEGEND, { group: "+", nonfinite: "NaN", hit: "TL", count: "2" });
    put(root, h("div", { class: "graph whole" }, toolbar, this.viewport.element, key, this.panel));

    let timer = 0;
    this.viewport.onMove = () => {
      clearTimeout(timer);
      timer = setTimeout(
        () => page.update({ view: this.viewText() }, { replace: true }),
        SETTLE_MS,
      );
    };
    this.panel.addEventListener("click", (event) => this.followLink(event));
    focusOnSlash(search.input, page.signal);
    this.draw(graph, page.params);
    this.restoreView();
  }

  /**
   * @param {Graph} graph
   * @param {Params} params
   */
  draw(graph, params) {
    const { targets, light } = drawBoxes(this.viewport.scene, graph);
    [this.graph, this.light] = [graph, light];
    this.viewport.bounds = around(graph.boxes);
    this.picker.offer(targets);
    this.mark(this.find(graph.selected, Boolean(params.group)));
    const notes = [
      graph.is_stacked && "One box to a row: the layout library graphlay is not installed.",
      graph.crowded_out && `Other groups were folded, to keep to ${graph.most_shown} boxes.`,
      graph.unrouted &&
        `Select a box to see all its edges: ${counted(graph.unrouted, "long one")} left out.`,
    ];
    put(
      this.message,
      h("span", { class: "is-faint", role: "status" }, notes.filter(Boolean).join(" ")),
    );
  }

  /**
   * Draws what the URL would show with these changes, and then makes them.
   * @param {Params} changes
   * @param {() => void} place moves the new drawing
   */
  async change(changes, place) {
    const [turn, params] = [++this.turns.graph, { ...this.page.params, ...changes }];
    const graph = await fetchGraph(this.page, params).catch((error) =>
      put(this.message, problem(error)),
    );
    if (!graph || turn !== this.turns.graph) return;
    this.draw(graph, params);
    place();
    const open = params.open && (graph.open.join(",") || NOTHING_OPEN);
    this.page.update({ ...changes, open, view: this.viewText() });
    await this.showSelected();
  }

  /** @param {string | null} open */
  startOver(open) {
    this.change({ open, node: null, group: null }, () => this.frame());
  }

  /** @param {{node?: string, group?: string}} wanted */
  reveal({ node, group }) {
    const open = this.graph.open.join(",") || NOTHING_OPEN;
    const before = this.graph.boxes.length;
    return this.change({ node, group, open }, () => {
      const { selected } = this.picker;
      const isSame = before === this.graph.boxes.length && this.viewport.view.scale >= LEGIBLE;
      if (selected && isSame) this.viewport.bringIntoSight(selected);
      else this.frame();
    });
  }

  /**
   * Its top left corner stays where it is, if the rest then shows.
   * @param {Box} box
   */
  toggle(box) {
    if (!isGroup(box)) return;
    const { boxes, open } = this.graph;
    /** @type {(inner: Box) => boolean} */
    const isWithin = (inner) =>
      inner === box || (inner.parent !== null && isWithin(boxes[inner.parent]));
    const folding = boxes.filter((each) => each.open && isWithin(each)).map((each) => each.name);
    const keys = box.open ? open.filter((key) => !folding.includes(key)) : [box.name, ...open];
    this.change({ node: null, group: box.name, open: keys.join(",") || NOTHING_OPEN }, () => {
      const { x, y, scale } = this.viewport.view;
      const now = this.find(box.name, true) ?? box;
      this.viewport.moveTo({
        x: x + (box.x - now.x) * scale,
        y: y + (box.y - now.y) * scale,
        scale,
      });
      this.viewport.bringIntoSight(now);
    });
  }

  /**
   * @param {Box | undefined} box
   * @param {boolean} isByKey
   */
  pick(box, isByKey) {
    const names = {
      node: null,
      group: null,
      ...(box && { [isGroup(box) ? "group" : "node"]: box.name }),
    };
    this.page.update({ ...names, view: this.viewText() }, { replace: isByKey });
    this.mark(box);
    this.showSelected();
  }

  /** @param {Box | undefined} box */
  mark(box) {
    this.picker.select(box);
    this.light(box);
  }

  async showSelected() {
    const { page, panel } = this;
    const [turn, { node, group }, box] = [
      ++this.turns.details,
      page.params,
      this.picker.selected?.item,
    ];
    const content = !(node || group)
      ? stepPanel(this.graph)
      : await get("graph/details", { node, group, step: page.step }, page.signal).then(
          (facts) =>
            group && box ? groupPanel(facts, box.open, () => this.toggle(box)) : nodePanel(facts),
          (error) => [problem(error), ...stepPanel(this.graph)],
        );
    if (turn !== this.turns.details || page.signal.aborted) return;
    const focused = panel.contains(document.activeElement)
      ? document.activeElement?.textContent
      : null;
    put(panel, content);
    panel.scrollTop = 0;
    page.setTitle(node || group || "Graph");
    // Enter can then be pressed again, to go on along the path.
    const again = [...panel.querySelectorAll("button")].find(
      (each) => each.textContent === focused && !each.disabled,
    );
    if (focused != null) (again ?? panel).focus();
  }

  /** @param {MouseEvent} event */
  followLink(event) {
    const link = event.target instanceof Element ? event.target.closest("[data-node]") : null;
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    this.reveal({ node: link.getAttribute("data-node") ?? "" });
  }

  /**
   * @param {string | null} name
   * @param {boolean} asGroup
   */
  find(name, asGroup) {
    return this.graph.boxes.find((box) => box.name === name && isGroup(box) === asGroup);
  }

  /** Shows all if that is legible, else the selected box, or as much of the harm path as fits. */
  frame() {
    const { viewport, graph } = this;
    const whole = viewport.scaleToFit(viewport.bounds);
    const across = viewport.scaleToFit({ ...viewport.bounds, height: 1 });
    const scale = [whole, Math.min(across, COMFORTABLE)].find((s) => s >= LEGIBLE) ?? COMFORTABLE;
    const path = graph.boxes.filter((box) => box.harm);
    const start = graph.boxes.find((box) => box.fault) ?? path.at(0) ?? headOf(graph.boxes[0]);
    const fits = path.length > 0 && viewport.scaleToFit(around(path)) >= scale;
    viewport.centre(this.picker.selected ?? (fits ? around(path) : start), scale);
  }

  /** The point in the middle and the scale, which suit a window of any size. */
  viewText() {
    const { view, size } = this.viewport;
    const middle = [size.width / 2 - view.x, size.height / 2 - view.y].map((at) =>
      Math.round(at / view.scale),
    );
    return [...middle, view.scale.toFixed(3)].join("_");
  }

  restoreView() {
    const [x, y, scale] = (this.page.params.view ?? "").split("_").map(Number);
    const { width, height } = this.viewport.size;
    if (!Number.isFinite((x + y) * scale) || scale <= 0) this.frame();
    else this.viewport.moveTo({ x: width / 2 - x * scale, y: height / 2 - y * scale, scale });
  }
}
