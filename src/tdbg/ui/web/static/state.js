// The run's state, which is asked for again and again: that passes any tunnel or proxy.

import { get, Refusal } from "./api.js";
import { here } from "./router.js";

/**
 * @typedef {object} State
 * @property {string} title
 * @property {string} status
 * @property {number} version rises when what the pages show may have changed
 * @property {number} steps
 * @property {string[]} ranks none, for a single process
 * @property {string | null} rank the one that is shown, which the next two are of
 * @property {number[]} kept_steps
 * @property {number | null} first_step where a URL with no step leads
 * @property {{task: string, done: number, total: number} | null} busy
 * @property {any} [live]
 * @property {string} [lost] why the server cannot be reached, while it cannot
 */

const IDLE_MS = 1000;
const BUSY_MS = 300;

/** @type {State} */
export let state = {
  title: "",
  status: "",
  version: -1,
  steps: 0,
  ranks: [],
  rank: null,
  kept_steps: [],
  first_step: null,
  busy: null,
};

/** @type {Set<(state: State, before: State) => void>} */
const listeners = new Set();
let timer = 0;
let asked = 0;
/** What is known of the rank in the URL, and for which version. */
let ofRank = { rank: "", version: -1, facts: {} };
/** @type {Promise<void> | null} */
let switching = null;

/**
 * Calls back after each change, until the signal is aborted.
 * @param {(state: State, before: State) => void} listener
 * @param {AbortSignal} [signal]
 */
export function onState(listener, signal) {
  listeners.add(listener);
  signal?.addEventListener("abort", () => listeners.delete(listener));
}

/** Whether the URL has gone to another rank since the state was asked for. */
export function isOfOtherRank() {
  return ofRank.rank !== (here().params.rank ?? "");
}

/** Until the state is of the rank in the URL. Callers share a loop: two would outbid each other. */
export function switched() {
  const askUntilThere = async () => {
    while (isOfOtherRank() && !(await refresh()).lost);
  };
  return (switching ??= askUntilThere().finally(() => (switching = null)));
}

/** The state never waits for a command, so it tells only of the usual rank. */
async function ask() {
  const rank = here().params.rank ?? "";
  /** @type {State} */
  const usual = await get("state", {}, AbortSignal.timeout(20_000));
  if (rank && (ofRank.rank !== rank || ofRank.version !== usual.version)) {
    const facts = await get("rank", { rank }).catch((error) => {
      if (error instanceof Refusal) return { rank, kept_steps: [] }; // The page says why.
      throw error;
    });
    return { usual, known: { rank, version: usual.version, facts } };
  }
  return { usual, known: rank ? ofRank : { rank, version: -1, facts: {} } };
}

/** Asks now, and goes on asking. */
export async function refresh() {
  clearTimeout(timer);
  const turn = ++asked;
  const { usual, known } = await ask().catch((error) => {
    const lost =
      error instanceof Refusal
        ? `The server refuses this page: ${error.message}`
        : "The server is lost. Trying to reconnect…";
    return { usual: { ...state, busy: null, lost }, known: ofRank };
  });
  if (turn !== asked) return state;
  ofRank = known;
  /** @type {State} */
  const next = { ...usual, ...known.facts };
  timer = setTimeout(refresh, next.busy ? BUSY_MS : IDLE_MS);
  const before = state;
  if (JSON.stringify(next) !== JSON.stringify(before)) {
    state = next;
    for (const listener of [...listeners]) listener(next, before);
  }
  return state;
}
