// Watchpoints and their hits. They go through the prompt's commands, so a paused program obeys.

import { command, get } from "../api.js";
import { searchBox, stepOf } from "../browse/controls.js";
import { hitList, numbered, stepsInWords } from "../browse/hits.js";
import { filler, nothing } from "../browse/lists.js";
import { checkbox, parsePicks } from "../browse/picking.js";
import { nodeTree } from "../browse/tree.js";
import { watchForm } from "../browse/watch-form.js";
import { capital, h, problem, put, withCode } from "../dom.js";
import { counted } from "../format.js";
import { focusOnSlash } from "../keys.js";
import { onState, refresh, state } from "../state.js";

/** @typedef {import("../browse/hits.js").Watchpoint} Watchpoint */

/**
 * @param {HTMLElement} root
 * @param {import("../router.js").Page} page
 */
export async function show(root, page) {
  const picks = () => parsePicks(page.params.nodes);
  const form = watchForm(page, (await command("conditions", {}, page.signal)).data, {
    onKind: () => tree.load(),
    onSubmit: (line) => change(form.message, () => create(line)),
  });
  const tree = nodeTree(page, {
    params: () => ({ kind: form.kind(), search: page.params.find, step: stepOf(page) }),
    checkbox: (row) => checkbox(row, picks(), choose),
  });
  const find = searchBox("Search by name", page.params.find, (word) => {
    page.update({ find: word, open: null }, { replace: true });
    tree.load();
  });
  const hits = hitList(page);
  const list = h("div", { class: "watch-list" });
  const folded = h("details");
  const fill = filler(list, page.signal);
  const message = h("div", { class: "watch-message" });
  const recommend = button("Add recommended", async () =>
    isSet((await run("watch recommended")).added),
  );
  const recheck = button("Recheck", async () => {
    const { notes } = await run("recheck");
    return notes.join(" ") || "All are checked against what is recorded.";
  });
  const deleteAll = button("Delete all", () => remove(""), { class: "danger" });
  const clear = h("button", { type: "button", onclick: () => choose([]) }, "Clear");
  const waiting = h("p", { class: "notice" }, "Pause the program to change its watchpoints.");
  /** @type {string[]} the numbers of those that are not deleted */
  let active = [];

  /**
   * @param {string} text
   * @param {() => Promise<string>} act
   * @param {import("../dom.js").Props} [props]
   */
  function button(text, act, props) {
    return h("button", { type: "button", ...props, onclick: () => change(message, act) }, text);
  }

  /** @param {import("../browse/picking.js").Pick[]} chosen */
  function choose(chosen) {
    page.update({ nodes: chosen.length ? JSON.stringify(chosen) : null }, { replace: true });
    form.update();
    tree.redraw();
    enable();
  }

  function enable() {
    const isRunning = state.status === "running" && Boolean(state.live?.is_steerable);
    waiting.hidden = !isRunning;
    for (const each of [form.submit, recommend, ...list.querySelectorAll("button.danger")])
      each.toggleAttribute("disabled", isRunning);
    recheck.disabled = deleteAll.disabled = isRunning || !active.length;
    clear.disabled = !picks().length;
  }

  /** @param {string} line */
  async function run(line) {
    return (await command(line)).data;
  }

  /**
   * One that is being edited goes only once its successor is set, so a mistake loses nothing.
   * @param {string} line
   */
  async function create(line) {
    const old = page.params.edit;
    /** @type {number[]} */
    const added = (await run(line)).added;
    const isReplaced = active.includes(old) && !added.includes(Number(old));
    if (isReplaced) await run(`unwatch ${old}`);
    page.update({ watchpoint: null, page: null }, { replace: true });
    form.stopEditing();
    return isReplaced ? `Watchpoint ${added[0]} replaces ${old}.` : isSet(added);
  }

  /** @param {number | ""} number */
  async function remove(number) {
    await run(`unwatch ${number}`);
    page.update({ watchpoint: null, page: null }, { replace: true });
    return number ? `Watchpoint ${number} is deleted.` : "All are deleted.";
  }

  /**
   * @param {HTMLElement} place for what comes of it
   * @param {() => Promise<string>} act
   */
  async function change(place, act) {
    if (root.ariaBusy === "true") return;
    root.ariaBusy = "true";
    put(message);
    try {
      put(place, h("p", { class: "notice", role: "status" }, await act()));
    } catch (error) {
      put(place, problem(error));
    }
    root.ariaBusy = "false";
    await refresh();
  }

  function load() {
    return fill(async (signal) => {
      /** @type {Watchpoint[]} */
      const all = (await get("watchpoints", {}, signal)).watchpoints;
      const hadFocus = list.contains(document.activeElement);
      const none = "There are none yet. Create one, or add the recommended set.";
      active = all.filter((each) => !each.deleted).map((each) => String(each.number));
      const quiet = all.filter((each) => each.is_quiet);
      const summary = h("summary", null, `Recommended, with no hit: ${quiet.length}`);
      put(folded, summary, quiet.map(row));
      folded.hidden = !quiet.length;
      put(list, all.length ? all.filter((each) => !each.is_quiet).map(row) : nothing(none), folded);
      hits.offer(all);
      if (!active.includes(page.params.edit)) form.stopEditing();
      enable();
      if (hadFocus) (list.querySelector("button") ?? recommend).focus();
    });
  }

  /** @param {Watchpoint} watchpoint */
  function row(watchpoint) {
    const { number, text, fields, deleted, steps, counts, notes, unlisted } = watchpoint;
    const onclick = () =>
      hits.narrow({ watchpoint: page.params.watchpoint === String(number) ? null : number });
    const onEdit = () => {
      form.edit(number, fields);
      tree.load();
      enable();
    };
    const beyond = `${counted(unlisted)} hits are not listed. A narrower watchpoint shows them.`;
    const edit = {
      type: "button",
      class: "quiet",
      "aria-label": `Edit watchpoint ${number}`,
      onclick: onEdit,
    };
    const actions = [
      fields.condition && h("button", edit, "Edit"),
      button("Delete", () => remove(number), {
        class: "quiet danger",
        "aria-label": `Delete watchpoint ${number}`,
      }),
    ];
    return h(
      "article",
      null,
      h("span", { class: `badge ${watchpoint.hits ? "tone-warn" : ""}` }, numbered(watchpoint)),
      h(
        "button",
        { type: "button", class: "bare mono", title: "Show only its hits", onclick },
        text,
      ),
      h("span", { class: "watch-actions" }, deleted ? "Deleted" : actions),
      h(
        "p",
        { class: "is-faint" },
        steps.length > 0 && `${capital(stepsInWords([steps]))}: `,
        counts,
      ),
      [...notes, ...(unlisted ? [beyond] : [])].map((note) =>
        h("p", { class: "watch-note" }, withCode(note)),
      ),
    );
  }

  const heading = (/** @type {string} */ title, /** @type {HTMLElement} */ rest) =>
    h("header", null, h("h2", null, title), rest);
  const principal = { class: "card pane principal" };
  const tools = h("span", { class: "toolbar pushed" }, recommend, recheck, deleteAll);
  const panes = [
    h("section", principal, form.header, form.element),
    h(
      "section",
      { class: "card pane" },
      heading("Its nodes", h("span", { class: "is-faint" }, "None means all")),
      h("header", null, find, clear),
      tree.element,
    ),
    h(
      "div",
      { class: "panes-column" },
      h(
        "section",
        { class: "card pane watch-set" },
        heading("Watchpoints", tools),
        waiting,
        message,
        list,
      ),
      h("section", { ...principal, "aria-label": "Hit list" }, hits.elements),
    ),
  ];
  put(root, h("div", { class: "panes watch-panes" }, panes));
  enable();
  focusOnSlash(hits.search, page.signal);
  onState(enable, page.signal);
  const loadAll = () => Promise.all([load(), hits.load(), tree.load({ stays: true })]);
  page.onChange(loadAll);
  await loadAll();
}

/** @param {number[]} numbers */
function isSet(numbers) {
  return numbers.length > 1
    ? `Watchpoints ${numbers.join(", ")} are set.`
    : `Watchpoint ${numbers[0]} is set.`;
}
