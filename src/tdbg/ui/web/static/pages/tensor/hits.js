// The panel of what watchpoints and findings say about the tensor.

import { capital, h, withCode } from "../../dom.js";
import { counted } from "../../format.js";
import { href } from "../../router.js";
import { realText } from "./numbers.js";

/** @typedef {import("./numbers.js").Real} Real */
/**
 * @typedef {object} Reading
 * @property {string} parameter
 * @property {string} quantity
 * @property {Real} measured
 * @property {string} relation
 * @property {Real} threshold
 * @property {boolean} is_met
 */
/**
 * @typedef {object} Hit
 * @property {number} step
 * @property {number} count
 * @property {number} last_step
 * @property {boolean} after_last_update
 * @property {boolean} ends_after_last_update
 * @property {Reading[]} readings
 * @property {Reading[]} last_readings
 * @property {string} advice
 */
/** @typedef {{first_step: number, last_step: number, why: string}} Gap */
/**
 * @typedef {object} Watch
 * @property {number} number
 * @property {string} text
 * @property {boolean} deleted
 * @property {boolean} hits_now
 * @property {boolean} is_unchecked_now
 * @property {Hit | null} hit
 * @property {Gap | null} gap
 */
/**
 * @typedef {object} Finding
 * @property {string} kind
 * @property {string} severity
 * @property {number} step
 * @property {string} message
 * @property {string} advice
 */
/** @typedef {{value: string, cause: string, element: string, advice: string[]}} Origin */
/** @typedef {import("./heading.js").Facts} Facts */

/** @param {Facts} facts @param {import("../../router.js").Page} page */
export function hitsPanel(facts, page) {
  const { origin, watches, findings, may_be_unlisted: unlisted } = facts;
  // That another step could not be checked, as the first often cannot, is no cause for alarm.
  const telling = watches.filter((each) => each.hit || each.is_unchecked_now);
  const count = telling.length + findings.length + (origin ? 1 : 0);
  const body = h(
    "div",
    { id: "tensor-hits-body" },
    origin && explanation(origin),
    findings.map(finding),
    watches.map(watch),
    unlisted.map((number) =>
      h(
        "p",
        { class: "is-faint" },
        `Watchpoint ${number} hit more tensors than it lists. `,
        "A narrower one tells if this is among them.",
      ),
    ),
    !watches.length &&
      h(
        "p",
        { class: "is-faint" },
        facts.watchpoints ? "No watchpoint has hit this tensor. " : "No watchpoint is set. ",
        h("a", { href: href("watchpoints") }, "Watchpoints"),
      ),
  );
  const toggle = h(
    "button",
    { type: "button", class: "quiet", "aria-controls": body.id, onclick: onToggle },
    h("span", null, "Hits and advice"),
    h("span", { class: `badge ${count ? "tone-warn" : ""}` }, count),
  );
  const element = h(
    "aside",
    { class: "card tensor-hits", "aria-label": "Hits and advice" },
    toggle,
    body,
  );

  /** @param {boolean} isOpen */
  function unfold(isOpen) {
    toggle.ariaExpanded = String(isOpen);
    body.hidden = !isOpen;
  }

  function onToggle() {
    unfold(Boolean(body.hidden));
    page.update({ hits: body.hidden ? "closed" : "open" }, { replace: true });
  }

  unfold(page.params.hits ? page.params.hits === "open" : count > 0);
  return element;
}

/** @param {Origin} origin */
function explanation({ value, cause, advice }) {
  return h(
    "article",
    null,
    h("h3", { class: "is-bad" }, `The ${value} was born here`),
    h("p", null, withCode(cause)),
    advice.map(adviceOf),
  );
}

/** @param {string} text */
function adviceOf(text) {
  return h("p", { class: "tensor-advice" }, withCode(text));
}

/** @param {Finding} found */
function finding({ kind, severity, step, message, advice }) {
  const badge = h(
    "span",
    { class: `badge ${severity === "warning" ? "tone-warn" : ""}` },
    capital(severity),
  );
  return h(
    "article",
    null,
    h("h3", null, badge, h("span", { class: "mono" }, kind)),
    h("p", null, `From step ${step}. `, withCode(message)),
    adviceOf(advice),
  );
}

/** @param {Watch} given */
function watch({ number, text, deleted, hits_now: hitsNow, is_unchecked_now, hit, gap }) {
  const unchecked = is_unchecked_now ? "Not checked" : "No hit";
  const state = hitsNow ? "Hit in this step" : hit ? "Hit in other steps" : unchecked;
  return h(
    "article",
    null,
    h(
      "h3",
      null,
      `Watchpoint ${number}${deleted ? " (deleted)" : ""}`,
      h("span", { class: `badge ${hitsNow ? "tone-warn" : ""}` }, state),
    ),
    h("p", { class: "mono" }, text),
    hit && [
      readings(
        hit.readings,
        hit.count > 1
          ? `First of ${counted(hit.count, "hit")}, in step ${hit.step}`
          : hit.after_last_update
            ? "After the last update"
            : `In step ${hit.step}`,
      ),
      adviceOf(hit.advice || "There is no advice for this condition."),
      hit.count > 1 &&
        readings(
          hit.last_readings,
          hit.ends_after_last_update ? "After the last update" : `Last, in step ${hit.last_step}`,
        ),
    ],
    gap && h("p", { class: "tensor-gap" }, `It cannot be checked in ${steps(gap)}: ${gap.why}.`),
  );
}

/** @param {Reading[]} given @param {string} caption */
function readings(given, caption) {
  const rows = given.map(({ parameter, quantity, measured, relation, threshold, is_met: isMet }) =>
    h(
      "tr",
      null,
      h("th", { scope: "row", title: parameter }, quantity),
      h("td", { class: isMet && "is-warn" }, realText(measured)),
      h("td", null, `${isMet ? "" : "not "}${relation} ${realText(threshold)}`),
    ),
  );
  const header = h(
    "tr",
    null,
    h("td"),
    ["measured", "threshold"].map((title) => h("th", { scope: "col" }, title)),
  );
  return h(
    "table",
    null,
    h("caption", null, caption),
    rows.length > 0 && [h("thead", null, header), h("tbody", null, rows)],
  );
}

/** @param {Gap} gap */
function steps({ first_step: first, last_step: last }) {
  return first === last ? `step ${first}` : `steps ${first} to ${last}`;
}
