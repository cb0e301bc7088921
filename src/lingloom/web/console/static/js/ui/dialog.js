// Modal dialogs, on the browser's own element, which holds the focus and closes on Escape.

import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { clearProblems, readForm, showRefusal } from "./fields.js";
import { button, iconButton, whileBusy } from "./parts.js";

/**
 * Resolves when the dialog closes: to what `submit(values)` returned (true for nothing), or to null.
 * Without `submit` the dialog only informs. `size` is narrow or wide.
 */
export function dialog({ title, size, submit, submitLabel = t("Save"), isDangerous, actions }, ...content) {
  let outcome = null;
  const close = () => element.close();
  const body = h("div.dialog-body.stack", content);
  const confirm = submit && h("button.button", { class: isDangerous ? "danger" : "primary" }, submitLabel);
  const send = async () => {
    clearProblems(body);
    outcome = (await submit(readForm(body))) ?? true;
    close();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    if (submit) whileBusy(confirm, send, (error) => showRefusal(body, error));
  };
  const dismiss = button(submit ? t("Cancel") : t("Done"), close);
  const element = h(
    "dialog",
    { class: size, "aria-label": title },
    h(
      "form",
      { onsubmit },
      h("header", h("h2", title), iconButton("close", t("Close"), close)),
      body,
      h("footer", actions && h("div.row.apart", actions), dismiss, confirm),
    ),
  );
  // A required field in a closed section could not show why the form is not sent.
  body.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
  document.body.appendChild(element).showModal();
  (body.querySelector("input:enabled:not([type=radio]), select:enabled, textarea") ?? dismiss).focus();
  return new Promise((resolve) => {
    element.addEventListener("close", () => {
      element.remove();
      resolve(outcome);
    });
  });
}

/** Ask before something that cannot be undone. */
export function confirmed({ title, text, label = t("Delete"), action = () => true }) {
  return dialog(
    { title, size: "narrow", submit: action, submitLabel: label, isDangerous: true },
    h("p", text),
  );
}

export function confirmDeletion(name, text, action) {
  return confirmed({ title: t("Delete {name}?", { name }), text, action });
}
