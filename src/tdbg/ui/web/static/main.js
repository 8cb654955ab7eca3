// Puts the frame together, and shows the page that the URL names.

import { Lost } from "./api.js";
import { h, problem, put } from "./dom.js";
import { header, TABS } from "./header.js";
import { onKeys } from "./keys.js";
import { liveBar } from "./live.js";
import { carryOver } from "./live/carry.js";
import { prompt } from "./prompt.js";
import { go, here, update } from "./router.js";
import { isOfOtherRank, onState, refresh, state, switched } from "./state.js";

/** @typedef {import("./router.js").Page} Page */

/** @type {Record<string, () => Promise<{show: (root: HTMLElement, page: Page) => unknown}>>} */
const PAGES = {
  overview: () => import("./pages/overview.js"),
  tensors: () => import("./pages/tensors.js"),
  tensor: () => import("./pages/tensor.js"),
  graph: () => import("./pages/graph.js"),
  source: () => import("./pages/source.js"),
  ops: () => import("./pages/ops.js"),
  watchpoints: () => import("./pages/watchpoints.js"),
  profile: () => import("./pages/profile.js"),
  ranks: () => import("./pages/ranks.js"),
  diff: () => import("./pages/diff.js"),
  command: () => import("./pages/command.js"),
};

const top = header(step);
const box = prompt(step);
const lost = h("p", { class: "lost", role: "alert", hidden: true });
const main = h("main");
let leaving = new AbortController();
/** @type {(() => void) | null} */
let onChange = null;
let hasLostModule = false;

function step() {
  const given = here().params.step;
  return given && /^-?\d+$/.test(given) ? Number(given) : state.first_step;
}

/** @param {{isAgain?: boolean}} [options] A page that is shown again stays until its successor is ready. */
async function show({ isAgain = false } = {}) {
  const { name, params } = here();
  const root = h("div", { class: "page", "data-page": name, tabindex: -1 });
  const old = main.firstElementChild;
  leaving.abort();
  [leaving, onChange] = [new AbortController(), null];
  /** @type {Page} */
  const page = {
    get params() {
      return here().params;
    },
    step: step(),
    signal: leaving.signal,
    update(changes, options) {
      if (!page.signal.aborted) update(changes, options);
      top.draw();
    },
    onChange: (listener) => void (page.signal.aborted || (onChange = listener)),
    setTitle: (title) => void (document.title = `${title} · ${state.title} · tdbg`),
  };
  root.classList.toggle("coming", isAgain);
  // The old one is not moved, or it would lose its scroll positions.
  for (const each of [...main.children]) if (!isAgain || each !== old) each.remove();
  main.append(root);
  main.ariaBusy = "true";
  page.setTitle(Object(TABS)[name] ?? name);
  top.draw();
  try {
    if (!Object.hasOwn(PAGES, name)) throw new Error(`there is no page called ${name}.`);
    if (params.step && !/^-?\d+$/.test(params.step)) throw new Error(`${params.step} is no step.`);
    const module = await moduleOf(name);
    if (!page.signal.aborted) await module.show(root, page);
  } catch (error) {
    put(root, problem(error));
  }
  if (page.signal.aborted) return;
  root.classList.remove("coming");
  if (isAgain) carryOver(old, root);
  old?.remove();
  // The keys that scroll then act on it, and Tab goes into it.
  if (document.activeElement === document.body) root.focus({ preventScroll: true });
  main.ariaBusy = "false";
}

/**
 * A browser never asks twice for a module that it could not fetch, until the page is loaded again.
 * @param {string} name
 */
async function moduleOf(name) {
  if (hasLostModule && !state.lost) location.reload();
  return PAGES[name]().catch((error) => {
    if (!(error instanceof TypeError)) throw error;
    hasLostModule = true;
    throw new Lost();
  });
}

/** @param {MouseEvent} event */
function onClick(event) {
  const link = event.target instanceof Element ? event.target.closest("a[data-command]") : null;
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    box.run(link.getAttribute("data-command") ?? "", link.getAttribute("data-step"));
  }
}

put(document.body, top.element, lost, liveBar(), main, box.element);
addEventListener("hashchange", async () => {
  if (isOfOtherRank()) {
    main.ariaBusy = "true";
    leaving.abort();
    await switched();
  }
  show();
});
onKeys({
  ...Object.fromEntries(Object.keys(TABS).map((tab, at) => [at + 1, () => go(tab)])),
  ":": box.focus,
  "?": () => box.run("help"),
  "[": () => top.move(-1),
  "]": () => top.move(1),
  "{": () => top.moveRank(-1),
  "}": () => top.moveRank(1),
});
addEventListener("click", onClick);
onState((now, before) => {
  lost.hidden = !now.lost;
  lost.textContent = now.lost ?? "";
  top.draw();
  if (now.lost) return;
  if (before.version < 0 || before.lost) show({ isAgain: before.version >= 0 });
  else if (now.version !== before.version) (onChange ?? (() => show({ isAgain: true })))();
});
refresh();
