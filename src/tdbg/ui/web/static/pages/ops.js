// A step's ops as readable code.

import { marks, phaseChooser, searchBox, tail } from "../browse/controls.js";
import { filler, nothing, remoteList } from "../browse/lists.js";
import { nodeTree, scopeName } from "../browse/tree.js";
import { h, put } from "../dom.js";
import { counted } from "../format.js";
import { focusOnSlash } from "../keys.js";
import { text } from "../parts.js";
import { href } from "../router.js";

/**
 * @typedef {object} Facts
 * @property {string} node
 * @property {import("../parts.js").Text} code
 * @property {{text: string, file: string, line: number} | null} place
 */
/** @typedef {Facts & import("../browse/controls.js").Marks} Op */

/**
 * @param {HTMLElement} root
 * @param {import("../router.js").Page} page
 */
export async function show(root, page) {
  const title = h("h2");
  const share = h("span", { class: "is-faint", role: "status" });
  const body = h("div", { class: "fills" });
  const whole = h("footer", { class: "ops-whole", role: "region", "aria-label": "Chosen op" });
  /** @type {(at: number) => void} */
  let mark = () => {};
  const fill = filler(body, page.signal);
  const tree = nodeTree(page, {
    params: () => ({ only_modules: 1, step: page.step }),
    onScope: (scope) => narrow({ scope }),
  });
  const search = searchBox("Search by op or tensor", page.params.search, (word) =>
    narrow({ search: word }, true),
  );

  /**
   * @param {import("../api.js").Params} changes
   * @param {boolean} [replace]
   */
  function narrow(changes, replace) {
    page.update({ ...changes, node: null }, { replace });
    load();
  }

  function load() {
    const { scope = "", phase, search, node } = page.params;
    put(title, scopeName(scope));
    put(share);
    put(whole);
    return fill(async (signal) => {
      const params = { scope, phase, search, node, step: page.step };
      const list = await remoteList({
        route: "ops",
        params,
        signal,
        label: "Ops",
        rowHeight: 24,
        draw,
      });
      const { count, total, revealed, chosen, has_marks } = list.answer;
      list.element.classList.toggle("has-marks", has_marks);
      put(share, count < total && `${counted(count)} of `, counted(total, "op"));
      put(body, count ? list.element : nothing("There are no such ops."));
      mark = list.mark;
      if (chosen) showWhole(chosen);
      else if (count)
        put(whole, h("span", { class: "is-faint" }, "Choose an op to see all its text."));
      if (revealed !== null) list.reveal(revealed);
    });
  }

  /**
   * A row is one line high, so a long one is cut off at the side.
   * @param {Op} op
   */
  function showWhole(op) {
    const source = sourceOf(op);
    const links = [
      source && h("a", { href: source }, "Source and stack"),
      h("a", { href: href("graph", { node: op.node }) }, "Graph"),
    ];
    put(
      whole,
      h(
        "div",
        { class: "toolbar" },
        h("h3", { class: "mono grows" }, tail(op.node)),
        marks(op),
        links,
      ),
      h("p", { class: "ops-code" }, text(op.code)),
    );
  }

  /**
   * @param {Op} op
   * @param {number} at
   */
  function draw(op, at) {
    const { node, place } = op;
    const source = sourceOf(op);
    const onfocusin = () => {
      showWhole(op);
      mark(at);
    };
    const onclick = () => {
      page.update({ node }, { replace: true }); // Back then leads to this op.
      onfocusin();
    };
    const code = h("span", { class: "ops-code" }, text(op.code));
    code.querySelector("a")?.setAttribute("data-main", "");
    return h(
      "div",
      { class: "row ops-row", onclick, onfocusin },
      h(
        "span",
        { class: "ops-place" },
        place && h("a", { href: source, title: `${place.text}, with the stack` }, tail(place.text)),
      ),
      marks({ ...op, bad: op.is_origin ? "" : op.bad }),
      code,
    );
  }

  put(
    root,
    h(
      "div",
      { class: "panes ops-panes" },
      h(
        "section",
        { class: "card pane" },
        h("header", null, h("h2", null, "Modules")),
        tree.element,
      ),
      h(
        "section",
        { class: "card pane principal ops-list" },
        h(
          "header",
          null,
          title,
          share,
          h(
            "span",
            { class: "pushed" },
            phaseChooser(page.params.phase, (phase) => narrow({ phase })),
          ),
          search,
        ),
        body,
        whole,
      ),
    ),
  );
  focusOnSlash(search, page.signal);
  await Promise.all([load(), tree.load({ reveal: page.params.scope })]);
}

/** @param {Op} op */
function sourceOf({ node, place }) {
  return place && href("source", { file: place.file, line: place.line, node });
}
