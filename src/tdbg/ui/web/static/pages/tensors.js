// The node tree beside the list of a step's tensors.

import { marks, phaseChooser, searchBox, segments, tail } from "../browse/controls.js";
import { filler, nothing, remoteList } from "../browse/lists.js";
import { figures, health, nodeTree, scopeName } from "../browse/tree.js";
import { h, put } from "../dom.js";
import { counted, figure } from "../format.js";
import { focusOnSlash } from "../keys.js";
import { href } from "../router.js";

/**
 * @typedef {object} Facts
 * @property {string} name
 * @property {number} order
 * @property {string} node
 * @property {string} op
 * @property {string} dtype
 * @property {string} shape
 * @property {string} size
 * @property {Record<string, import("../format.js").JsonNumber> | null} summary
 */

const KINDS = {
  "": "All",
  weight: "Weights",
  gradient: "Gradients",
  activation: "Activations",
  nonfinite: "NaN or Inf",
  hit: "Hits",
};
const COLUMNS = {
  timestamp: "#",
  tensor_name: "Tensor",
  nonfinite: "NaN, Inf",
  op_type: "Op",
  dtype: "Type",
  shape: "Shape",
  dump_size: "Size",
  min: "Min",
  max: "Max",
  mean: "Mean",
};
const LARGEST_FIRST = ["nonfinite", "dump_size", "max", "mean"];
const FILTER_HELP =
  "Arithmetic and logic over nan, inf, zero, count, min, max, mean, max_abs, std, name, op, " +
  "dtype, shape and more. Enter applies it.";

/**
 * @param {HTMLElement} root
 * @param {import("../router.js").Page} page
 */
export async function show(root, page) {
  const heading = h("header");
  const body = h("div", { class: "fills" });
  const fill = filler(body, page.signal);
  const tree = nodeTree(page, { params: choice, onScope: (scope) => relist({ scope }) });
  const search = searchBox("Search by name", page.params.search, (text) =>
    narrow({ search: text, open: null }, true),
  );
  const filter = h("input", {
    type: "search",
    class: "mono tensors-filter",
    value: page.params.filter,
    placeholder: "Filter, such as max_abs > 10",
    "aria-label": "Filter expression",
    title: FILTER_HELP,
    spellcheck: "false",
    onchange: () => narrow({ filter: filter.value }),
    oninput: () => filter.value || narrow({ filter: null }),
  });

  function choice() {
    const { kind, phase, search, filter } = page.params;
    return { kind: kind === "all" ? null : kind, phase, search, filter, step: page.step };
  }

  /**
   * @param {import("../api.js").Params} changes
   * @param {boolean} [replace]
   */
  function narrow(changes, replace) {
    relist(changes, replace);
    tree.load();
  }

  /**
   * @param {import("../api.js").Params} changes
   * @param {boolean} [replace]
   */
  function relist(changes, replace) {
    page.update({ ...changes, row: null }, { replace });
    return load();
  }

  function load() {
    const { scope = "", sort, reverse, row } = page.params;
    return fill(async (signal) => {
      const params = { ...choice(), scope, sort, reverse };
      const list = await remoteList({
        route: "tensors/list",
        params,
        signal,
        label: "Tensors",
        draw,
        header: titles(),
      }).catch((error) => {
        if (!signal.aborted) put(heading, h("h2", null, scopeName(scope)));
        throw error;
      });
      const { count, total, module } = list.answer;
      const isPartial = params.kind === "hit" && list.answer.has_unlisted_hits;
      put(
        heading,
        h("h2", null, scopeName(scope)),
        module && health(module),
        h(
          "span",
          { class: "is-faint", role: "status" },
          count < total && `${counted(count)} of `,
          counted(total, "tensor"),
        ),
        module && h("span", { class: "is-faint" }, figures(module).join(" · ")),
        isPartial && h("span", { class: "badge tone-warn" }, "More hit than a watchpoint lists"),
        module?.ops ? h("a", { class: "pushed", href: href("ops", { scope }) }, "Its ops") : null,
      );
      put(body, count ? list.element : nothing("No tensor here passes these filters."));
      if (Number(row) < count) list.reveal(Number(row));
    });
  }

  function titles() {
    const { sort = "timestamp", reverse } = page.params;
    const buttons = Object.entries(COLUMNS).map(([column, title]) => {
      const isFalling = column === sort ? !reverse : LARGEST_FIRST.includes(column);
      const onclick = async () => {
        await relist({ sort: column, reverse: isFalling ? 1 : null });
        /** @type {HTMLElement | null} */ (body.querySelector(`button.${column}`))?.focus();
      };
      const props = {
        type: "button",
        class: `bare ${column}`,
        "aria-pressed": String(column === sort),
        "aria-label": `Sort by ${title === "#" ? "order" : title}`,
        onclick,
      };
      return h("button", props, title, column === sort && (reverse ? " ↓" : " ↑"));
    });
    return h("div", { class: "tensors-row" }, buttons);
  }

  /**
   * @param {Facts & import("../browse/controls.js").Marks} tensor
   * @param {number} at
   */
  function draw(tensor, at) {
    const { name, summary } = tensor;
    return h(
      "div",
      // Back then leads to this row.
      { class: "row tensors-row", onclick: () => page.update({ row: at }, { replace: true }) },
      h("span", { class: "timestamp is-faint" }, tensor.order),
      h(
        "span",
        { class: tensor.bad ? "named" : "named wide" },
        h("a", { href: href("tensor", { name }), "data-main": true }, tail(name)),
        marks({ ...tensor, bad: "" }),
      ),
      tensor.bad ? marks({ ...tensor, is_origin: false, hits: [] }) : null,
      h(
        "a",
        {
          class: "op_type",
          href: href("graph", { node: tensor.node }),
          title: `${tensor.op}: show it in the graph`,
        },
        tensor.op,
      ),
      h("span", { class: "dtype" }, tensor.dtype),
      h("span", { class: "shape", title: tensor.shape }, tensor.shape),
      h("span", { class: "dump_size" }, tensor.size),
      ["min", "max", "mean"].map((statistic) =>
        h("span", { class: statistic }, figure(summary?.[statistic])),
      ),
    );
  }

  const toolbar = h(
    "header",
    null,
    segments("Kind", KINDS, choice().kind ?? "", (kind) => narrow({ kind })),
    phaseChooser(page.params.phase, (phase) => narrow({ phase })),
    filter,
  );
  put(
    root,
    h(
      "div",
      { class: "panes" },
      h(
        "section",
        { class: "card pane", "aria-label": "Modules" },
        h("header", null, search),
        tree.element,
      ),
      h(
        "section",
        { class: "card pane principal tensors-list", "aria-label": "Tensor list" },
        toolbar,
        heading,
        body,
      ),
    ),
  );
  focusOnSlash(search, page.signal);
  await Promise.all([load(), tree.load({ reveal: page.params.scope })]);
}
