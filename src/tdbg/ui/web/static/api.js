// Requests to the server. URLs are relative, so that the page works under any prefix.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Params */
/** @typedef {import("./parts.js").Part} Part */
/**
 * What a command gave. `step` and `rank` are where it left the user.
 * @typedef {object} Output
 * @property {number} [id]
 * @property {string} line
 * @property {number | null} [step]
 * @property {string | null} [rank]
 * @property {Part[]} parts
 * @property {import("./parts.js").Text} menu
 * @property {any} [data]
 * @property {string} [notice]
 * @property {boolean} [is_running] it has let the program run
 * @property {"prev" | "next"} [turn]
 * @property {[number, number]} [reveal] a part, and a line of it
 */

/** The server will not do that, and says why. */
export class Refusal extends Error {}

/** The server gave no answer. */
export class Lost extends Error {
  constructor() {
    super("the server cannot be reached. This view comes back when it does.");
  }
}

const TOKEN = new URLSearchParams(location.search).get("token") ?? "";

/**
 * Each request is about the rank in the URL, unless it names another, or null.
 * @param {Params} params
 */
function onRank(params) {
  const rank = new URLSearchParams(location.hash.replace(/^[^?]*/, "")).get("rank");
  return { rank, ...params };
}

/**
 * For a link that downloads.
 * @param {string} route
 * @param {Params} params
 */
export function url(route, params) {
  return `api/${route}?${query({ ...onRank(params), token: TOKEN })}`;
}

/**
 * @param {string} route
 * @param {Params} [params]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function get(route, params = {}, signal) {
  return (await ask(`api/${route}?${query(onRank(params))}`, { signal })).json();
}

/**
 * @param {string} route
 * @param {Params} [params]
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function post(route, params = {}, signal) {
  return (
    await ask(`api/${route}`, { method: "POST", body: JSON.stringify(onRank(params)), signal })
  ).json();
}

/**
 * Runs a line as the prompt would. Put each name in it through `quote`.
 * @param {string} line
 * @param {Params} [params] such as `step`
 * @param {AbortSignal} [signal]
 * @returns {Promise<Output>}
 */
export function command(line, params = {}, signal) {
  return post("command", { with_data: true, ...params, line }, signal);
}

/**
 * As one word of a command.
 * @param {string} word
 */
export function quote(word) {
  return /^[\w@%+=:,./*^$-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}

/** @param {Params} params */
export function query(params) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  const encoded = given.map(([key, value]) => `${key}=${encodeURIComponent(String(value))}`);
  return encoded.join("&").replaceAll("%2F", "/").replaceAll("%3A", ":");
}

/**
 * @param {string} address
 * @param {RequestInit} options
 */
async function ask(address, options) {
  const headers = { "x-tdbg-token": TOKEN };
  const response = await fetch(address, { ...options, headers }).catch((error) => {
    throw error instanceof TypeError ? new Lost() : error;
  });
  if (response.headers.has("x-tdbg-refused")) throw new Refusal((await response.json()).error);
  if (response.status > 500) throw new Lost(); // A proxy has answered in its place.
  if (!response.ok) throw new Refusal((await response.text()).replace(/^tdbg: /, ""));
  return response;
}
