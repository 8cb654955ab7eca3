// The whole tensor as a small picture. A tile shows its NaN, or else its largest element.

import { h, svg } from "../../dom.js";
import { counted } from "../../format.js";
import { arrowOf } from "../../keys.js";
import { heat } from "./numbers.js";

/**
 * The tensor as a matrix of `rows` and `columns`, in tiles of `height` and `width`.
 * @typedef {object} Picture
 * @property {import("./numbers.js").Real[][]} peaks
 * @property {number} height
 * @property {number} width
 * @property {number} rows
 * @property {number} columns
 */

const SHADES = 12;

/**
 * @param {Picture} picture
 * @param {import("./numbers.js").Scale} scale
 * @param {(row: number, column: number) => void} onPick takes the place of a tile
 */
export function tensorMap({ peaks, height, width, rows, columns }, scale, onPick) {
  const [down, across] = [peaks.length, peaks[0].length];
  const sight = h("div", { class: "map-sight" });
  const spot = h("div", { class: "map-spot" });
  /** @type {number[][]} */
  const bad = peaks.flatMap((row, y) =>
    row.flatMap((peak, x) => (typeof peak === "string" ? [[y, x]] : [])),
  );
  const drawing = svg(
    "svg",
    { viewBox: `0 0 ${across} ${down}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    paths(peaks, scale),
  );
  const label = "Map of the tensor. The arrow keys move the grid by one tile.";
  const element = h(
    "div",
    {
      class: "tensor-map",
      role: "application",
      tabindex: 0,
      "aria-label": label,
      style: { "--rows": down },
    },
    drawing,
    marks(
      bad.map(([y]) => y),
      down,
      "top",
    ),
    marks(
      bad.map(([, x]) => x),
      across,
      "left",
    ),
    sight,
    spot,
  );
  let at = [0, 0];

  element.addEventListener("click", (event) => {
    const box = drawing.getBoundingClientRect();
    const [tall, wide] = [box.height / down, box.width / across];
    const [y, x] = [(event.clientY - box.top) / tall, (event.clientX - box.left) / wide];
    // A bad tile is drawn larger than it is, and takes the clicks on all of that.
    const away = (/** @type {number[]} */ [row, column]) =>
      Math.max((Math.abs(row + 0.5 - y) - 0.5) * tall, (Math.abs(column + 0.5 - x) - 0.5) * wide);
    const [nearest] = bad.filter((tile) => away(tile) < 4).sort((a, b) => away(a) - away(b));
    pick(nearest ?? [Math.floor(y), Math.floor(x)]);
  });
  element.addEventListener("keydown", (event) => {
    const by = arrowOf(event);
    if (!by) return;
    event.preventDefault();
    pick([at[0] + by[1], at[1] + by[0]]);
  });

  /** @param {number[]} tile */
  function pick([row, column]) {
    onPick(Math.max(Math.min(row, down - 1), 0), Math.max(Math.min(column, across - 1), 0));
  }

  /**
   * @param {number[]} corners the positions in the tensor that bound what the grid shows
   * @param {number} selected
   */
  function mark(corners, selected) {
    const [ys, xs] = [corners.map((p) => Math.floor(p / columns)), corners.map((p) => p % columns)];
    const [top, left] = [Math.min(...ys), Math.min(...xs)];
    const [tall, wide] = [down * height, across * width];
    Object.assign(sight.style, {
      top: percent(top / tall),
      left: percent(left / wide),
      height: percent((Math.max(...ys) + 1 - top) / tall),
      width: percent((Math.max(...xs) + 1 - left) / wide),
    });
    at = [Math.floor(selected / columns / height), Math.floor((selected % columns) / width)];
    Object.assign(spot.style, {
      top: percent((at[0] + 0.5) / down),
      left: percent((at[1] + 0.5) / across),
    });
  }

  const tile = `Each tile shows the worst of ${counted(height * width, "element")}.`;
  const caption = `${counted(rows)} × ${counted(columns)}. ${height * width > 1 ? tile : ""}`;
  return { element, caption, mark };
}

/**
 * One for each shade, with NaN on top.
 * @param {Picture["peaks"]} peaks
 * @param {import("./numbers.js").Scale} scale
 */
function paths(peaks, scale) {
  /** @type {Map<string, string>} */
  const outlines = new Map();
  peaks.forEach((row, y) =>
    row.forEach((peak, x) => {
      const [kind, share] = heat(peak, scale);
      const key = `${kind} ${Math.ceil(share * SHADES) / SHADES}`;
      outlines.set(key, `${outlines.get(key) ?? ""}M${x} ${y}h1v1h-1z`);
    }),
  );
  const layer = (/** @type {string} */ key) => ["inf 1", "nan 1"].indexOf(key);
  return [...outlines.keys()]
    .sort((a, b) => layer(a) - layer(b))
    .map((key) => {
      const [kind, share] = key.split(" ");
      return svg("path", {
        d: outlines.get(key),
        class: `heat-${kind}`,
        style: { "--share": share },
      });
    });
}

/**
 * Ticks in the margin, which tell of bad tiles without colour.
 * @param {number[]} places
 * @param {number} count
 * @param {"top" | "left"} side
 */
function marks(places, count, side) {
  const size = side === "top" ? "height" : "width";
  return [...new Set(places)].map((place) =>
    h("i", {
      class: `map-mark by-${side}`,
      style: { [side]: percent(place / count), [size]: percent(1 / count) },
    }),
  );
}

/** @param {number} share */
function percent(share) {
  return `${100 * share}%`;
}
