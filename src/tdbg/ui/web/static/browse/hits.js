// The hit list: what hit a watchpoint, and what could not be checked.

import { get } from "../api.js";
import { chooser, h, put, withCode } from "../dom.js";
import { counted } from "../format.js";
import { href } from "../router.js";
import { state } from "../state.js";
import { searchBox, segments, stepOf, tail } from "./controls.js";
import { filler, nothing } from "./lists.js";

/**
 * @typedef {object} Watchpoint
 * @property {number} number
 * @property {string} text
 * @property {string | null} badge
 * @property {Record<string, any>} fields
 * @property {boolean} deleted
 * @property {number[]} steps the first and the last that were checked
 * @property {number} hits
 * @property {number} unlisted
 * @property {string} counts
 * @property {boolean} is_quiet of the recommended set, with nothing to tell
 * @property {string[]} notes
 */
/** @typedef {{step: number, readings: {text: string, is_met: boolean}[]}} Check */
/**
 * One tensor's hits or, with `reasons`, its checks that had no answer.
 * @typedef {object} Entry
 * @property {Watchpoint} watchpoint
 * @property {string} tensor
 * @property {number[][]} steps runs of them
 * @property {number} count
 * @property {string[]} [reasons]
 * @property {number} [rank]
 * @property {{text: string, file: string, line: number} | null} [place]
 * @property {Check[]} [checks] the first and the latest
 * @property {string} [advice]
 */

const OUTCOMES = { "": "All", hit: "Hits", unchecked: "Cannot be checked" };
/** @type {Record<string, string>} */
const REASONS = {
  nan: "It holds NaN, or its previous value does.",
  inf: "It holds Inf, or its previous value does.",
  no_previous: "The step before had no such tensor.",
  not_kept: "Its summary or its values are not kept.",
  error: "The function raised an exception.",
};

/**
 * Its filters are in the URL.
 * @param {import("../router.js").Page} page
 */
export function hitList(page) {
  const body = h("div", {
    class: "fills watch-hits",
    role: "group",
    "aria-label": "Hits",
    tabindex: 0,
  });
  const fill = filler(body, page.signal);
  const which = h("span");
  const pager = h("footer", { class: "toolbar", hidden: true });
  const search = searchBox("Search by tensor", page.params.search, (word) =>
    narrow({ search: word }, true),
  );
  const onlyNow = h("input", {
    type: "checkbox",
    checked: Boolean(page.params.now),
    onchange: () => narrow({ now: onlyNow.checked ? 1 : null }),
  });
  const outcome = segments("Outcome", OUTCOMES, page.params.outcome ?? "", (value) =>
    narrow({ outcome: value }),
  );
  const toolbar = h(
    "header",
    null,
    outcome,
    which,
    h("label", { class: "field" }, onlyNow, h("span", null, "This step")),
    search,
  );
  let offered = "";

  /**
   * @param {import("../api.js").Params} changes
   * @param {boolean} [replace]
   */
  async function narrow(changes, replace) {
    page.update({ page: null, ...changes }, { replace });
    await load();
    body.scrollTop = 0;
  }

  /** @param {Watchpoint[]} watchpoints */
  function offer(watchpoints) {
    const { watchpoint = "" } = page.params;
    const texts = Object.fromEntries(
      watchpoints.map((each) => [`#${each.number}`, numbered(each)]),
    );
    const choices = {
      "#": "All",
      ...texts,
      ...(watchpoint && { [`#${watchpoint}`]: texts[`#${watchpoint}`] ?? watchpoint }),
    };
    // A list that the user has open would close if it were made again.
    if (offered !== (offered = JSON.stringify(choices))) {
      put(
        which,
        chooser("Watchpoint", choices, `#${watchpoint}`, (key) =>
          narrow({ watchpoint: key.slice(1) }),
        ),
      );
    }
  }

  function load() {
    const { watchpoint = "", outcome, search, now } = page.params;
    const select = which.querySelector("select");
    if (select) select.value = `#${watchpoint}`;
    return fill(async (signal) => {
      const at = now ? (stepOf(page) ?? 0) : null;
      const params = { watchpoint, outcome, search, at, page: page.params.page };
      const found = await get("watchpoints/hits", params, signal).catch((error) => {
        pager.hidden ||= !signal.aborted;
        throw error;
      });
      /** @type {Entry[]} */
      const entries = found.entries;
      const none = found.has_any ? "Nothing passes these filters." : "No hits.";
      put(
        body,
        entries.length ? entries.map((each) => entry(each, at, found.final_step)) : nothing(none),
      );
      const range = `${counted(found.start + 1)} to ${counted(found.start + entries.length)}`;
      pager.hidden = found.pages === 1;
      put(
        pager,
        h("span", { class: "is-faint", role: "status" }, `${range} of ${counted(found.count)}`),
        turner("Previous", found.page - 1, found.pages),
        turner("Next", found.page + 1, found.pages),
      );
    });
  }

  /**
   * @param {string} name
   * @param {number} to
   * @param {number} pages
   */
  function turner(name, to, pages) {
    const onclick = async () => {
      await narrow({ page: to });
      /** @type {HTMLElement} */ (pager.querySelector(`[name="${name}"]:enabled`) ?? body).focus();
    };
    return h("button", { type: "button", name, disabled: to < 1 || to > pages, onclick }, name);
  }

  return { elements: [toolbar, body, pager], search, offer, load, narrow };
}

/**
 * Its links lead to the step `at`, or else to its earliest whose ops are kept.
 * @param {Entry} given
 * @param {number | null} at
 * @param {number | null} final the number that stands for "after the last update"
 */
function entry(given, at, final) {
  const { watchpoint, tensor, count, reasons, rank, place, checks, advice } = given;
  const steps = given.steps
    .filter(([first]) => first !== final)
    .map(([first, last]) => [first, last === final ? last - 1 : last]);
  const step =
    at ?? state.kept_steps.find((n) => steps.some(([first, last]) => first <= n && n <= last));
  const when = [
    count > 1 && `${counted(count)} times`,
    steps.length > 0 && `in ${stepsInWords(steps)}`,
    given.steps.at(-1)?.[1] === final && `${steps.length ? "and " : ""}after the last update`,
    rank && `of rank ${rank}`,
    step === undefined && steps.length > 0 && "(ops not kept)",
  ];
  const source = place && href("source", { file: place.file, line: place.line, step });
  const heading = h(
    "h3",
    null,
    h(
      "span",
      { class: `badge ${reasons ? "" : "tone-warn"}`, title: watchpoint.text },
      numbered(watchpoint),
    ),
    h("a", { class: "mono", href: href("tensor", { name: tensor, step }) }, tail(tensor)),
    h("span", { class: "is-faint" }, when.filter(Boolean).join(" ")),
    place && h("a", { class: "pushed", href: source }, place.text),
  );
  const why = reasons?.map((reason) => REASONS[reason] ?? reason).join(" ");
  return h(
    "article",
    null,
    heading,
    reasons && h("p", null, h("strong", null, "Cannot be checked. "), why),
    checks?.map((each) => check(each, final)),
    advice ? h("p", { class: "watch-advice" }, withCode(advice)) : null,
  );
}

/**
 * @param {Check} given
 * @param {number | null} final
 */
function check({ step, readings }, final) {
  const drawn = readings.map(({ text, is_met }) => h("span", { class: is_met && "met" }, text));
  return h(
    "p",
    { class: "mono watch-readings" },
    h("span", { class: "is-faint" }, step === final ? "After the last update" : `Step ${step}`),
    drawn.length ? drawn : "The function says so.",
  );
}

/** @param {Watchpoint} watchpoint */
export function numbered({ number, badge }) {
  return badge ? `${number} ${badge}` : String(number);
}

/** @param {number[][]} runs */
export function stepsInWords(runs) {
  const words = runs.map(([first, last]) => (first === last ? `${first}` : `${first} to ${last}`));
  const text = (words.length > 4 ? [...words.slice(0, 2), "…", words.at(-1)] : words).join(", ");
  return `${/^\d+$/.test(text) ? "step" : "steps"} ${text}`;
}
