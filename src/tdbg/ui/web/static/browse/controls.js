// What the lists' toolbars and rows have in common.

import { chooser, h } from "../dom.js";
import { state } from "../state.js";

/**
 * @typedef {object} Marks
 * @property {string} bad such as "3 NaN"
 * @property {boolean} is_deliberate
 * @property {boolean} is_origin
 * @property {boolean} [has_raised]
 * @property {{number: number, badge: string | null, text: string}[]} [hits]
 */

const PHASES = {
  "": "All",
  input: "Input",
  forward: "Forward",
  backward: "Backward",
  optimizer: "Optimizer",
};
const PAUSE_MS = 180;
const MOST_HITS = 3;

/**
 * It tells of its text once the typing pauses.
 * @param {string} label
 * @param {string | undefined} value
 * @param {(value: string) => void} onChange
 */
export function searchBox(label, value, onChange) {
  let timer = 0;
  const tell = () => {
    clearTimeout(timer);
    if (box.isConnected) onChange(box.value);
  };
  const box = h("input", {
    type: "search",
    class: "search",
    value,
    placeholder: label,
    "aria-label": label,
    spellcheck: "false",
    oninput() {
      clearTimeout(timer);
      timer = setTimeout(tell, PAUSE_MS);
    },
    onkeydown(/** @type {KeyboardEvent} */ event) {
      if (event.key !== "Enter") return;
      event.preventDefault();
      tell();
    },
  });
  return box;
}

/**
 * @param {string} label
 * @param {Record<string, string>} choices their texts, by value
 * @param {string} value
 * @param {(value: string) => void} onChange
 */
export function segments(label, choices, value, onChange) {
  const buttons = Object.entries(choices).map(([key, text]) => {
    const onclick = () => {
      for (const each of buttons) each.ariaPressed = String(each === button);
      onChange(key);
    };
    /** @type {HTMLButtonElement} */
    const button = h(
      "button",
      { type: "button", "aria-pressed": String(key === value), onclick },
      text,
    );
    return button;
  });
  return h("div", { class: "segments", role: "group", "aria-label": label }, buttons);
}

/**
 * @param {string | undefined} value
 * @param {(value: string) => void} onChange
 */
export function phaseChooser(value, onChange) {
  return chooser("Phase", PHASES, value ?? "", onChange);
}

/** @param {Marks} given */
export function marks({ bad, is_deliberate, is_origin, has_raised, hits = [] }) {
  const [tone, title] = is_deliberate ? ["warn", "Written on purpose, as a mask is."] : ["bad", ""];
  const more = hits.slice(MOST_HITS);
  return h(
    "span",
    { class: "marks" },
    is_origin || has_raised
      ? h("span", { class: "badge origin" }, is_origin ? "origin" : "raised")
      : null,
    bad
      ? h(
          "span",
          { class: `badge tone-${tone}`, title: `${bad}. ${title}` },
          bad.replace(/^[\d,]{6,}/, short),
          is_deliberate && " mask",
        )
      : null,
    hits
      .slice(0, MOST_HITS)
      .map(({ number, badge, text }) =>
        h(
          "span",
          { class: "badge tone-strong", title: `It hit watchpoint ${number}: ${text}` },
          badge ?? `#${number}`,
        ),
      ),
    more.length > 0 &&
      h(
        "span",
        { class: "badge tone-strong", title: more.map((hit) => hit.text).join("\n") },
        `+${more.length}`,
      ),
  );
}

/** @param {string} digits such as "2,097,152" */
function short(digits) {
  return Number(digits.replaceAll(",", "")).toLocaleString("en-US", { notation: "compact" });
}

/**
 * A name that loses its start where there is no room, since names differ at their ends.
 * @param {string} name
 */
export function tail(name) {
  return h("span", { class: "tail", title: name }, h("bdi", null, name));
}

/**
 * For a page that stays while the program goes on: unless the URL names a step, it is the latest.
 * @param {import("../router.js").Page} page
 */
export function stepOf(page) {
  return page.params.step ? page.step : state.first_step;
}
