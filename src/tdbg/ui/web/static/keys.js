// What a key means, wherever on the page it is pressed.

/** @type {Record<string, [across: number, down: number]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/**
 * Such as Alt+Left, which goes back. Many keyboards need AltGr or Option for `[` and other signs.
 * @param {KeyboardEvent} event
 */
export function isBrowsers({ key, ctrlKey, metaKey, altKey }) {
  return metaKey || (altKey ? !/^\W$/.test(key) : ctrlKey);
}

/** @param {KeyboardEvent} event */
export function arrowOf(event) {
  return isBrowsers(event) ? undefined : ARROWS[event.key];
}

/** @param {unknown} target */
export function isTextBox(target) {
  return target instanceof HTMLInputElement && !/^(checkbox|radio|range)$/.test(target.type);
}

/**
 * Keys that work wherever the focus is, unless they are typed there.
 * @param {Record<string, () => unknown>} actions by key
 * @param {AbortSignal} [signal]
 */
export function onKeys(actions, signal) {
  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const isTyped = isTextBox(event.target) || event.target instanceof HTMLSelectElement;
    if (isTyped || event.defaultPrevented || isBrowsers(event) || !(event.key in actions)) return;
    event.preventDefault();
    actions[event.key]();
  }
  addEventListener("keydown", onKey, { signal });
}

/**
 * The key / leads to a page's search box.
 * @param {HTMLInputElement} box
 * @param {AbortSignal} signal
 */
export function focusOnSlash(box, signal) {
  onKeys({ "/": () => (box.focus(), box.select()) }, signal);
}
