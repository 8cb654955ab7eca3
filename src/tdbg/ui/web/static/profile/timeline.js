// The step along a time axis: phases on top, the modules in them, and the ops below those.

import { get } from "../api.js";
import { filler } from "../browse/lists.js";
import { h, put } from "../dom.js";
import { counted, roundStep } from "../format.js";
import { duration } from "./costs.js";

/**
 * With a `count` above 1, it stands for several that are too thin to tell apart.
 * @typedef {object} Span
 * @property {string} name
 * @property {string} phase
 * @property {number} depth
 * @property {number} start
 * @property {number} end
 * @property {number} count
 * @property {boolean} dim
 * @property {import("./costs.js").Op | null} op
 */

const ROW = 19; // pixels
const NARROWEST = 1000; // nanoseconds
const LEAST_DRAG = 6; // pixels
const LABELLED = 22; // pixels, from which on a span has room for text
const HINT = "Click a span or drag across to zoom in. The table follows.";

/**
 * @param {object} options
 * @param {number} options.length of the step
 * @param {AbortSignal} options.signal
 * @param {() => import("../api.js").Params} options.params with `from` and `to`, if zoomed in
 * @param {(range: {from: number | null, to: number | null}) => void} options.onZoom
 */
export function timeline({ length, signal, params, onZoom }) {
  const strip = h("div", { class: "profile-strip", onpointerdown: drag });
  const detail = h("span", { class: "profile-detail is-faint" }, HINT);
  const fill = filler(strip, signal);
  const button = (/** @type {string} */ label, /** @type {string} */ sign, move = () => {}) =>
    h("button", { type: "button", "aria-label": label, title: label, onclick: move }, sign);
  const outward = [
    button("Earlier", "‹", () => shift(-0.5, -0.5)),
    button("Later", "›", () => shift(0.5, 0.5)),
    button("Zoom out", "−", () => shift(-0.5, 0.5)),
    button("Whole step", "Whole step", () => zoom(0, length)),
  ];
  const inward = button("Zoom in", "+", () => shift(0.25, -0.25));
  const tools = h("span", { class: "profile-zoom" }, outward.toSpliced(2, 0, inward));
  let hasDragged = false;

  function range() {
    const { from, to } = params();
    const [start, end] = [Number(from ?? 0), Number(to ?? length)];
    return start < end ? [start, end] : [0, length];
  }

  /**
   * @param {number} start
   * @param {number} end
   */
  function zoom(start, end) {
    const width = Math.min(Math.max(end - start, NARROWEST), length);
    const from = Math.floor(Math.min(Math.max(start, 0), length - width));
    onZoom(width < length ? { from, to: Math.ceil(from + width) } : { from: null, to: null });
  }

  /**
   * Moves each edge by a share of the width.
   * @param {number} left
   * @param {number} right
   */
  function shift(left, right) {
    const [start, end] = range();
    zoom(start + left * (end - start), end + right * (end - start));
  }

  /** @param {PointerEvent} down */
  function drag(down) {
    if (down.button) return;
    const [left, width] = [strip.getBoundingClientRect().left, strip.clientWidth];
    const band = h("div", { class: "profile-band" });
    const dragging = new AbortController();
    const options = { signal: AbortSignal.any([signal, dragging.signal]) };
    let edges = [0, 0];
    hasDragged = false;
    const onMove = (/** @type {PointerEvent} */ event) => {
      edges = [down.clientX, event.clientX].map((x) => Math.min(Math.max(x - left, 0), width));
      edges.sort((a, b) => a - b);
      hasDragged = edges[1] - edges[0] > LEAST_DRAG;
      band.style.left = `${edges[0]}px`;
      band.style.width = `${edges[1] - edges[0]}px`;
      if (hasDragged) strip.append(band);
    };
    const onUp = () => {
      dragging.abort();
      band.remove();
      if (hasDragged) shift(edges[0] / width, edges[1] / width - 1);
    };
    addEventListener("pointermove", onMove, options);
    addEventListener("pointerup", onUp, options);
  }

  /**
   * @param {Span} span
   * @param {number} start
   * @param {number} end
   */
  function draw(span, start, end) {
    const [from, to] = [Math.max(span.start, start), Math.min(span.end, end)];
    const share = (to - from) / (end - start);
    const kind = span.op ? "op" : span.depth ? "module" : "phase";
    const props = {
      class: `profile-span is-${kind} in-${span.phase}${span.dim ? " dim" : ""}`,
      style: {
        left: `${(100 * (from - start)) / (end - start)}%`,
        width: `${100 * share}%`,
        top: `${span.depth * ROW}px`,
      },
      onclick: () => hasDragged || zoom(span.start, span.end),
      onpointerenter: () => put(detail, described(span)),
      onpointerleave: () => put(detail, HINT),
    };
    // The rows above it have the rest of a module's path.
    const name = kind === "module" ? span.name.split(".").at(-1) : span.name;
    return h("div", props, span.count === 1 && share * pixels() > LABELLED && name);
  }

  const pixels = () => strip.clientWidth || innerWidth;

  function load() {
    const [start, end] = range();
    for (const each of outward) each.disabled = end - start >= length;
    return fill(async (turn) => {
      const asked = { ...params(), from: start, to: end, width: pixels() };
      /** @type {{lanes: {device: string, spans: Span[]}[]}} */
      const { lanes } = await get("profile/timeline", asked, turn);
      const drawn = lanes.map(({ device, spans }) => {
        const depth = spans.reduce((most, span) => Math.max(most, span.depth), 0);
        return [
          lanes.length > 1 && h("h3", { class: "is-faint" }, device),
          h(
            "div",
            { class: "profile-lane", style: { height: `${(depth + 1) * ROW}px` } },
            spans.map((span) => draw(span, start, end)),
          ),
        ];
      });
      put(strip, axis(start, end), drawn);
    });
  }

  const element = h(
    "section",
    { class: "card pane profile-timeline", "aria-label": "Timeline" },
    h("header", null, h("h2", null, "Timeline"), detail, tools),
    strip,
  );
  return { element, load };
}

/** @param {Span} span */
function described({ name, start, end, count, op }) {
  if (count > 1) return `${counted(count, "span")} in ${duration(end - start)}`;
  const facts = op
    ? [`op time ${duration(op.op_time)}`, `total ${duration(op.total_time)}`, op.memory]
    : [`total ${duration(end - start)}`];
  const rest = [...facts, op?.place?.text].filter(Boolean).join(" · ");
  return [h("strong", null, op?.name ?? name), ` ${rest}`];
}

/**
 * @param {number} start
 * @param {number} end
 */
function axis(start, end) {
  const gap = roundStep(Math.max(end - start, 1) / 8);
  const [size, sign] = end >= 1e9 ? [1e9, "s"] : end >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  const ticks = [];
  for (let time = Math.ceil(start / gap) * gap; time < end - gap / 3; time += gap) {
    const style = { left: `${(100 * (time - start)) / (end - start)}%` };
    ticks.push(h("span", { style }, `${Number((time / Number(size)).toPrecision(10))} ${sign}`));
  }
  return h("div", { class: "profile-axis" }, ticks);
}
