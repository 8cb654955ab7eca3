// Brings in a running program's new steps, at moments when that disturbs nobody.

import { post } from "../api.js";
import { isTextBox } from "../keys.js";
import { go, here, update } from "../router.js";
import { onState, refresh, state } from "../state.js";

const LOOK_MS = 250;
const LEAST_REST_MS = 2000;
const HANDS_OFF_MS = 3000;
const REST_PER_WORK = 4; // The program shares the machine with the server.

/** A URL that names a step stays at it. Reading on could lose it, as old steps are thinned. */
export function isPinned() {
  return "step" in here().params;
}

export function showLatest() {
  const { name, params } = here();
  // Once a rank is paused, a URL with none leads to that one.
  const rank = state.live?.is_attached ? null : params.rank;
  // A command's output is of its own time.
  if (name === "command") go("overview", { rank, step: null });
  else go(name, { ...params, ...pausedLine(), rank, step: null });
}

/** The source page keeps to the line at which the program is paused. */
function pausedLine() {
  const { file, line } = state.live?.pause ?? {};
  return here().name === "source" && file ? { file, line, node: null } : {};
}

export function follow() {
  // The frame listens after this, and shows the page anew.
  onState((now, before) => {
    const hasMoved = JSON.stringify(now.live?.pause) !== JSON.stringify(before.live?.pause);
    if (before.live && hasMoved && !isPinned() && here().name === "source") {
      update(pausedLine(), { replace: true });
    }
  });
  let touched = -Infinity;
  const isInPage = (/** @type {unknown} */ target) =>
    target instanceof Element && target.closest("main");
  for (const kind of ["pointerdown", "pointermove", "wheel", "keydown"]) {
    const note = (/** @type {Event} */ event) => {
      const isHover = event instanceof PointerEvent && !event.buttons;
      if (!isHover && isInPage(event.target)) touched = performance.now();
    };
    addEventListener(kind, note, { capture: true, passive: true });
  }

  function isInUse() {
    const focused = document.activeElement;
    const isTyping = isInPage(focused) && isTextBox(focused);
    const isChoosing = CSS.supports("selector(:open)") && document.querySelector("select:open");
    return (
      isTyping ||
      isChoosing ||
      isLoading() ||
      getSelection()?.type === "Range" ||
      performance.now() - touched < HANDS_OFF_MS
    );
  }

  async function look() {
    let rest = LOOK_MS;
    if (state.live?.is_behind && !(state.lost || document.hidden || isPinned() || isInUse())) {
      const start = performance.now();
      // The frame says so if the server is lost, and the bar if the recording cannot be read.
      await post("live/follow").then(refresh, refresh);
      while (isLoading()) await new Promise((resolve) => setTimeout(resolve, 50));
      rest = Math.max(LEAST_REST_MS, REST_PER_WORK * (performance.now() - start));
    }
    setTimeout(look, rest);
  }
  look();
}

function isLoading() {
  return document.querySelector("main")?.ariaBusy === "true";
}
