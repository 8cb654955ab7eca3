// One figure over the steps.

import { h, put, svg } from "../dom.js";
import { figure, roundStep, toNumber } from "../format.js";
import { isBrowsers } from "../keys.js";

/** @typedef {{step: number, label: string, tone: string}} Event */
/** @typedef {{step: number, value: number}} Point */

const MARGIN = { left: 44, right: 10, top: 14, bottom: 18 };
const LOG_SPAN = 100; // A wider range than this is drawn on a log scale.

/**
 * @param {string} title
 * @param {{step: number, value: import("../format.js").JsonNumber}[]} given
 * @param {Event[]} events
 * @param {number[]} kept the steps that one can go to
 * @param {((step: number) => void) | null} goTo
 */
export function chart(title, given, events, kept, goTo) {
  const points = given.map(({ step, value }) => ({ step, value: toNumber(value) }));
  const scale = scaleOf(points.map((point) => point.value).filter(Number.isFinite));
  const first = points[0].step;
  const last = Math.max(points[points.length - 1].step, first + 1);
  const readout = h("span", { class: "readout", "aria-live": "polite" });
  const picture = svg("svg", {
    tabindex: 0,
    role: "group",
    class: goTo && "leads",
    "aria-label": `${title} over the steps. The arrow keys choose a step${goTo ? ", and Enter goes there" : ""}.`,
    onpointermove: (/** @type {PointerEvent} */ event) => choose(nearestTo(event)),
    onpointerleave: () => choose(-1),
    onblur: () => choose(-1),
    onclick: (/** @type {PointerEvent} */ event) => goTo?.(points[nearestTo(event)].step),
    onkeydown: onKey,
  });
  const cursor = svg("g", { class: "chart-cursor" });
  let [width, height] = [0, 0];
  let chosen = -1;

  const x = (/** @type {number} */ step) =>
    MARGIN.left + ((step - first) / (last - first)) * (width - MARGIN.left - MARGIN.right);
  const y = (/** @type {number} */ value) =>
    Number.isFinite(value)
      ? height - MARGIN.bottom - scale.share(value) * (height - MARGIN.top - MARGIN.bottom)
      : MARGIN.top - 6;

  function draw() {
    [width, height] = [picture.clientWidth, picture.clientHeight];
    const line = points.map(({ step, value }, at) => {
      const isJoined = at > 0 && Number.isFinite(points[at - 1].value);
      return Number.isFinite(value) ? `${isJoined ? "L" : "M"}${x(step)},${y(value)}h0` : "";
    });
    const stride = Math.max(roundStep((last - first) / Math.max(width / 80, 1)), 1);
    put(
      picture,
      scale.ticks.map((tick) => [
        svg("line", {
          class: "chart-grid",
          x1: MARGIN.left,
          x2: width - MARGIN.right,
          y1: y(tick),
          y2: y(tick),
        }),
        svg("text", { x: MARGIN.left - 6, y: y(tick) + 3.5, "text-anchor": "end" }, figure(tick)),
      ]),
      multiples(first, last, stride).map((step) =>
        svg("text", { x: x(step), y: height - 3, "text-anchor": "middle" }, step),
      ),
      events
        .filter(({ step }) => step >= first && step <= last)
        .map(({ step, label, tone }) =>
          svg(
            "line",
            {
              class: `chart-event tone-${tone}`,
              x1: x(step),
              x2: x(step),
              y1: MARGIN.top,
              y2: height - MARGIN.bottom,
            },
            svg("title", null, label),
          ),
        ),
      svg("path", { class: "chart-line", d: line.join("") }),
      points
        .filter(({ value }) => !Number.isFinite(value))
        .map(({ step, value }) =>
          svg("path", { class: "chart-bad", d: `M${x(step) - 4},${y(value) - 4}l8,8m0,-8l-8,8` }),
        ),
      cursor,
    );
    choose(chosen);
  }

  /** @param {PointerEvent} event */
  function nearestTo(event) {
    const at = event.clientX - picture.getBoundingClientRect().left;
    const distances = points.map(({ step }) => Math.abs(x(step) - at));
    return distances.indexOf(Math.min(...distances));
  }

  /** @param {number} at -1 for none, and then the last value is told */
  function choose(at) {
    chosen = at;
    const { step, value } = points.at(at) ?? points[0];
    const notes = events.filter((event) => event.step === step).map((event) => event.label);
    const isThinned = at >= 0 && goTo && !kept.includes(step);
    readout.textContent = `${figure(value)} in step ${step}${isThinned ? " (ops not kept)" : ""}`;
    readout.title = notes.join(", ");
    readout.classList.toggle("is-bad", !Number.isFinite(value));
    put(
      cursor,
      at >= 0 &&
        svg("line", { x1: x(step), x2: x(step), y1: MARGIN.top, y2: height - MARGIN.bottom }),
      at >= 0 && Number.isFinite(value) && svg("circle", { cx: x(step), cy: y(value), r: 3.5 }),
    );
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    if (isBrowsers(event)) return;
    const end = points.length - 1;
    const from = chosen < 0 ? end : chosen;
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: end }[event.key];
    if (to !== undefined) choose(Math.min(Math.max(to, 0), end));
    else if (event.key === "Enter") goTo?.(points[from].step);
    else return;
    event.preventDefault();
  }

  new ResizeObserver(draw).observe(picture);
  const caption = h(
    "figcaption",
    null,
    h("h2", null, title),
    scale.isLog && h("span", { class: "is-faint" }, "log"),
    readout,
  );
  return h("figure", { class: "chart" }, caption, picture);
}

/** @param {number[]} values finite ones */
function scaleOf(values) {
  const [least, most] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const isLog = least > 0 && most > least * LOG_SPAN;
  const place = isLog ? Math.log10 : (/** @type {number} */ value) => value;
  const pad = (place(most) - place(least)) * 0.04 || Math.abs(most) * 0.1 || 1;
  const [low, high] = [place(least) - pad, place(most) + pad];
  const stride = roundStep((high - low) / 4);
  const ticks = multiples(low, high, isLog ? Math.ceil(stride) : stride);
  return {
    isLog,
    ticks: isLog ? ticks.map((tick) => 10 ** tick) : ticks,
    share: (/** @type {number} */ value) => (place(value) - low) / (high - low),
  };
}

/**
 * @param {number} low
 * @param {number} high
 * @param {number} stride
 */
function multiples(low, high, stride) {
  const start = Math.ceil(low / stride);
  const count = Math.min(Math.floor(high / stride) - start + 1, 50);
  return Array.from({ length: count || 0 }, (_, at) => (start + at) * stride);
}
