// The node tree: modules with their health, and in each its tensors.

import { h, put } from "../dom.js";
import { counted, figure } from "../format.js";
import { isBrowsers } from "../keys.js";
import { href } from "../router.js";
import { marks, tail } from "./controls.js";
import { filler, nothing, remoteList } from "./lists.js";

/**
 * @typedef {object} Module
 * @property {string} health
 * @property {string} tone
 * @property {number} ops
 * @property {number} weights
 * @property {import("../format.js").JsonNumber | null} gradient_norm
 */
/**
 * @typedef {object} Branch
 * @property {string} scope
 * @property {number} depth
 * @property {number} tensors
 * @property {boolean} is_open
 * @property {boolean} can_open
 * @property {Module | null} module
 */
/** @typedef {import("./controls.js").Marks} Marks */
/** @typedef {{scope: string, depth: number, name: string, label: string} & Marks} Leaf */
/** @typedef {Branch | Leaf} Row */

/** The scope of what is in no module. */
export const OUTSIDE = ".";

/**
 * What the user has opened or closed is the URL's `open`.
 * @param {import("../router.js").Page} page
 * @param {object} options
 * @param {() => import("../api.js").Params} options.params the step, and which tensors to show
 * @param {(scope: string) => void} [options.onScope] makes modules choosable, as the URL's `scope`
 * @param {(row: Row) => HTMLElement | null} [options.checkbox]
 */
export function nodeTree(page, { params, onScope, checkbox }) {
  const element = h("div", { class: "tree fills" });
  const fill = filler(element, page.signal);
  const flipped = () => (page.params.open ?? "").split("\n").filter(Boolean);
  /** @type {Awaited<ReturnType<typeof remoteList>> | undefined} */
  let list;

  /** @param {{reveal?: string, stays?: boolean}} [options] `stays` keeps the scroll position. */
  function load({ reveal, stays = false } = {}) {
    return fill(async (signal) => {
      if (params().step === null) return put(element, nothing("No step has its ops kept yet."));
      const asked = { ...params(), flipped: page.params.open, reveal };
      const next = await remoteList({
        route: "tensors/tree",
        params: asked,
        signal,
        label: "Node tree",
        draw,
      });
      keepingFocus(() => {
        const top = stays ? (list?.element.scrollTop ?? 0) : 0;
        put(element, (list = next).element);
        next.element.scrollTop = top;
        next.redraw();
      });
      if (!reveal) return;
      page.update({ open: next.answer.flipped.join("\n") }, { replace: true });
      next.reveal(next.answer.revealed);
      next.mark(-1); // The chosen module has its own mark, which follows the choice.
    });
  }

  /** @param {() => void} change */
  function keepingFocus(change) {
    const active = element.contains(document.activeElement) ? document.activeElement : null;
    const at = active?.closest("[data-row]")?.getAttribute("data-row");
    change();
    const again = element.querySelector(
      `[data-row="${at}"] ${active?.matches("input") ? "input" : "[data-main]"}`,
    );
    if (again instanceof HTMLElement) again.focus({ preventScroll: true });
  }

  function redraw() {
    keepingFocus(() => list?.redraw());
  }

  /** @param {string} scope */
  function flip(scope) {
    const others = flipped().filter((each) => each !== scope);
    const now = flipped().includes(scope) ? others : [...others, scope];
    page.update({ open: now.join("\n") }, { replace: true });
    load({ stays: true });
  }

  /** @param {Row} row */
  function draw(row) {
    const box = checkbox?.(row);
    const isChosen = onScope && !("name" in row) && row.scope === (page.params.scope ?? "");
    const onkeydown = (/** @type {KeyboardEvent} */ event) => {
      const isFolding =
        !("name" in row) &&
        row.can_open &&
        event.key === (row.is_open ? "ArrowLeft" : "ArrowRight");
      if (isBrowsers(event)) return;
      if (isFolding) flip(row.scope);
      else if (event.key === " " && box && event.target !== box) box.click();
      else if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
      event.preventDefault();
    };
    const props = {
      class: "row tree-row",
      "aria-current": isChosen && "true",
      style: { "--depth": String(row.depth) },
      onkeydown,
    };
    return h("div", props, "name" in row ? leaf(row, box) : branch(row, box));
  }

  /**
   * @param {Leaf} row
   * @param {HTMLElement | null | undefined} box
   */
  function leaf(row, box) {
    const link = {
      class: "grows mono",
      href: href("tensor", { name: row.name }),
      "data-main": true,
    };
    return [
      h("span", { class: "twisty" }),
      box,
      h("a", link, tail(row.label)),
      marks({ ...row, bad: row.is_origin ? "" : row.bad }),
    ];
  }

  /**
   * @param {Branch} row
   * @param {HTMLElement | null | undefined} box
   */
  function branch(row, box) {
    const { scope, is_open, can_open, module } = row;
    const expanded = can_open && String(is_open);
    const twisty = {
      type: "button",
      class: "twisty",
      "aria-expanded": expanded,
      onclick: () => flip(scope),
    };
    const onclick = () => {
      if (onScope) onScope(scope);
      else if (can_open) flip(scope);
      redraw();
    };
    const title = module && [scopeName(scope), module.health, ...figures(module)].join("\n");
    const label =
      scope && scope !== OUTSIDE ? scope.slice(scope.lastIndexOf(".") + 1) : scopeName(scope);
    return [
      can_open
        ? h("button", {
            ...twisty,
            "aria-label": `${is_open ? "Close" : "Open"} ${scopeName(scope)}`,
          })
        : h("span", { class: "twisty" }),
      box,
      h(
        "button",
        {
          type: "button",
          class: "bare grows",
          title,
          "aria-expanded": expanded,
          "data-main": true,
          onclick,
        },
        label,
      ),
      module && health(module, { isShort: true }),
      !params().only_modules &&
        h("span", { class: "count", title: counted(row.tensors, "tensor") }, counted(row.tensors)),
    ];
  }

  return { element, load, redraw };
}

/** @param {string} scope */
export function scopeName(scope) {
  return scope === OUTSIDE ? "Outside any module" : scope || "Whole step";
}

/**
 * @param {Module} module
 * @param {{isShort?: boolean}} [options]
 */
export function health({ health: text, tone }, { isShort = false } = {}) {
  if (isShort && tone === "good")
    return h("span", { class: "tree-ok", title: "All is finite, apart from masks" }, "ok");
  const shown =
    tone === "good" ? "Finite" : isShort ? text.replace(/ in .*| born(?= inside)/, "") : text;
  return h("span", { class: `badge tone-${tone}`, title: text }, shown);
}

/** @param {Module} module */
export function figures({ ops, weights, gradient_norm }) {
  return [
    counted(ops, "op"),
    ...(weights ? [counted(weights, "weight")] : []),
    ...(gradient_norm === null ? [] : [`gradient norm ${figure(gradient_norm)}`]),
  ];
}
