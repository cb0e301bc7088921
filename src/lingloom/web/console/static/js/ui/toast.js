// Short news of what an action did.

import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { icon } from "./icons.js";

const SHOWN_MS = { good: 4000, bad: 12_000 };

// A popover, because only the top layer shows above an open dialog.
const shelf = document.body.appendChild(h("div.toasts", { popover: "manual" }));

export function toast(message, tone = "good") {
  const note = h(
    `div.toast.${tone}`,
    { role: tone === "bad" ? "alert" : "status" },
    icon(tone === "bad" ? "alert" : "check"),
    h("p", message),
    h(
      "button.button.quiet.square",
      { "aria-label": t("Close"), onclick: () => note.remove() },
      icon("close"),
    ),
  );
  shelf.append(note);
  shelf.hidePopover();
  shelf.showPopover();
  setTimeout(() => note.remove(), SHOWN_MS[tone]);
}

export const showError = (error) => toast(error.message, "bad");
