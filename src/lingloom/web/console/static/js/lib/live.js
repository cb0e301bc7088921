// Keeps a page up to date by asking again, while it can be seen.

import { fill, h } from "./dom.js";
import { notice } from "../ui/parts.js";

/**
 * Runs `update` again and again until `signal` is aborted. A slow server is asked less often.
 * Returns an element that says why the last try failed, for as long as they fail.
 */
export function keepFresh(update, signal, milliseconds = 1500) {
  const trouble = h("div", { role: "status", hidden: true });
  async function round() {
    if (signal.aborted) return;
    const started = performance.now();
    try {
      if (!document.hidden) await update();
      trouble.hidden = true;
    } catch (error) {
      if (trouble.textContent !== error.message) fill(trouble, notice("warn", error.message));
      trouble.hidden = false;
    }
    setTimeout(round, Math.max(milliseconds, 4 * (performance.now() - started)));
  }
  setTimeout(round, milliseconds);
  return trouble;
}

/** Wraps `draw` so that it is skipped for the same data as last time. Selections and focus then stay. */
export function onChange(draw) {
  let last;
  return (...data) => {
    const now = JSON.stringify(data);
    if (now !== last) draw(...data);
    last = now;
  };
}

/** Wraps `load` so that only the answer to its latest call reaches `use`. */
export function latestOnly(load, use) {
  let latest = 0;
  return async () => {
    const mine = ++latest;
    const answer = await load();
    if (mine === latest) await use(answer);
  };
}
