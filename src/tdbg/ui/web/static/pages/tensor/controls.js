// The controls around the grid.

import { chooser, h, problem, put } from "../../dom.js";
import { arrowOf } from "../../keys.js";
import { MOST_DIGITS, NOTATIONS, realText } from "./numbers.js";

/** @typedef {import("./numbers.js").Format} Format */

const TABS = { current: "Current", previous: "Previous", compare: "Compare" };

/** @param {string} chosen @param {(tab: string) => void} onChoose */
export function tabList(chosen, onChoose) {
  const names = Object.keys(TABS);
  const buttons = Object.values(TABS).map((text, place) =>
    h(
      "button",
      {
        type: "button",
        role: "tab",
        "aria-controls": "tensor-panel",
        onclick: () => choose(place),
      },
      text,
    ),
  );
  let at = Math.max(names.indexOf(chosen), 0);

  function mark() {
    buttons.forEach((button, place) => {
      button.ariaSelected = String(place === at);
      button.tabIndex = place === at ? 0 : -1;
    });
  }

  /** @param {number} place */
  function choose(place) {
    at = (place + names.length) % names.length;
    mark();
    buttons[at].focus();
    onChoose(names[at]);
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const by = arrowOf(event)?.[0];
    if (by) choose(at + by);
  }

  mark();
  return h(
    "div",
    { class: "segments", role: "tablist", "aria-label": "Values", onkeydown: onKey },
    buttons,
  );
}

/**
 * The server checks the text.
 * @param {string} value
 * @param {number} step
 * @param {(text: string) => void} onChange
 */
export function againstBox(value, step, onChange) {
  const input = h("input", {
    class: "tensor-number",
    inputmode: "numeric",
    value,
    placeholder: step ? step - 1 : "",
    onchange: () => onChange(input.value.trim()),
  });
  return h("label", { class: "field" }, h("span", null, "Other step"), input);
}

/** The server checks the text. @param {string} value @param {(text: string) => void} onChange */
export function toleranceSlider(value, onChange) {
  const slider = h("input", { type: "range", min: 0, max: 100, value, "aria-label": "Tolerance" });
  const box = h("input", {
    class: "tensor-number",
    inputmode: "decimal",
    value,
    "aria-label": "Tolerance in percent",
  });
  slider.addEventListener("input", () => (box.value = slider.value));
  slider.addEventListener("change", () => onChange(slider.value));
  box.addEventListener("change", () => {
    slider.value = String(Number(box.value) || 0);
    onChange(box.value.trim());
  });
  const title = "A difference counts as 0 if it is at most this share of the largest finite one";
  return h(
    "div",
    { class: "field", title },
    h("span", null, "Tolerance"),
    slider,
    box,
    h("span", null, "%"),
  );
}

/**
 * What a URL asks for, as far as there is such a format.
 * @param {Record<string, string>} params
 * @returns {Format}
 */
export function formatOf({ notation, precision }) {
  return {
    notation: NOTATIONS.includes(notation) ? notation : "auto",
    precision: /^\d+$/.test(precision) ? Math.min(Number(precision), MOST_DIGITS) : 3,
  };
}

/** @param {Format} format @param {(format: Format) => void} onChange */
export function formatChoosers(format, onChange) {
  const same = (/** @type {unknown[]} */ values) =>
    Object.fromEntries(values.map((value) => [value, String(value)]));
  const digits = same([...Array(MOST_DIGITS + 1).keys()]);
  const precision = chooser("Precision", digits, String(format.precision), (value) =>
    change({ precision: Number(value) }),
  );
  const notation = chooser("Notation", same(NOTATIONS), format.notation, (value) =>
    change({ notation: value }),
  );
  const disable = () =>
    precision.querySelector("select")?.toggleAttribute("disabled", format.notation === "exact");

  /** @param {Partial<Format>} changes */
  function change(changes) {
    format = { ...format, ...changes };
    disable();
    onChange(format);
  }

  disable();
  return [notation, precision];
}

/** @param {number[]} shape @param {(boxes: string[]) => void} onApply */
export function sliceBoxes(shape, onApply) {
  const inputs = shape.map((size, dimension) =>
    h("input", {
      placeholder: `0:${size}`,
      size: Math.max(String(size).length + 2, 4),
      "aria-label": `Dimension ${dimension}, of ${size}`,
      autocomplete: "off",
      spellcheck: "false",
    }),
  );
  const message = h("div", { class: "tensor-message" });
  const element = h(
    "form",
    {
      class: "field tensor-slice",
      "aria-label": "Slice",
      hidden: !shape.length,
      onsubmit: onSubmit,
    },
    h("span", null, "Slice"),
    inputs,
    h("button", { type: "submit" }, "Apply"),
  );

  /** @param {Event} event */
  function onSubmit(event) {
    event.preventDefault();
    const boxes = inputs.map((input) => input.value.trim());
    const problems = boxes.map((box) =>
      box.includes(",") ? "a box takes one index or range, with no comma." : "",
    );
    if (problems.some(Boolean)) tell(problems);
    else onApply(boxes);
  }

  /** @param {string[]} problems one for each box */
  function tell(problems) {
    inputs.forEach(
      (input, dimension) => (input.ariaInvalid = String(Boolean(problems[dimension]))),
    );
    put(
      message,
      problems.map((text, dimension) => text && problem(`Dimension ${dimension}: ${text}`)),
    );
  }

  /** @param {string[]} boxes */
  function fill(boxes) {
    inputs.forEach((input, dimension) => (input.value = boxes[dimension] ?? ""));
  }

  const isWrong = (/** @type {number} */ dimension) => inputs[dimension].ariaInvalid === "true";
  return { element, message, tell, fill, isWrong };
}

/** @param {import("./statistics.js").Summary} summary @param {string} dtype */
export function legend({ min, max, negative, positive }, dtype) {
  const swatch = (/** @type {string} */ kind, /** @type {string} */ text) =>
    h("b", { class: `heat-${kind}` }, text);
  const end = (/** @type {import("./numbers.js").Real} */ value) =>
    realText(value, { notation: "auto", precision: 3 });
  const ramp = [
    ...(negative ? [end(min), h("i", { class: "heat-negative" })] : []),
    "0",
    ...(positive ? [h("i", { class: "heat-positive" }), end(max)] : []),
  ];
  const bad = /float|complex/.test(dtype) ? [swatch("nan", "NaN"), swatch("inf", "±Inf")] : [];
  const keys =
    dtype === "bool" ? [swatch("zero", "False"), swatch("positive", "True")] : [...ramp, ...bad];
  return h("div", { class: "tensor-legend", role: "group", "aria-label": "Legend" }, keys);
}
