// The relative error against depth, on a logarithmic scale. Each point leads to its op.

import { h, svg } from "../../dom.js";
import { figure, toNumber } from "../../format.js";
import { href } from "../../router.js";

/** @typedef {import("../../format.js").JsonNumber} JsonNumber */
/** @typedef {{node: string, depth: number, error: JsonNumber, added: JsonNumber}} Point */

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [960, 260, 56, 16, 12, 36];
const MOST_DOTS = 400;
const MOST_TICKS = 6;

/** @param {{points: Point[], step: number, rank: string | null}} errors */
export function errorChart({ points: all, step, rank }) {
  const points = all.filter((point) => toNumber(point.error) > 0);
  const powers = points.map((point) => Math.log10(toNumber(point.error))).filter(Number.isFinite);
  if (!powers.length) return null;
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b)));
  const high = Math.max(Math.ceil(powers.reduce((a, b) => Math.max(a, b))), low + 1);
  const deepest = all[all.length - 1].depth;
  const across = (/** @type {number} */ depth) => LEFT + (depth / deepest) * (WIDTH - LEFT - RIGHT);
  const down = (/** @type {number} */ power) =>
    TOP + ((high - Math.min(power, high)) / (high - low)) * (HEIGHT - TOP - BOTTOM);
  const place = (/** @type {Point} */ point) => [
    across(point.depth),
    down(Math.log10(toNumber(point.error))),
  ];
  const worst = [...points].sort((a, b) => toNumber(b.added) - toNumber(a.added) || 0);
  const dots = worst.slice(0, MOST_DOTS).map((point, order) => {
    const [cx, cy] = place(point);
    const label = `${point.node}: ${figure(point.error)}, of which it adds ${figure(point.added)}`;
    return svg(
      "a",
      { href: href("graph", { node: point.node, step, rank }), "aria-label": label },
      svg("title", null, label),
      svg("circle", { cx, cy, r: order ? 3.5 : 5, class: order ? null : "worst" }),
    );
  });
  return h(
    "figure",
    { class: "diff-chart" },
    h("figcaption", null, "The largest relative error at each depth, forward and then back"),
    svg(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "group", "aria-label": "Error against depth" },
      ticks(low, high).map((power) => [
        svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: down(power), y2: down(power) }),
        svg("text", { x: LEFT - 8, y: down(power) + 4, "text-anchor": "end" }, `1e${power}`),
      ]),
      ticks(0, deepest).map((depth) =>
        svg("text", { x: across(depth), y: HEIGHT - 18, "text-anchor": "middle" }, depth),
      ),
      svg("text", { x: WIDTH / 2, y: HEIGHT - 2, "text-anchor": "middle" }, "depth"),
      svg("polyline", { points: points.map((point) => place(point).join()).join(" ") }),
      dots.reverse(),
    ),
  );
}

/**
 * @param {number} first
 * @param {number} last
 */
function ticks(first, last) {
  const every = Math.ceil((last - first) / MOST_TICKS);
  return Array.from(
    { length: Math.floor((last - first) / every) + 1 },
    (_, n) => first + n * every,
  );
}
