// Where this run parts from the one that `--against` named.

import { get } from "../api.js";
import { h, problem, put, withCode } from "../dom.js";
import { parts } from "../parts.js";
import { columns } from "../prompt.js";
import { go } from "../router.js";
import { errorChart } from "./diff/chart.js";

/**
 * @param {HTMLElement} root
 * @param {import("../router.js").Page} page
 */
export async function show(root, page) {
  const { rtol, atol, all } = page.params;
  page.onChange(() => {}); // A run that is still going would have it compared again and again.
  const body = h("section", { class: "card diff" }, h("p", { class: "is-faint" }, "Comparing…"));
  const form = controls(page.params);
  put(root, form, body);
  try {
    const found = await get("diff", { rtol, atol, all, columns: columns() }, page.signal);
    if (!found.parts) {
      const how = "To compare this run with another, start `tdbg web THIS --against OTHER`.";
      form.remove();
      return put(body, h("p", null, withCode(how)));
    }
    const drawn = parts(found.parts);
    const excerpts = [...drawn.querySelectorAll(":scope > .excerpt")];
    if (excerpts.length === 2) {
      const both = h("div", { class: "diff-sides" });
      excerpts[0].before(both);
      both.append(...excerpts);
    }
    put(body, drawn, found.errors && errorChart(found.errors));
  } catch (error) {
    put(body, problem(error));
  }
}

/** @param {Record<string, string>} params */
function controls(params) {
  const [rtol, atol] = ["rtol", "atol"].map((name) =>
    h("input", { name, value: params[name], placeholder: "0", size: 8, inputmode: "decimal" }),
  );
  const all = h("input", { type: "checkbox", checked: Boolean(params.all), onchange: apply });
  /** @param {Event} event */
  function apply(event) {
    event.preventDefault();
    go("diff", { rtol: rtol.value, atol: atol.value, all: all.checked ? 1 : null });
  }
  return h(
    "form",
    { class: "diff-controls", onsubmit: apply },
    h("label", { class: "field" }, h("span", null, "Relative tolerance"), rtol),
    h("label", { class: "field" }, h("span", null, "Absolute tolerance"), atol),
    h("button", { type: "submit" }, "Compare"),
    h("label", { class: "field" }, all, h("span", null, "All ops")),
  );
}
