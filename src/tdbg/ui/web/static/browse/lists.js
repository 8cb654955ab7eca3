// Long lists that the server holds, and that the arrow keys walk through.

import { get } from "../api.js";
import { h, problem, put } from "../dom.js";
import { arrowOf, isBrowsers } from "../keys.js";
import { rows } from "../rows.js";

const CONTROLS = "a, button, input:enabled";

/**
 * Asks for a list's first rows. The answer holds its `count`, and whatever else the route tells.
 * @template T
 * @param {object} options
 * @param {string} options.route
 * @param {import("../api.js").Params} options.params
 * @param {AbortSignal} options.signal
 * @param {string} options.label
 * @param {(item: T, at: number) => HTMLElement} options.draw
 * @param {number} [options.rowHeight]
 * @param {HTMLElement} [options.header]
 */
export async function remoteList({ route, params, signal, label, draw, rowHeight = 26, header }) {
  const answer = await get(route, params, signal);
  const list = rows({
    count: answer.count,
    first: answer.rows,
    rowHeight,
    label,
    header,
    load: async (start) => (await get(route, { ...params, start }, signal)).rows,
    /** @type {typeof draw} */
    draw(item, at) {
      const row = draw(item, at);
      row.dataset.row = String(at);
      // Tab passes a list in one go, however long it is.
      for (const control of row.querySelectorAll(CONTROLS)) control.setAttribute("tabindex", "-1");
      return row;
    },
  });
  list.element.addEventListener("keydown", walk);
  return { answer, ...list };
}

/**
 * Fills a place again and again. Only the latest turn shows its result, or its problem.
 * @param {HTMLElement} place
 * @param {AbortSignal} leaving
 * @returns {(fill: (signal: AbortSignal) => Promise<void>) => Promise<void>}
 */
export function filler(place, leaving) {
  let latest = new AbortController();
  return async (fill) => {
    latest.abort();
    const turn = (latest = new AbortController());
    place.ariaBusy = "true";
    try {
      await fill(AbortSignal.any([leaving, turn.signal]));
    } catch (error) {
      const message = problem(error);
      if (message) put(place, message);
    }
    if (turn === latest) place.ariaBusy = "false";
  };
}

/** @param {string} text */
export function nothing(text) {
  return h("p", { class: "empty" }, text);
}

/** @param {KeyboardEvent} event */
function walk(event) {
  const list = /** @type {HTMLElement} */ (event.currentTarget);
  const target = /** @type {HTMLElement} */ (event.target);
  const row = target.closest("[data-row]");
  const [right, down] = arrowOf(event) ?? [];
  if (event.defaultPrevented || isBrowsers(event)) return;
  /** @type {Element | null | undefined} */
  let next;
  if (down) {
    const other = row
      ? down > 0
        ? row.nextElementSibling
        : row.previousElementSibling
      : entry(list);
    next = other?.querySelector("[data-main]") ?? other?.querySelector(CONTROLS);
  } else if (right && row) {
    const controls = [...row.querySelectorAll(CONTROLS)];
    next = controls[controls.indexOf(target) + right];
  } else {
    // The focus would be lost with a row that scrolls far away.
    if (row && /^(Page|Home|End)/.test(event.key)) list.focus();
    return;
  }
  event.preventDefault();
  if (!(next instanceof HTMLElement)) return;
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/**
 * The marked row, or else the first in sight.
 * @param {HTMLElement} list
 */
function entry(list) {
  const top =
    (list.querySelector(".rows-header")?.getBoundingClientRect().bottom ??
      list.getBoundingClientRect().top) - 1;
  const inSight = [...list.querySelectorAll("[data-row]")].filter(
    (row) => row.getBoundingClientRect().top >= top,
  );
  return inSight.find((row) => row.classList.contains("marked")) ?? inSight[0];
}
