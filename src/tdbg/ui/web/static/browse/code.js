// A file's lines, with the number of ops of each, and what the report says about them.

import { h, withCode } from "../dom.js";
import { counted } from "../format.js";
import { text } from "../parts.js";

/** @typedef {{ops?: number, suspect?: number, only_calls?: boolean}} Counts */
/** @typedef {{line: number, tone: string, title: string, text: string}} Remark */
/**
 * @typedef {object} File
 * @property {string} file
 * @property {string} text
 * @property {boolean} is_kept
 * @property {boolean} has_changed
 * @property {Remark[]} remarks
 * @property {({line: number, code: import("../parts.js").Text} & Counts)[]} lines
 */

/**
 * All lines are in the document, so that the browser's own search finds them.
 * @param {File} file
 * @param {(line: number) => void} onLine
 */
export function codeView(file, onLine) {
  const withOps = file.lines.filter((each) => each.ops).map((each) => each.line);
  let chosen = 0;
  const lines = file.lines.map(({ line, code, ...counts }) => {
    const remarks = file.remarks.filter((remark) => remark.line === line);
    const onclick = () => {
      if (getSelection()?.isCollapsed === false) return;
      onLine((chosen = line));
    };
    const props = {
      class: `source-line ${remarks.length ? `remarked tone-${remarks[0].tone}` : ""}`,
      "data-line": line,
      onclick,
    };
    return [
      h(
        "div",
        props,
        h("span", { class: "source-ops" }, opCount(counts)),
        h("span", { class: "source-number" }, line),
        h("span", null, text(code)),
      ),
      ...remarks.map(({ tone, title, text: words }) =>
        h(
          "p",
          { class: `source-remark tone-${tone}` },
          h("strong", null, title, words && ": "),
          withCode(words),
        ),
      ),
    ];
  });

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (!["ArrowDown", "ArrowUp"].includes(event.key)) return;
    const next =
      event.key === "ArrowDown"
        ? withOps.find((n) => n > chosen)
        : withOps.findLast((n) => n < chosen);
    if (next === undefined) return;
    event.preventDefault();
    onLine(next);
  }

  const label = `${file.text}. Up and Down choose a line with ops.`;
  const element = h(
    "div",
    { class: "source-code", tabindex: 0, role: "group", "aria-label": label, onkeydown },
    h("div", null, lines),
  );
  return {
    element,
    /**
     * Marks a line, and centres it at first or if it is out of sight.
     * @param {number} line
     */
    choose(line) {
      const isFirst = !chosen;
      chosen = line;
      element.querySelector("[aria-current]")?.removeAttribute("aria-current");
      const row = element.querySelector(`[data-line="${line}"]`);
      if (!row) return;
      row.ariaCurrent = "true";
      const [box, around] = [row.getBoundingClientRect(), element.getBoundingClientRect()];
      if (isFirst || box.top < around.top || box.bottom > around.bottom)
        element.scrollTop += box.top - around.top - around.height / 3;
    },
  };
}

/** @param {Counts} counts */
export function opCount({ ops, suspect, only_calls }) {
  if (!ops) return null;
  const bad = suspect ? `, ${counted(suspect)} with NaN or Inf` : "";
  const title = `${counted(ops, "op")}${only_calls ? " within its calls" : ""}${bad}`;
  const props = {
    class: `op-count ${only_calls ? "calls" : suspect ? "tone-bad" : "tone-strong"}`,
    title,
  };
  return h("span", props, suspect && !only_calls ? "! " : "", counted(ops));
}
