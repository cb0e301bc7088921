import { draftOf, keep } from "../drafts.js";
import { element, t } from "../page.js";

/** A form with one text. What is typed is kept under `key`, like a message's draft, until `done` or Cancel. */
export function textForm({ name, key, label, submitLabel, submit }) {
  const box = element("textarea", { ariaLabel: label, placeholder: label, rows: 3 });
  const cancel = element("button", { type: "button", onclick: done }, t("Cancel"));
  const send = element("button", { type: "submit" }, submitLabel);
  const form = element("form", { className: name });
  // Closed, it is empty, so that its labels are no part of the text of the message that holds it.
  const close = () => form.replaceChildren();

  function show(text) {
    box.value = draftOf(key) || text;
    form.replaceChildren(box, element("div", {}, cancel, send));
  }

  function done() {
    keep(key, "");
    close();
  }

  function open(text) {
    show(text);
    box.focus();
  }

  box.oninput = () => keep(key, box.value);
  form.onsubmit = async (event) => {
    event.preventDefault();
    send.disabled = box.readOnly = true;
    await submit(box.value);
    send.disabled = box.readOnly = false;
  };
  if (draftOf(key)) show();
  return { form, open, close, done };
}
