import { draftOf, keep } from "../drafts.js";
import { element, t } from "../page.js";

/** By key, the text that each open form began with. A new socket makes all forms anew, even during a page's load. */
const opened = new Map();

/** A form with one text. What is typed is kept under `key`, like a message's draft, until `done` or Cancel. */
export function textForm({ name, key, label, submitLabel, submit }) {
  const box = element("textarea", { ariaLabel: label, placeholder: label, rows: 3 });
  const cancel = element("button", { type: "button", onclick: done }, t("Cancel"));
  const send = element("button", { type: "submit" }, submitLabel);
  const form = element("form", { className: name });
  // Closed, it is empty, so that its labels are no part of the text of the message that holds it.
  function close() {
    opened.delete(key);
    form.replaceChildren();
  }

  function show() {
    box.value = draftOf(key) || opened.get(key);
    form.replaceChildren(box, element("div", {}, cancel, send));
  }

  function done() {
    keep(key, "");
    close();
  }

  function open(text) {
    opened.set(key, text);
    show();
    box.focus();
  }

  box.oninput = () => keep(key, box.value);
  form.onsubmit = async (event) => {
    event.preventDefault();
    send.disabled = box.readOnly = true;
    await submit(box.value);
    send.disabled = box.readOnly = false;
  };
  if (draftOf(key) || opened.has(key)) show();
  return { form, open, close, done };
}
