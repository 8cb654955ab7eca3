// The bar at the top: the recording, its status, the pages, the rank and the step.

import { h, put } from "./dom.js";
import { rankChooser } from "./ranks.js";
import { go, here, href } from "./router.js";
import { state } from "./state.js";
import { themeButton } from "./theme.js";

export const TABS = {
  overview: "Overview",
  tensors: "Tensors",
  graph: "Graph",
  source: "Source",
  ops: "Ops",
  watchpoints: "Watchpoints",
  profile: "Profile",
  diff: "Diff",
};

/** @type {Record<string, [string, string]>} */
const STATUSES = {
  nonfinite: ["NaN or Inf", "bad"],
  error: ["Error", "bad"],
  ok: ["Finished", "good"],
  incomplete: ["Incomplete", "warn"],
  running: ["Running", "good"],
  paused: ["Paused", "warn"],
};

/** @param {() => number | null} step the one that the user is at */
export function header(step) {
  const title = h("span", { class: "recording mono" });
  const status = h("span", { role: "status" });
  const tabs = Object.entries(TABS).map(([name, text]) => h("a", { "data-page": name }, text));
  const select = h("select", { "aria-label": "Step", onchange: () => goTo(Number(select.value)) });
  const arrow = (/** @type {number} */ by, /** @type {string} */ label) =>
    h(
      "button",
      {
        type: "button",
        class: "quiet",
        "aria-label": label,
        title: `${label} (${by < 0 ? "[" : "]"})`,
        onclick: () => move(by),
      },
      by < 0 ? "‹" : "›",
    );
  const [earlier, later] = [arrow(-1, "Earlier step"), arrow(1, "Later step")];
  const ranks = rankChooser(step);
  const element = h(
    "header",
    { class: "top" },
    h("a", { class: "brand", href: "#/overview" }, "tdbg"),
    title,
    status,
    h("nav", { "aria-label": "Pages" }, tabs),
    ranks.element,
    h("div", { class: "steps" }, earlier, select, later),
    themeButton(),
  );
  let listed = "";

  /** @param {number} number */
  function goTo(number) {
    const { name, params } = here();
    go(name, { ...params, id: null, step: number });
  }

  /** @param {number} by */
  function neighbour(by) {
    const at = step() ?? -1;
    return by < 0 ? state.kept_steps.findLast((n) => n < at) : state.kept_steps.find((n) => n > at);
  }

  /** @param {number} by */
  function move(by) {
    const number = neighbour(by);
    if (number !== undefined) goTo(number);
  }

  function draw() {
    const [text, tone] = STATUSES[state.status] ?? [state.status, "warn"];
    const page = here().name.replace(/^tensor$/, "tensors");
    title.textContent = title.title = state.title;
    put(status, text && h("span", { class: `badge tone-${tone}` }, text));
    for (const tab of tabs) {
      tab.href = href(tab.dataset.page ?? "");
      tab.ariaCurrent = tab.dataset.page === page ? "page" : null;
    }
    ranks.draw();
    // The URL may name a step whose ops are not kept.
    const at = step();
    const numbers =
      at === null || state.kept_steps.includes(at) ? state.kept_steps : [at, ...state.kept_steps];
    // A list that the user has open would close if it were made again.
    if (listed !== (listed = numbers.join()) || !select.length) {
      put(
        select,
        numbers.map((number) => h("option", { value: number }, `Step ${number}`)),
      );
    }
    select.value = String(at);
    select.disabled = !select.length;
    earlier.disabled = neighbour(-1) === undefined;
    later.disabled = neighbour(1) === undefined;
  }

  return { element, draw, move, moveRank: ranks.move };
}
