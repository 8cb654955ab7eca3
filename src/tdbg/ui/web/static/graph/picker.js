// Selects one shape of a drawing at a time, by click or by arrow key.

import { arrowOf, isBrowsers } from "../keys.js";

/** @typedef {import("./viewport.js").Rectangle} Rectangle */
/**
 * A shape that can be selected. Its rectangle is what the arrow keys aim at.
 * @template T
 * @typedef {Rectangle & {element: SVGElement, item: T}} Target
 */

let made = 0;

/** @template T */
export class Picker {
  /** @type {Target<T>[]} */
  targets = [];
  /** @type {Target<T> | undefined} */
  selected;

  /**
   * @param {import("./viewport.js").Viewport} viewport
   * @param {(item: T | undefined, isByKey: boolean) => void} onPick
   * @param {(item: T, isByKey: boolean) => void} onActivate on a double-click, or Enter
   */
  constructor(viewport, onPick, onActivate) {
    this.viewport = viewport;
    this.onPick = onPick;
    this.onActivate = onActivate;
    /** @param {Event} event */
    const under = ({ target }) =>
      this.targets.find(({ element }) => target instanceof Node && element.contains(target));
    viewport.canvas.addEventListener("click", (event) => this.#pick(under(event), false));
    viewport.canvas.addEventListener("dblclick", (event) => {
      const target = under(event);
      if (target) onActivate(target.item, false);
    });
    viewport.canvas.addEventListener("keydown", (event) => this.#key(event));
  }

  /** @param {Target<T>[]} targets */
  offer(targets) {
    this.targets = targets;
    for (const { element } of targets) {
      element.id = `shape-${made++}`;
      element.setAttribute("role", "option");
      element.setAttribute("aria-selected", "false");
    }
  }

  /** @param {T | undefined} item */
  select(item) {
    this.selected?.element.setAttribute("aria-selected", "false");
    this.selected = this.targets.find((target) => target.item === item);
    this.selected?.element.setAttribute("aria-selected", "true");
    this.viewport.canvas.setAttribute("aria-activedescendant", this.selected?.element.id ?? "");
  }

  /**
   * @param {Target<T> | undefined} target
   * @param {boolean} isByKey
   */
  #pick(target, isByKey) {
    if (!target || target === this.selected) return;
    if (isByKey) this.viewport.bringIntoSight(target);
    this.onPick(target.item, isByKey);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (isBrowsers(event) || event.shiftKey) return;
    const { selected, targets } = this;
    const arrow = arrowOf(event);
    if (arrow) this.#pick(selected ? nearest(selected, targets, arrow) : targets[0], true);
    else if (event.key === "Enter" && selected) this.onActivate(selected.item, true);
    else if (event.key === "Escape" && selected) this.onPick(undefined, true);
    else return;
    event.preventDefault();
  }
}

/**
 * The area that lies nearest in a direction. One straight ahead beats one to the side.
 * @template {Rectangle} T
 * @param {Rectangle} from
 * @param {T[]} areas
 * @param {[number, number]} direction
 * @returns {T | undefined}
 */
function nearest(from, areas, [towardsX, towardsY]) {
  let best;
  let least = Infinity;
  for (const area of areas) {
    const dx = area.x + area.width / 2 - (from.x + from.width / 2);
    const dy = area.y + area.height / 2 - (from.y + from.height / 2);
    const ahead = dx * towardsX + dy * towardsY;
    const aside = towardsX
      ? Math.abs(dy) - (area.height + from.height) / 2
      : Math.abs(dx) - (area.width + from.width) / 2;
    const clearance = towardsX ? from.width / 2 : 1;
    const distance = ahead + 3 * Math.max(aside, 0);
    if (ahead >= clearance && distance < least) [best, least] = [area, distance];
  }
  return best;
}
