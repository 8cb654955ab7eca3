// Numbers as the report words them. In JSON, a non-finite one is "nan", "inf" or "-inf".

/** @typedef {number | "nan" | "inf" | "-inf"} JsonNumber */

const NONFINITE = { nan: NaN, inf: Infinity, "-inf": -Infinity };

/** The titles of a summary's counts. */
export const COUNTS = {
  nan: "NaN",
  neg_inf: "-Inf",
  pos_inf: "+Inf",
  negative: "negative",
  zero: "zero",
  positive: "positive",
};

/** @param {JsonNumber} value */
export function toNumber(value) {
  return typeof value === "string" ? NONFINITE[value] : value;
}

/**
 * With about four digits.
 * @param {JsonNumber | null | undefined} value
 */
export function figure(value) {
  if (value == null) return "–";
  const number = toNumber(value);
  if (Number.isNaN(number)) return "NaN";
  if (!Number.isFinite(number)) return number > 0 ? "Inf" : "-Inf";
  const size = Math.abs(number);
  if (size === 0 || (size >= 1e-4 && size < 1e5)) {
    return String(Number(number.toPrecision(size >= 1e4 ? 5 : 4)));
  }
  return number.toExponential(2).replace(/\.?0*e\+?/, "e");
}

/**
 * Such as "1,024 steps".
 * @param {number} count
 * @param {string} [noun]
 */
export function counted(count, noun) {
  const digits = count.toLocaleString("en-US");
  return noun ? `${digits} ${noun}${count === 1 ? "" : "s"}` : digits;
}

/**
 * The distance between an axis's ticks: 1, 2 or 5 times a power of ten, and at least this.
 * @param {number} least
 */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
}
