// Each view has a URL, such as `#/tensor?name=head.weight&step=7`.

import { query } from "./api.js";

/** @typedef {import("./api.js").Params} Params */
/**
 * What a page's `show(root, page)` is given. The page is shown anew when the user goes to another
 * URL, and when the recording changes, unless it has called `onChange`.
 * @typedef {object} Page
 * @property {Record<string, string>} params those of the URL, as they are now
 * @property {number | null} step the one to show, or null if no step has its ops kept
 * @property {AbortSignal} signal aborted when the user leaves; pass it to requests and listeners
 * @property {(params: Params, options?: {replace?: boolean}) => void} update changes some
 *   parameters of the URL, and does not show the page anew. Null removes one. Back undoes the
 *   change, unless it is to `replace` the present entry, as suits typing and scrolling.
 * @property {(listener: () => void) => void} onChange
 * @property {(title: string) => void} setTitle
 */

/** @returns {{name: string, params: Record<string, string>}} */
export function here() {
  const [, name = "", rest = ""] = /^#\/([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { name: name || "overview", params: Object.fromEntries(new URLSearchParams(rest)) };
}

/**
 * It stays at the rank and the step in the URL, unless `params` has others, or null.
 * @param {string} page
 * @param {Params} [params]
 */
export function href(page, params = {}) {
  const { rank = here().params.rank, step = here().params.step, ...others } = params;
  const rest = query({ ...others, rank, step });
  return `#/${page}${rest && "?"}${rest}`;
}

/**
 * @param {string} page
 * @param {Params} [params]
 */
export function go(page, params) {
  const hash = href(page, params);
  if (hash === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = hash;
}

/** @type {Page["update"]} */
export function update(changes, { replace = false } = {}) {
  const { name, params } = here();
  const hash = href(name, { ...params, ...changes });
  if (hash !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", hash);
}
