// The heat grid. Only the cells in sight exist, so its size costs nothing.

import { h, put } from "../../dom.js";
import { elementText, heat } from "./numbers.js";
import { Tiles } from "./tiles.js";
import { Track } from "./track.js";

/** @typedef {import("./matrix.js").Cell} Cell */
/** @typedef {import("./matrix.js").Matrix} Matrix */
/** @typedef {import("./numbers.js").Format} Format */
/**
 * @typedef {object} Options
 * @property {import("./numbers.js").Scale} scale
 * @property {boolean} isWhole whether the elements are integers
 * @property {Format} format
 * @property {(row: number, column: number) => Promise<import("./tiles.js").Tile>} fetch
 * @property {() => void} onSelect
 * @property {() => void} onDraw
 */

const ROW_HEIGHT = 24;
const PADDING = 13;
const FEWEST_CHARACTERS = 4;

export class Grid {
  /** @type {Cell} */
  selected = [0, 0];
  /** @type {Cell | null} */
  hovered = null;
  /** Why some cell in sight is missing. @type {Error | null} */
  failure = null;
  #characters = FEWEST_CHARACTERS; // It only grows, so that columns keep still in a scroll.
  #keepsSelection = true;
  #frame = 0;
  #ruler = h("span", { class: "heat-ruler", "aria-hidden": "true" }, "0".repeat(10));
  #table = h("table", { role: "presentation" });
  #window = h("div", { class: "heat-window" }, this.#table, this.#ruler);
  #space = h("div", null, this.#window);

  /** @param {Matrix} matrix @param {Options} options */
  constructor(matrix, options) {
    this.matrix = matrix;
    this.options = options;
    this.tiles = new Tiles(matrix.columns, options.fetch, () => this.#drawSoon());
    this.element = h(
      "div",
      {
        class: "heat-grid",
        role: "grid",
        tabindex: 0,
        "aria-label": "Elements",
        "aria-rowcount": matrix.rows + 1,
        "aria-colcount": matrix.columns + 1,
        "aria-busy": "true",
      },
      this.#space,
    );
    this.down = new Track(this.element, "scrollTop");
    this.across = new Track(this.element, "scrollLeft");
    this.#listen();
    new ResizeObserver(() => this.#drawSoon()).observe(this.element);
  }

  /** @param {Format} format */
  setFormat(format) {
    this.options.format = format;
    this.#characters = FEWEST_CHARACTERS;
    this.#draw();
  }

  /** @param {Cell} cell @param {boolean} [centred] if it is out of sight */
  select(cell, centred = false) {
    [this.selected, this.hovered, this.#keepsSelection] = [cell, null, true];
    this.tiles.forgetFailures();
    this.#draw(centred);
  }

  #listen() {
    const { element, down, across } = this;
    element.addEventListener("scroll", () => {
      if ([down.follow(), across.follow()].includes(true)) this.#onScrolled();
    });
    const onWheel = (/** @type {WheelEvent} */ event) => {
      if (event.ctrlKey || !(down.isCompressed || across.isCompressed)) return;
      event.preventDefault();
      const unit = event.deltaMode ? ROW_HEIGHT : 1;
      down.roll(event.shiftKey ? 0 : event.deltaY * unit);
      across.roll((event.deltaX || (event.shiftKey ? event.deltaY : 0)) * unit);
      this.#onScrolled();
    };
    element.addEventListener("wheel", onWheel, { passive: false });
    element.addEventListener("keydown", (event) => this.#onKey(event));
    element.addEventListener("pointerdown", (event) => {
      const cell = cellOf(event.target);
      if (cell) this.#choose(cell);
    });
    element.addEventListener("mousedown", (event) => {
      // The cell under the pointer has just been replaced, so the browser would focus nothing.
      if (event.target !== element) event.preventDefault();
    });
    for (const type of ["pointermove", "pointerleave"]) {
      element.addEventListener(type, (event) => {
        this.hovered = cellOf(event.target);
        this.options.onDraw();
      });
    }
  }

  #onScrolled() {
    [this.hovered, this.#keepsSelection] = [null, false];
    this.#drawSoon();
  }

  /** @param {Cell} cell */
  #choose(cell) {
    this.element.focus({ preventScroll: true });
    this.select(cell);
    this.options.onSelect();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const [row, column] = this.selected;
    const { rows, columns, size } = this.matrix;
    const isFar = event.ctrlKey || event.metaKey;
    /** @type {Record<string, Cell>} */
    const targets = {
      ArrowUp: [row - 1, column],
      ArrowDown: [row + 1, column],
      ArrowLeft: [row, column - 1],
      ArrowRight: [row, column + 1],
      PageUp: [row - this.down.fitting, column],
      PageDown: [row + this.down.fitting, column],
      Home: [isFar ? 0 : row, 0],
      End: [isFar ? rows : row, columns],
    };
    const target = targets[event.key];
    if (!target || event.altKey) return;
    event.preventDefault();
    const position = Math.min(
      within(target[0], rows) * columns + within(target[1], columns),
      size - 1,
    );
    this.#choose([Math.floor(position / columns), position % columns]);
  }

  #drawSoon() {
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #draw(centred = true) {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    if (!this.element.isConnected) return;
    const { down, across } = this;
    const [labelWidths, cellWidth] = this.#fit(centred);
    const [rows, columns] = [down.visible, across.visible];
    this.failure = null;
    const body = rows.map((row) => this.#row(row, columns));
    const cells = body.flatMap((row) => [...row.querySelectorAll("td")]);
    const longest = Math.max(...cells.map((cell) => cell.textContent.length));
    if (longest > this.#characters) {
      this.#characters = longest;
      this.#draw(centred);
      return;
    }
    const widths = [...labelWidths, ...columns.map(() => cellWidth)];
    this.#table.style.width = `${widths.reduce((sum, width) => sum + width)}px`;
    put(
      this.#table,
      h(
        "colgroup",
        null,
        widths.map((width) => h("col", { style: { width: `${width}px` } })),
      ),
      h("thead", null, this.#header(columns)),
      h("tbody", null, body),
    );
    this.element.setAttribute("aria-activedescendant", idOf(this.selected));
    this.element.ariaBusy = String(cells.some((cell) => cell.className === "is-coming"));
    this.tiles.want(rows, columns);
    this.options.onDraw();
  }

  /** Sizes the scroll bars. @param {boolean} centred @returns {[labels: number[], cell: number]} */
  #fit(centred) {
    const { matrix, down, across } = this;
    const character = this.#ruler.getBoundingClientRect().width / 10;
    const widthOf = (/** @type {number} */ count) => Math.ceil(count * character) + PADDING;
    const digits = (/** @type {number} */ dimension) => String(matrix.shape[dimension] - 1).length;
    const labels = matrix.rowDimensions.map((dimension) => widthOf(Math.max(digits(dimension), 2)));
    const ends = [0, matrix.columns - 1].map((column) => matrix.columnLabel(column).length);
    const cell = widthOf(Math.max(this.#characters, ...ends));
    const { clientWidth, clientHeight } = this.element;
    const room = labels.reduce((rest, width) => rest - width, clientWidth);
    down.fit(matrix.rows, ROW_HEIGHT, clientHeight - ROW_HEIGHT);
    across.fit(matrix.columns, cell, room);
    resize(this.#window, clientWidth, clientHeight);
    resize(this.#space, clientWidth + across.pixels, clientHeight + down.pixels);
    [down, across].forEach((track, direction) => {
      track.settle();
      if (this.#keepsSelection) track.reveal(this.selected[direction], centred);
    });
    const even = Math.floor(room / Math.min(across.fitting, matrix.columns));
    return [labels, Math.max(cell, Math.min(even, 2 * cell))];
  }

  /** @param {number[]} columns */
  #header(columns) {
    const { matrix } = this;
    const corner = matrix.rowDimensions.map((dimension) =>
      h(
        "th",
        { class: "heat-corner", role: "columnheader", title: `Dimension ${dimension}` },
        `d${dimension}`,
      ),
    );
    const labels = columns.map((column) =>
      h(
        "th",
        { role: "columnheader", class: column === this.selected[1] && "is-at" },
        matrix.columnLabel(column),
      ),
    );
    return h("tr", { role: "row", "aria-rowindex": 1 }, corner, labels);
  }

  /** @param {number} row @param {number[]} columns */
  #row(row, columns) {
    const labels = this.matrix.rowLabels(row);
    const above = row > this.down.first ? this.matrix.rowLabels(row - 1) : [];
    const firstNew = labels.findIndex((label, place) => label !== above[place]);
    const headers = labels.map((label, place) => {
      const kind = row === this.selected[0] ? "is-at" : place < firstNew && "is-repeated";
      return h("th", { role: "rowheader", class: kind }, label);
    });
    const cells = columns.flatMap((column) =>
      this.matrix.has([row, column]) ? [this.#cell([row, column])] : [],
    );
    const startsGroup = above.length > 0 && firstNew < labels.length - 1;
    return h(
      "tr",
      { role: "row", "aria-rowindex": row + 2, class: startsGroup && "starts-group" },
      headers,
      cells,
    );
  }

  /** @param {Cell} cell */
  #cell(cell) {
    const { scale, isWhole, format } = this.options;
    const found = this.tiles.at(cell);
    const isSelected = String(cell) === String(this.selected);
    const props = {
      id: idOf(cell),
      role: "gridcell",
      "aria-colindex": cell[1] + 2,
      "aria-selected": String(isSelected),
    };
    if (!found) return h("td", { ...props, class: "is-coming" });
    if (found instanceof Error) {
      this.failure = found;
      return h("td", { ...props, class: "is-unread" }, "?");
    }
    const [kind, share] = heat(found.value, scale);
    const text = elementText(found.value, found.exact, isWhole, format);
    return h(
      "td",
      { ...props, class: `heat-${kind}`, style: { "--share": share.toFixed(3) } },
      text,
    );
  }
}

/** @param {Cell} cell */
function idOf([row, column]) {
  return `cell-${row}-${column}`;
}

/** @param {EventTarget | null} target @returns {Cell | null} */
function cellOf(target) {
  const match = target instanceof Element && /^cell-(\d+)-(\d+)$/.exec(target.id);
  return match ? [Number(match[1]), Number(match[2])] : null;
}

/** @param {number} place @param {number} count */
function within(place, count) {
  return Math.max(Math.min(place, count - 1), 0);
}

/** @param {HTMLElement} element @param {number} width @param {number} height */
function resize(element, width, height) {
  Object.assign(element.style, { width: `${width}px`, height: `${height}px` });
}
