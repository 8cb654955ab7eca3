// The ranks by steps, with room for more rows than the overview has.

import { h, put } from "../dom.js";
import { ranksCard } from "../ranks.js";
import { href } from "../router.js";

const ROW_HEIGHT = 16;
const AROUND = 230;

/**
 * @param {HTMLElement} root
 * @param {import("../router.js").Page} page
 */
export async function show(root, page) {
  page.setTitle("Ranks");
  const { ranks, steps, figure } = page.params;
  const card = ranksCard(page, {
    rows: Math.max(Math.floor((innerHeight - AROUND) / ROW_HEIGHT), 32),
    aside: ranks || steps ? h("a", { href: href("ranks", { figure }) }, "Show all") : null,
  });
  await card.ready;
  put(root, card.element);
}
