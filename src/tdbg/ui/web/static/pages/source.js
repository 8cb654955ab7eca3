// The recorded files, the ops of each line, and their stacks.

import { get } from "../api.js";
import { codeView, opCount } from "../browse/code.js";
import { searchBox, tail } from "../browse/controls.js";
import { linePanes } from "../browse/line.js";
import { filler, nothing, remoteList } from "../browse/lists.js";
import { h, put } from "../dom.js";
import { counted } from "../format.js";
import { focusOnSlash } from "../keys.js";
import { href } from "../router.js";

/** @typedef {import("../browse/stack.js").Frame} Frame */
/** @typedef {import("../browse/code.js").File} File */
/** @typedef {{file: string, line?: number, node?: string}} Place */
/**
 * @typedef {object} Listed
 * @property {string} file
 * @property {string} text
 * @property {boolean} is_user
 * @property {number} ops
 * @property {import("../browse/code.js").Remark | null} remark
 */

/**
 * @param {HTMLElement} root
 * @param {import("../router.js").Page} page
 */
export async function show(root, page) {
  const { step } = page;
  /** @type {{files: Listed[], first: Place | null}} */
  const { files, first } = await get("source/files", { step }, page.signal);
  if (!files.length) return put(root, nothing("The recording holds no source file."));
  const [places, code] = [h("div", { class: "fills" }), h("div", { class: "fills" })];
  const [fillPlaces, fillCode] = [filler(places, page.signal), filler(code, page.signal)];
  const codeHeading = h("header");
  const made = linePanes(page, { frameLink, isShown });
  const search = searchBox("Search lines with ops", page.params.search, (word) => {
    page.update({ search: word }, { replace: true });
    loadPlaces();
  });
  /** @type {{name: string, file: File, view: ReturnType<typeof codeView>} | undefined} */
  let shown;

  /** @returns {Place} */
  function place() {
    const { file, line, node } = page.params;
    return file
      ? { file, line: line ? Number(line) : undefined, node }
      : (first ?? { file: files[0].file });
  }

  /**
   * A link that keeps the rest of the page as it is.
   * @param {Place} to
   * @param {import("../dom.js").Props} props
   * @param {import("../dom.js").Child[]} children
   */
  function link(to, props, ...children) {
    const onclick = (/** @type {MouseEvent} */ event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      goTo(to);
    };
    return h(
      "a",
      { ...props, href: href("source", to), "data-file": to.file, "data-at": to.line, onclick },
      ...children,
    );
  }

  /**
   * @param {Place} to
   * @param {boolean} [replace]
   */
  function goTo({ file, line, node }, replace) {
    page.update({ file, line, node }, { replace });
    load();
  }

  function load() {
    return fillCode(async (signal) => {
      const { file: name, line } = place();
      if (shown?.name !== name) {
        shown = undefined;
        put(
          codeHeading,
          h("h2", { class: "mono" }, files.find((each) => each.file === name)?.text ?? name),
        );
        if (!place().node) made.clear();
        /** @type {File} */
        const file = await get("source/file", { file: name, step }, signal);
        shown = {
          name,
          file,
          view: codeView(file, (number) => goTo({ file: name, line: number }, true)),
        };
        put(code, shown.view.element);
        page.setTitle(file.text);
      }
      const { file, view } = shown;
      const isMissing =
        line !== undefined && file.is_kept && !file.lines.some((each) => each.line === line);
      put(
        codeHeading,
        h("h2", { class: "mono", title: file.file }, file.text),
        file.has_changed &&
          h("span", { class: "badge tone-warn" }, "As recorded; it has changed since"),
        !file.is_kept && h("span", { class: "badge tone-warn" }, "Its text was not kept"),
        isMissing &&
          h(
            "span",
            { class: "is-bad", role: "alert" },
            `There is no line ${page.params.line}: it has ${counted(file.lines.length)}.`,
          ),
      );
      view.choose(line ?? 0);
      markLinks();
      await made.load(file.file, isMissing ? undefined : line, place().node);
    });
  }

  /** @param {Frame} frame */
  function isShown({ file, line }) {
    return file === shown?.file.file && line === place().line;
  }

  function markLinks() {
    for (const each of root.querySelectorAll("a[data-file]")) {
      const isHere = each.getAttribute("data-file") === shown?.file.file;
      const at = each.closest(".source-files") ? null : each.getAttribute("data-at");
      each.ariaCurrent = isHere && (at === null || Number(at) === place().line) ? "true" : null;
    }
  }

  /**
   * @param {Frame & import("../browse/code.js").Counts} frame
   * @param {string} [node]
   */
  function frameLink(frame, node) {
    const { file, line } = frame;
    const props = {
      class: "source-frame",
      title: `${frame.path}:${line} in ${frame.function}`,
      "aria-current": isShown(frame) && "true",
    };
    const where = h(
      "span",
      { class: "grows" },
      h("span", { class: "where" }, frame.text),
      ` ${frame.function}`,
    );
    return link(
      { file, line, node },
      props,
      h("span", null, where, opCount(frame)),
      h("span", { class: "mono grows" }, frame.code),
    );
  }

  function loadPlaces() {
    return fillPlaces(async (signal) => {
      const params = { search: page.params.search, step };
      const draw = (/** @type {Frame} */ frame) => h("div", null, frameLink(frame));
      const list = await remoteList({
        route: "source/places",
        params,
        signal,
        label: "Lines with ops",
        rowHeight: 44,
        draw,
      });
      put(places, list.answer.count ? list.element : nothing("No line with ops matches that."));
    });
  }

  /** @param {Listed} file */
  function fileLink({ file, text, ops: count, remark }) {
    const mark =
      remark &&
      h(
        "span",
        { class: `badge tone-${remark.tone}`, title: remark.title },
        remark.tone === "bad" ? "fault" : "note",
      );
    const name = h("span", { class: "grows mono" }, tail(text));
    return link(
      { file, line: remark?.line },
      { class: "row" },
      name,
      mark,
      count > 0 && h("span", { class: "count", title: counted(count, "op") }, counted(count)),
    );
  }

  const libraries = files.filter((file) => !file.is_user);
  const isInLibrary = libraries.some(({ file }) => file === place().file);
  const fileList = h(
    "nav",
    { class: "source-files", "aria-label": "Files" },
    files.filter((file) => file.is_user).map(fileLink),
    libraries.length > 0 &&
      h(
        "details",
        { open: isInLibrary },
        h("summary", null, counted(libraries.length, "other file")),
        libraries.map(fileLink),
      ),
  );
  const pane = (/** @type {string} */ name, /** @type {HTMLElement[]} */ ...children) =>
    h("section", { class: `card pane ${name}` }, children);
  put(
    root,
    h(
      "div",
      { class: "panes source-panes" },
      h(
        "div",
        { class: "panes-column" },
        pane("source-listed", h("header", null, h("h2", null, "Files")), fileList),
        pane("source-places", h("header", null, search), places),
      ),
      pane("principal source-file", codeHeading, code),
      h("div", { class: "panes-column" }, made.elements),
    ),
  );
  focusOnSlash(search, page.signal);
  await Promise.all([load(), loadPlaces()]);
  markLinks();
}
