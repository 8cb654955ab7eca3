// Going from one rank of a job to another.

import { get } from "./api.js";
import { h, put } from "./dom.js";
import { rankMap } from "./overview/rank_map.js";
import { go, here, href } from "./router.js";
import { state } from "./state.js";

/**
 * It keeps to the step, or to the nearest whose ops that rank has.
 * @param {string} page
 * @param {import("./api.js").Params} params
 * @param {string} rank
 * @param {number | null} step
 */
async function goToRank(page, params, rank, step) {
  // Before asking, since a running job's first step moves on meanwhile.
  const isPinned = step !== null && (step !== state.first_step || "step" in here().params);
  // If the rank cannot be read, the page says why.
  const { kept_steps: kept = [] } = await get("rank", { rank }).catch(() => ({}));
  const off = (/** @type {number} */ each) => Math.abs(each - (step ?? 0));
  const nearest = /** @type {number[]} */ (kept).toSorted((a, b) => off(a) - off(b))[0];
  go(page, { ...params, id: null, rank, step: isPinned ? (nearest ?? step) : null });
}

/**
 * The header's list of ranks. It is hidden for a single process.
 * @param {() => number | null} step the one that the user is at
 */
export function rankChooser(step) {
  const switchTo = (/** @type {string} */ rank) =>
    goToRank(here().name, here().params, rank, step());
  const select = h("select", { "aria-label": "Rank", onchange: () => switchTo(select.value) });
  const all = h("a", { class: "all-ranks" }, "Ranks");
  const element = h("div", { class: "rank-chooser", hidden: true }, all, select);
  let listed = "";

  /** @param {number} by */
  function move(by) {
    const rank = state.ranks[state.ranks.indexOf(state.rank ?? "") + by];
    if (rank !== undefined) switchTo(rank);
  }

  function draw() {
    const at = here().params.rank ?? state.rank ?? "";
    const names = state.ranks.includes(at) ? state.ranks : [at, ...state.ranks];
    element.hidden = !state.ranks.length;
    all.href = href("ranks");
    all.ariaCurrent = here().name === "ranks" ? "page" : null;
    // A list that the user has open would close if it were made again.
    if (listed !== (listed = names.join())) {
      put(
        select,
        names.map((name) => h("option", { value: name }, `Rank ${name}`)),
      );
    }
    select.value = at;
  }

  return { element, draw, move };
}

/**
 * @param {import("./router.js").Page} page
 * @param {{rows?: number, aside?: HTMLElement | null}} [options]
 */
export function ranksCard(page, { rows, aside } = {}) {
  const { figure, ranks, steps } = page.params;
  return rankMap({
    figure,
    aside,
    current: state.rank,
    load(figure, isChosen) {
      if (isChosen) page.update({ figure });
      // With no rank, so that it also shows beside one that cannot be read.
      return get("ranks", { figure, ranks, steps, rows, rank: null }, page.signal);
    },
    goTo: (rank, step) => goToRank("tensors", {}, rank, step),
    link: (row) =>
      row.count > 1
        ? href("ranks", { figure: page.params.figure, steps, ranks: row.range })
        : href("overview", { rank: row.label, step: null }),
  });
}
