// Draws the parts of a command's view.

import { get } from "./api.js";
import { capital, h } from "./dom.js";
import { href } from "./router.js";
import { rows } from "./rows.js";

/**
 * @typedef {object} Phrase
 * @property {string} text
 * @property {string} [style]
 * @property {string} [color]
 * @property {string} [command]
 * @property {number} [step] the one that its command means
 * @property {string} [page]
 * @property {Record<string, string>} [params]
 */
/** @typedef {(string | Phrase)[]} Text */
/**
 * @typedef {object} Source
 * @property {"source"} kind
 * @property {Text} title
 * @property {{number: number, pieces: {text: string, tone: string | null}[]}[]} lines
 * @property {number} marked
 * @property {{text: Text, tone: string, column: number}[]} labels
 */
/**
 * @typedef {object} Lines
 * @property {"lines"} kind
 * @property {number} output
 * @property {number} part
 * @property {number} count
 * @property {Text[]} first
 * @property {number | null} focus
 * @property {number | null} header
 */
/**
 * @typedef {{kind: "headline", text: Text, tone: string}
 *   | {kind: "paragraph", text: Text, is_code: boolean}
 *   | {kind: "section", title: string, parts: Part[]}
 *   | {kind: "shell", text: Text, purpose: string}
 *   | {kind: "table", rows: Text[][], has_header: boolean}
 *   | {kind: "definitions", rows: Text[][]}
 *   | Source | Lines} Part
 */

const LINE_HEIGHT = 19;
const BRAILLE = /^[\u2800-\u28ff]$/;

/** @type {WeakMap<Element, (line: number) => void>} */
const revealers = new WeakMap();

/** @param {Part[]} list */
export function parts(list) {
  return h("div", { class: "parts" }, list.map(part));
}

/**
 * A link that no page stands for runs its command when it is clicked.
 * @param {Text} given
 */
export function text(given) {
  return given.map((phrase) => {
    if (typeof phrase === "string") return phrase;
    const { command, page, params, color, step } = phrase;
    const classes = [phrase.style && `is-${phrase.style}`, BRAILLE.test(phrase.text) && "dots"];
    const props = { class: classes.filter(Boolean).join(" ") || null, style: color && { color } };
    if (!command) return h("span", props, phrase.text);
    const link = page ? href(page, { step, ...params }) : href("command", { line: command, step });
    return h(
      "a",
      { ...props, href: link, title: command, "data-command": !page && command, "data-step": step },
      phrase.text,
    );
  });
}

/** @param {Text} given */
function plain(given) {
  return given.map((phrase) => (typeof phrase === "string" ? phrase : phrase.text)).join("");
}

/**
 * Brings a line of a listing into sight.
 * @param {Element} root
 * @param {number} number
 * @param {number} line
 */
export function reveal(root, number, line) {
  const element = root.querySelector(`[data-part="${number}"]`);
  element?.scrollIntoView({ block: "nearest" });
  if (element) revealers.get(element)?.(line);
}

/**
 * @param {Part} given
 * @returns {HTMLElement}
 */
function part(given) {
  switch (given.kind) {
    case "headline": {
      const words = plain(given.text);
      const beginsWithOp = /^\S+ raised /.test(words);
      return h(
        "h1",
        { class: `headline tone-${given.tone}` },
        beginsWithOp ? words : capital(words),
      );
    }
    case "paragraph":
      return h("p", { class: given.is_code && "mono" }, prose(given.text));
    case "section": {
      const title = given.title && h("h2", { "data-title": given.title }, given.title);
      return h(
        "section",
        { class: title ? "titled" : null },
        title || null,
        h("div", null, given.parts.map(part)),
      );
    }
    case "shell":
      return h(
        "p",
        null,
        h("code", null, text(given.text)),
        " ",
        h("span", { class: "is-faint" }, given.purpose),
      );
    case "table":
      return h("div", { class: "scrolls" }, table(given.rows, given.has_header));
    case "definitions":
      return h(
        "dl",
        null,
        given.rows.map(([term, meaning]) => [
          h("dt", null, text(term)),
          h("dd", null, prose(meaning)),
        ]),
      );
    case "source":
      return source(given);
    case "lines":
      return lines(given);
  }
}

/**
 * What stands in backticks is code, also where it is in several phrases or holds a link.
 * @param {Text} given
 */
function prose(given) {
  const pieces = text(given).flatMap(
    (piece) =>
      /** @type {(string | Node)[]} */ (typeof piece === "string" ? piece.split(/(`)/) : [piece]),
  );
  /** @type {(string | Node)[]} */
  const drawn = [];
  for (let at = 0; at < pieces.length; at++) {
    const end = pieces[at] === "`" ? pieces.indexOf("`", at + 1) : -1;
    drawn.push(end < 0 ? pieces[at] : h("code", null, pieces.slice(at + 1, end)));
    at = Math.max(at, end);
  }
  return drawn;
}

/**
 * @param {Text[][]} list
 * @param {boolean} hasHeader
 */
function table(list, hasHeader) {
  const width = Math.max(...list.map((row) => row.length));
  const drawn = list.map((row, at) => {
    const isAside = row.length === 1 && width > 1;
    const props = isAside ? { colspan: width, class: "is-faint" } : null;
    return h(
      "tr",
      null,
      row.map((cell) => h(hasHeader && !at ? "th" : "td", props, text(cell))),
    );
  });
  return h("table", { class: "plain" }, h("tbody", null, drawn));
}

/** @param {Source} given */
function source(given) {
  const labels = given.labels.map(({ text: words, tone, column }) => {
    const props = { class: `label tone-${tone}`, style: { "--column": String(column) } };
    return h(
      "div",
      { class: "code-line" },
      h("span", { class: "gutter" }),
      h("span", props, text(words)),
    );
  });
  const drawn = given.lines.map(({ number, pieces }) => [
    h(
      "div",
      { class: `code-line${number === given.marked ? " marked" : ""}` },
      h("span", { class: "gutter" }, number),
      h(
        "span",
        null,
        pieces.map((each) =>
          each.tone ? h("mark", { class: `tone-${each.tone}` }, each.text) : each.text,
        ),
      ),
    ),
    ...(number === given.marked ? labels : []),
  ]);
  return h(
    "figure",
    { class: "excerpt" },
    h("figcaption", null, text(given.title)),
    h("div", { class: "scrolls" }, h("div", { class: "code" }, drawn.length ? drawn : labels)),
  );
}

/** @param {Lines} given */
function lines(given) {
  const draw = (/** @type {Text} */ line) => h("div", { class: "line" }, text(line));
  const { output, part: number, count, first } = given;
  /** @type {HTMLElement} */
  let element;
  /** @type {(line: number) => void} */
  let show;
  if (count <= first.length && given.focus === null) {
    element = h("div", { class: "lines scrolls" }, first.map(draw));
    show = (line) => {
      [...element.children].forEach((each, at) => each.classList.toggle("marked", at === line));
      element.children[line]?.scrollIntoView({ block: "center" });
    };
  } else {
    const skipped = given.header === 0 ? 1 : 0;
    const list = rows({
      count: count - skipped,
      rowHeight: LINE_HEIGHT,
      label: "Output",
      header: skipped ? draw(first[0]) : undefined,
      first: skipped ? undefined : first,
      draw,
      load: async (start, stop) =>
        (await get("lines", { output, part: number, start: start + skipped, stop: stop + skipped }))
          .rows,
    });
    element = list.element;
    element.classList.add("lines");
    show = (line) => list.reveal(line - skipped);
    if (given.focus !== null) show(given.focus);
  }
  element.dataset.part = String(number);
  revealers.set(element, show);
  return element;
}
