// The box that takes any command of the prompt.

import { get, post } from "./api.js";
import { h, problem, put } from "./dom.js";
import { showLatest } from "./live/follow.js";
import { reveal } from "./parts.js";
import { go, here } from "./router.js";
import { onState, refresh, switched } from "./state.js";

/** As many as fit across the page. */
export function columns() {
  return Math.floor((document.documentElement.clientWidth - 110) / 7.6);
}

/** @param {() => number | null} step the one that the user is at */
export function prompt(step) {
  const input = h("input", {
    id: "command",
    role: "combobox",
    "aria-label": "Command",
    "aria-controls": "candidates",
    "aria-expanded": "false",
    placeholder: "Any command, such as why, trend loss or help. Press : to come here.",
    autocomplete: "off",
    spellcheck: "false",
    onkeydown: onKey,
    oninput: () => offer([]),
    onblur: () => offer([]),
  });
  const message = h("div", { class: "prompt-message", "aria-live": "polite" });
  const list = h("ul", {
    id: "candidates",
    role: "listbox",
    "aria-label": "Completions",
    hidden: true,
  });
  const task = h("span", { class: "is-faint", role: "status" });
  const cancel = h("button", { type: "button", hidden: true, onclick: stop }, "Cancel");
  const element = h(
    "footer",
    { class: "prompt" },
    message,
    list,
    h(
      "div",
      { class: "prompt-line" },
      h("label", { for: "command", "aria-hidden": "true" }, "tdbg>"),
      input,
      task,
      cancel,
    ),
  );
  /** @type {string[]} */
  const typed = [];
  /** @type {{text: string, line: string}[]} */
  let offered = [];
  let chosen = -1;
  let recalled = 0;
  let revealed = [0, -1];

  onState(({ busy }, before) => {
    const isSlow = Boolean(busy && before.busy);
    const share = busy?.total ? ` ${Math.floor((100 * busy.done) / busy.total)}%` : "";
    task.textContent = isSlow ? `${busy?.task || "working"}${share}` : "";
    cancel.hidden = !isSlow;
  });
  addEventListener("hashchange", () => {
    revealed = [0, -1];
    put(message);
  });

  function stop() {
    post("cancel").catch((error) => put(message, problem(error)));
  }

  /**
   * @param {string} line
   * @param {string | null} [from] the step to run it at, if that is not the user's
   */
  async function run(line, from) {
    await switched(); // The step that the state names may be one that this rank lacks.
    const [part, row] = revealed;
    const params = {
      line,
      step: from ?? step(),
      columns: columns(),
      shown: here().params.id,
      part,
      row,
    };
    put(message);
    element.ariaBusy = "true";
    cancel.hidden = true;
    const slow = setTimeout(() => (cancel.hidden = false), 500);
    try {
      /** @type {import("./api.js").Output} */
      const output = await post("command", params);
      await refresh();
      if (output.notice) put(message, h("p", { class: "notice" }, output.notice));
      else if (output.is_running) showLatest();
      else if (output.turn) history.go(output.turn === "prev" ? -1 : 1);
      else if (output.reveal) reveal(document.body, ...(revealed = output.reveal));
      else go("command", { line, id: output.id, step: output.step, rank: output.rank });
      return true;
    } catch (error) {
      put(message, problem(error));
      return false;
    } finally {
      clearTimeout(slow);
      cancel.hidden = true;
      element.ariaBusy = "false";
    }
  }

  async function submit() {
    const line = input.value.trim();
    if (!line) return;
    if (typed.at(-1) !== line) typed.push(line);
    recalled = typed.length;
    input.value = "";
    if (!(await run(line)) && !input.value) input.value = line;
  }

  /** @param {typeof offered} candidates */
  function offer(candidates, at = -1) {
    [offered, chosen] = [candidates, at];
    list.hidden = !offered.length;
    input.ariaExpanded = String(offered.length > 0);
    const options = offered.map(({ text, line }, number) => {
      const onmousedown = (/** @type {Event} */ event) => {
        event.preventDefault();
        input.value = line;
        offer([]);
      };
      return h("li", { role: "option", "aria-selected": String(number === at), onmousedown }, text);
    });
    put(list, options);
    options[at]?.scrollIntoView({ block: "nearest" });
    if (at >= 0) input.value = offered[at].line;
  }

  async function complete() {
    const line = input.value;
    /** @type {{start: number, common: string | null, candidates: {text: string, typed: string}[]}} */
    const found = await get("complete", { line, step: step() });
    if (input.value !== line) return;
    const before = [...line].slice(0, found.start).join("");
    if (found.common) input.value = before + found.common;
    const all = found.candidates.map((each) => ({ text: each.text, line: before + each.typed }));
    offer(all.length > 1 ? all : []);
  }

  /** @param {number} by */
  function move(by) {
    if (offered.length)
      return offer(
        offered,
        (Math.max(chosen, by < 0 ? 0 : -1) + by + offered.length) % offered.length,
      );
    recalled = Math.min(Math.max(recalled + by, 0), typed.length);
    input.value = typed[recalled] ?? "";
  }

  function leave() {
    put(message);
    /** @type {HTMLElement | null} */ (document.querySelector(".page"))?.focus();
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const { key } = event;
    if (key === "Enter" && chosen >= 0) offer([]);
    else if (key === "Enter") (offer([]), submit());
    else if (key === "Escape" && offered.length) offer([]);
    else if (key === "Escape") leave();
    else if (key === "ArrowUp" || key === "ArrowDown") move(key === "ArrowUp" ? -1 : 1);
    else if (key === "Tab" && offered.length) move(event.shiftKey ? -1 : 1);
    // In an empty box, Tab moves the focus as it does anywhere else.
    else if (key === "Tab" && input.value && !event.shiftKey)
      complete().catch((error) => put(message, problem(error)));
    else return;
    event.preventDefault();
  }

  return { element, run, focus: () => input.focus() };
}
