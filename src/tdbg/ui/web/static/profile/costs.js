// Times, which come in nanoseconds, and shares of them.

import { h } from "../dom.js";

/**
 * @typedef {object} Op
 * @property {string} name
 * @property {string} op
 * @property {string} device
 * @property {number} start_time
 * @property {number} op_time
 * @property {number} total_time
 * @property {string} memory
 * @property {{file: string, line: number, text: string} | null} place
 */
/** @typedef {{nodes: number, op_time: number, total_time: number, memory: string}} Cost */
/** @typedef {Cost & {name: string, filter: import("../api.js").Params}} Total */

export const UNITS = { "": "Auto", us: "µs", ms: "ms", s: "s" };

/** @type {Record<string, [string, number, number]>} each one's sign, size and decimals */
const SCALES = { us: ["µs", 1e3, 1], ms: ["ms", 1e6, 3], s: ["s", 1e9, 6] };

/**
 * With no unit, it has three digits in the one that suits it.
 * @param {number} time
 * @param {string} [unit]
 */
export function duration(time, unit = "") {
  const isFixed = Object.hasOwn(SCALES, unit);
  const suited = time >= 0.9995e9 ? "s" : time >= 0.9995e6 ? "ms" : "us";
  const [sign, size, decimals] = SCALES[isFixed ? unit : suited];
  const digits = isFixed
    ? { minimumFractionDigits: decimals, maximumFractionDigits: decimals }
    : { maximumSignificantDigits: 3 };
  return `${(time / size).toLocaleString("en-US", digits)} ${sign}`;
}

/**
 * A percentage on a bar, which is full at `most`.
 * @param {number} part
 * @param {number} whole
 * @param {number} [most]
 */
export function share(part, whole, most = whole) {
  const style = { "--share": `${most ? (100 * part) / most : 0}%` };
  const percent = whole ? (100 * part) / whole : 0;
  return h("span", { class: "profile-share number", style }, `${percent.toFixed(1)}%`);
}
