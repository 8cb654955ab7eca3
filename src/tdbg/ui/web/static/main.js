// Puts the frame together, and shows the page that the URL names.

import { h, problem, put } from "./dom.js";
import { header, TABS } from "./header.js";
import { liveBar } from "./live.js";
import { carryOver } from "./live/carry.js";
import { prompt } from "./prompt.js";
import { go, here, update } from "./router.js";
import { isOfOtherRank, onState, refresh, state } from "./state.js";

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
const main = h("main", { tabindex: -1 });
let leaving = new AbortController();
/** @type {(() => void) | null} */
let onChange = null;

function step() {
  const given = here().params.step;
  return given && /^-?\d+$/.test(given) ? Number(given) : state.first_step;
}

/** @param {{isAgain?: boolean}} [options] A page that is shown again stays until its successor is ready. */
async function show({ isAgain = false } = {}) {
  const { name, params } = here();
  const root = h("div", { class: "page", "data-page": name });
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
    const module = await PAGES[name]();
    if (!page.signal.aborted) await module.show(root, page);
  } catch (error) {
    put(root, problem(error));
  }
  if (page.signal.aborted) return;
  root.classList.remove("coming");
  if (isAgain) carryOver(old, root);
  old?.remove();
  main.ariaBusy = "false";
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const isTyping =
    event.target instanceof Element && event.target.closest("input, select, textarea");
  if (isTyping || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  const tab = /^[1-9]$/.test(event.key) ? Object.keys(TABS)[Number(event.key) - 1] : undefined;
  if (tab) go(tab);
  else if (event.key === ":") box.focus();
  else if (event.key === "[" || event.key === "]") top.move(event.key === "[" ? -1 : 1);
  else if (event.key === "{" || event.key === "}") top.moveRank(event.key === "{" ? -1 : 1);
  else if (event.key === "?") box.run("help");
  else return;
  event.preventDefault();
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
    while (isOfOtherRank() && !(await refresh()).lost);
  }
  show();
});
addEventListener("keydown", onKey);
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
