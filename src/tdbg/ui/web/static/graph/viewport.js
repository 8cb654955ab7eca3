// A drawing that can be dragged and zoomed, by pointer and by keyboard.

import { h, svg } from "../dom.js";
import { arrowOf, isBrowsers } from "../keys.js";

/** @typedef {{x: number, y: number, width: number, height: number}} Rectangle */
/** @typedef {{x: number, y: number, scale: number}} View The drawing's origin, in the frame. */

const NOTCH = 1.2;
const NOTCH_PIXELS = 100;
const SMALLEST = 0.02;
const LARGEST = 4;
const KEPT_IN_SIGHT = 60;
const MARGIN = 20;
const DRAG_THRESHOLD = 4;
const KEY_PAN = 80;
const NEARLY = 0.15;

/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Viewport {
  /** @type {View} */
  view = { x: 0, y: 0, scale: 1 };
  /** @type {Rectangle} */
  bounds = { x: 0, y: 0, width: 1, height: 1 };
  /** Is called when the user has moved the drawing. */
  onMove = () => {};

  /**
   * @param {string} label
   * @param {number} largestFit How far a small drawing is enlarged to fit.
   */
  constructor(label, largestFit) {
    this.largestFit = largestFit;
    this.scene = svg("g", { class: "scene" });
    this.canvas = svg("svg", { role: "listbox", "aria-label": label, tabindex: 0 }, this.scene);
    /** @type {(text: string, name: string, action: () => void) => HTMLElement} */
    const button = (text, name, action) =>
      h("button", { type: "button", "aria-label": name, title: name, onclick: action }, text);
    const buttons = h(
      "div",
      { class: "viewport-buttons" },
      button("+", "Zoom in", () => this.#zoom(NOTCH)),
      button("−", "Zoom out", () => this.#zoom(1 / NOTCH)),
      button("Fit", "Fit the whole graph", () => this.#fitOnRequest()),
    );
    this.element = h("div", { class: "viewport" }, this.canvas, buttons);
    this.canvas.addEventListener("pointerdown", (event) => this.#drag(event));
    this.canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.canvas.addEventListener("keydown", (event) => this.#key(event));
  }

  get size() {
    return { width: this.element.clientWidth, height: this.element.clientHeight };
  }

  /** @param {View} view It is held to where a part of the drawing is in sight. */
  moveTo(view) {
    const { bounds, size } = this;
    const scale = clamp(view.scale, SMALLEST, LARGEST);
    /** @type {(at: number, start: number, length: number, room: number) => number} */
    const held = (at, start, length, room) =>
      clamp(at, KEPT_IN_SIGHT - (start + length) * scale, room - KEPT_IN_SIGHT - start * scale);
    const x = held(view.x, bounds.x, bounds.width, size.width);
    const y = held(view.y, bounds.y, bounds.height, size.height);
    this.view = { x, y, scale };
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  /** @param {Rectangle} area */
  scaleToFit(area) {
    const { width, height } = this.size;
    const scales = [(width - 2 * MARGIN) / area.width, (height - 2 * MARGIN) / area.height];
    return clamp(Math.min(...scales), SMALLEST, this.largestFit);
  }

  /**
   * Put an area in the middle, but leave no more empty room around the drawing than it needs.
   * @param {Rectangle} area
   * @param {number} scale
   */
  centre(area, scale) {
    const { bounds, size } = this;
    /** @type {(middle: number, start: number, length: number, room: number) => number} */
    const place = (middle, start, length, room) => {
      if (length * scale <= room - 2 * MARGIN) return room / 2 - (start + length / 2) * scale;
      const last = room - MARGIN - (start + length) * scale;
      const [wanted, first] = [room / 2 - middle * scale, MARGIN - start * scale];
      // A little off the middle is better than with the drawing's heading cut off.
      return first - wanted < room * NEARLY ? first : Math.max(wanted, last);
    };
    const x = place(area.x + area.width / 2, bounds.x, bounds.width, size.width);
    const y = place(area.y + area.height / 2, bounds.y, bounds.height, size.height);
    this.moveTo({ x, y, scale });
  }

  fit() {
    this.centre(this.bounds, this.scaleToFit(this.bounds));
  }

  /**
   * By the shortest way. Of an area that is too large, the top left corner comes into sight.
   * @param {Rectangle} area
   */
  bringIntoSight(area) {
    const { view, size } = this;
    /** @type {(at: number, start: number, length: number, room: number) => number} */
    const place = (at, start, length, room) =>
      Math.max(
        Math.min(at, room - MARGIN - (start + length) * view.scale),
        MARGIN - start * view.scale,
      );
    const x = place(view.x, area.x, area.width, size.width);
    const y = place(view.y, area.y, area.height, size.height);
    this.moveTo({ x, y, scale: view.scale });
  }

  #fitOnRequest() {
    this.fit();
    this.onMove();
  }

  /**
   * The point at `x`, `y` of the frame stays where it is.
   * @param {number} factor
   */
  #zoom(factor, x = this.size.width / 2, y = this.size.height / 2) {
    const { view } = this;
    const scale = clamp(view.scale * factor, SMALLEST, LARGEST);
    const ratio = scale / view.scale;
    this.moveTo({ x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio, scale });
    this.onMove();
  }

  /** @param {WheelEvent} event A touchpad gives fractions of a notch. */
  #wheel(event) {
    event.preventDefault();
    const isInPixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL;
    const notches = clamp(isInPixels ? event.deltaY / NOTCH_PIXELS : event.deltaY, -1, 1);
    const frame = this.canvas.getBoundingClientRect();
    this.#zoom(NOTCH ** -notches, event.clientX - frame.left, event.clientY - frame.top);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (isBrowsers(event)) return;
    const arrow = arrowOf(event);
    if (arrow && event.shiftKey) {
      const { x, y, scale } = this.view;
      this.moveTo({ x: x - arrow[0] * KEY_PAN, y: y - arrow[1] * KEY_PAN, scale });
      this.onMove();
    } else if (event.key === "+" || event.key === "=") this.#zoom(NOTCH);
    else if (event.key === "-") this.#zoom(1 / NOTCH);
    else if (event.key === "0") this.#fitOnRequest();
    else return;
    event.preventDefault();
  }

  /**
   * Capturing the pointer keeps the end of a drag from being a click on a box.
   * @param {PointerEvent} down
   */
  #drag(down) {
    if (down.button !== 0) return;
    const { canvas, view } = this;
    const ended = new AbortController();
    const options = { signal: ended.signal };
    let isDragging = false;
    /** @param {PointerEvent} event */
    const move = (event) => {
      const [dx, dy] = [event.clientX - down.clientX, event.clientY - down.clientY];
      if (!isDragging && Math.hypot(dx, dy) < DRAG_THRESHOLD) return;
      if (!isDragging) canvas.setPointerCapture(event.pointerId);
      isDragging = true;
      canvas.classList.add("dragging");
      this.moveTo({ x: view.x + dx, y: view.y + dy, scale: view.scale });
    };
    const end = () => {
      ended.abort();
      canvas.classList.remove("dragging");
      if (isDragging) this.onMove();
    };
    window.addEventListener("pointermove", move, options);
    window.addEventListener("pointerup", end, options);
    window.addEventListener("pointercancel", end, options);
  }
}
