// Light or dark: the system's choice, until the user makes one.

import { h } from "./dom.js";

const KEY = "tdbg-theme";
const system = matchMedia("(prefers-color-scheme: dark)");

export function themeButton() {
  const button = h(
    "button",
    { class: "quiet", type: "button", onclick: () => choose(other()) },
    "◐",
  );
  const other = () => (document.documentElement.dataset.theme === "dark" ? "light" : "dark");

  /** @param {string | null} theme */
  function apply(theme) {
    document.documentElement.dataset.theme = theme ?? (system.matches ? "dark" : "light");
    button.title = button.ariaLabel = `Use the ${other()} theme`;
  }

  /** @param {string} theme */
  function choose(theme) {
    withStorage((storage) => storage.setItem(KEY, theme));
    apply(theme);
  }

  const saved = () => withStorage((storage) => storage.getItem(KEY));
  system.addEventListener("change", () => apply(saved()));
  apply(saved());
  return button;
}

/**
 * A browser may deny storage, as to a file in a mail.
 * @template T
 * @param {(storage: Storage) => T} action
 */
function withStorage(action) {
  try {
    return action(localStorage);
  } catch {
    return null;
  }
}
