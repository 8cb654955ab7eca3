// The first page: the verdict, and how the run went.

import { get, quote } from "../api.js";
import { put } from "../dom.js";
import { overview } from "../overview/draw.js";
import { ranksCard } from "../ranks.js";
import { go, href } from "../router.js";
import { state } from "../state.js";

/**
 * @param {HTMLElement} root
 * @param {import("../router.js").Page} page
 */
export async function show(root, page) {
  /** @type {import("../overview/draw.js").Overview} */
  const data = await get("overview", {}, page.signal);
  const kept = data.kept_steps;
  const nearest = (/** @type {number} */ step, among = kept) =>
    among.reduce((a, b) => (Math.abs(b - step) < Math.abs(a - step) ? b : a));
  // The path is on the origin's rank, whichever is shown.
  const { rank, kept_steps: onPath } = data.of_path;
  /** @type {import("../overview/draw.js").Ways} */
  const ways = {
    tensor: (name, step) => (onPath.includes(step) ? href("tensor", { name, rank, step }) : null),
    source: (file, line, step) =>
      onPath.length ? href("source", { file, line, rank, step: nearest(step, onPath) }) : null,
    // Of a step whose ops are gone, the history still has the figures.
    goToStep: (step) =>
      kept.includes(step) ? go("tensors", { step }) : go("command", { line: "steps" }),
    goToTensor: (name, step) =>
      kept.includes(step)
        ? go("tensor", { name, step })
        : go("command", { line: `trend -- ${quote(name)}`, step: nearest(step) }),
    graph:
      data.path.length && onPath.includes(data.path[0].step)
        ? href("graph", { rank, step: data.path[0].step })
        : null,
  };
  /** @type {import("../overview/layer_map.js").Source} */
  const layers = {
    subjects: ["gradient", "weight", "output"],
    subject:
      page.params.subject ??
      (data.course.some((each) => each.gradient_norm !== null) ? "gradient" : "output"),
    statistic: page.params.statistic,
    load(subject, statistic, isChosen) {
      if (isChosen) page.update({ subject, statistic });
      return get("overview/layers", { subject, statistic }, page.signal);
    },
  };
  const ranks = state.ranks.length ? ranksCard(page) : null;
  put(root, await overview(data, ways, layers, ranks?.element ?? null));
  await ranks?.ready;
}
