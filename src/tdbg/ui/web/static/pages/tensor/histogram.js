// How the finite elements are distributed.

import { h } from "../../dom.js";
import { counted } from "../../format.js";
import { arrowOf } from "../../keys.js";

/**
 * From `low` up to `high`, or only that value if they are equal.
 * @typedef {{low: string, high: string, count: number}} Bin
 */

/** @param {Bin[]} bins @param {boolean} isBoolean @param {boolean} isLog */
export function histogram(bins, isBoolean, isLog) {
  if (!bins.length) return [h("p", { class: "is-faint" }, "No element is finite.")];
  const name = (/** @type {string} */ edge) =>
    isBoolean ? (edge === "0" ? "False" : "True") : edge;
  const scaled = isLog ? Math.log1p : Number;
  const most = Math.max(...bins.map((bin) => bin.count));
  const texts = bins.map(
    ({ low, high, count }) =>
      `${name(low)}${low === high ? "" : ` to ${high}`}: ${counted(count, "element")}`,
  );
  const reading = h("p", { class: "tensor-caption", role: "status" });
  const bars = bins.map(({ low, count }, place) =>
    h(
      "div",
      { role: "img", "aria-label": texts[place], onpointerenter: () => point(place) },
      count > 0 &&
        h("i", {
          class: `heat-${Number(low) < 0 ? "negative" : "positive"}`,
          style: { height: `${(100 * scaled(count)) / scaled(most)}%` },
        }),
    ),
  );
  const chart = h(
    "div",
    {
      class: "tensor-bars",
      role: "group",
      "aria-label": "Histogram",
      tabindex: 0,
      onkeydown: onKey,
    },
    bars,
  );
  let at = 0;

  /** @param {number} place */
  function point(place) {
    at = Math.max(Math.min(place, bins.length - 1), 0);
    bars.forEach((bar, each) => bar.classList.toggle("is-at", each === at));
    reading.textContent = texts[at];
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const by = arrowOf(event)?.[0];
    if (!by) return;
    event.preventDefault();
    point(at + by);
  }

  point(bins.findIndex((bin) => bin.count === most));
  const ends = [...new Set([bins[0].low, bins[bins.length - 1].high])];
  return [
    chart,
    h(
      "div",
      { class: "tensor-ends" },
      ends.map((edge) => h("span", null, name(edge))),
    ),
    reading,
  ];
}
