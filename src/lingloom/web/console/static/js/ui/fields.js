// Form fields. Each is named by the dotted path of its value in the API, where its problems point too.

import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { notice } from "./parts.js";

const readers = new WeakMap();
let lastId = 0;

export function textField(name, label, { hint, value, ...attributes } = {}) {
  const control = h("input", { name, value, autocomplete: "off", ...attributes });
  return field(label, hint, control, () => control.value || undefined);
}

/** The name of a connection, agent or team. It is fixed once `value` exists. */
export function nameField(value) {
  const hint = value ? null : t("Lower-case letters, digits, - and _. It cannot be changed later.");
  const rules = { required: true, pattern: "[a-z][a-z0-9_\\-]{0,79}", spellcheck: "false" };
  return textField("name", t("Name"), { value, hint, disabled: Boolean(value), ...rules });
}

export function numberField(name, label, { hint, value, ...attributes } = {}) {
  const control = h("input", { type: "number", name, value, ...attributes });
  return field(label, hint, control, () => (control.value === "" ? undefined : control.valueAsNumber));
}

/** `parse` turns the text into the value. */
export function areaField(name, label, { hint, value, parse = String, ...attributes } = {}) {
  const control = h("textarea", { name, rows: 3, ...attributes }, value);
  return field(label, hint, control, () => (control.value.trim() ? parse(control.value) : undefined));
}

export function jsonField(name, label, { value = {}, ...options } = {}) {
  const parse = (text) => {
    try {
      return JSON.parse(text);
    } catch (error) {
      throw new Error(t("{label} is not JSON: {cause}", { label, cause: error.message }));
    }
  };
  const text = Object.keys(value).length ? JSON.stringify(value, null, 2) : "";
  return areaField(name, label, {
    value: text,
    parse,
    class: "mono",
    rows: 2,
    spellcheck: "false",
    ...options,
  });
}

/** `options` are pairs of a value and its label. */
export function select(options, chosen, attributes) {
  return h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

/** The filters `since` and `until`, which are no part of a form. `changing(name)` gives each its handler. */
export function periodFields(values, changing) {
  const day = (name, label) =>
    h("input", { type: "date", value: values[name], "aria-label": label, title: label, onchange: changing(name) });
  return h("div.period", day("since", t("From")), "–", day("until", t("To")));
}

export function selectField(name, label, options, { hint, value, ...attributes } = {}) {
  const control = select(options, value, { name, ...attributes });
  return field(label, hint, control, () => control.value || undefined);
}

export function checkField(name, label, { value, ...attributes } = {}) {
  const control = h("input", { type: "checkbox", name, checked: value, ...attributes });
  readers.set(control, () => control.checked);
  return h("label.check", control, label);
}

/** Radio buttons drawn as cards. `options` are triples of a value, a title and a description. */
export function choiceField(name, label, options, { value, onchange } = {}) {
  const choices = options.map(([option, title, text]) => {
    const control = h("input", { type: "radio", name, value: option, checked: option === value, onchange });
    readers.set(control, () => (control.checked ? option : undefined));
    return h("label.choice", control, h("span", h("strong", title), h("small", text)));
  });
  return h("fieldset.field", h("legend", label), h("div.choices", choices));
}

/** Several controls that make one value, which `read` returns. */
export function groupField(name, label, read, ...content) {
  const control = h("fieldset.field", { name }, h("legend", label), content);
  readers.set(control, read);
  return h("div.field", control);
}

export const fieldRow = (...fields) => h("div.field-row", fields);

export const advanced = (...fields) =>
  h("details.advanced", h("summary", t("Advanced")), h("div.stack", fields));

/** Hide a field, which also takes it out of its form. */
export function showField(element, isShown) {
  element.hidden = !isShown;
  for (const control of element.querySelectorAll("[name]")) control.disabled = !isShown;
}

export const valueOf = (control) => readers.get(control)();

/** The values of a form's fields. Empty ones are left out, so that the server's defaults apply. */
export function readForm(form) {
  const values = {};
  for (const control of form.querySelectorAll("[name]:enabled")) {
    const value = readers.get(control)?.();
    if (value === undefined) continue;
    const [key, inner] = control.name.split(".");
    values[key] = inner ? { ...values[key], [inner]: value } : value;
  }
  return values;
}

export function clearProblems(form) {
  for (const shown of form.querySelectorAll(".problem")) shown.remove();
  for (const control of form.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
}

/** Put a problem below the field at `path`, and return that field's control if there is one. */
export function markProblem(form, path, problem) {
  const control = [...form.querySelectorAll(".field [name]:enabled")].find(({ name }) =>
    `${path}.`.startsWith(`${name}.`),
  );
  if (!control) return null;
  control.ariaInvalid = "true";
  control.closest("details")?.setAttribute("open", "");
  control.closest(".field").append(h("small.problem", { role: "alert" }, problem.message));
  return control;
}

/** Show a refusal in a form: each issue at its field, and the rest at the top. */
export function showRefusal(form, error) {
  const issues = error.issues ?? [];
  const marked = issues.map((issue) => markProblem(form, issue.path, issue));
  marked.find(Boolean)?.focus();
  if (issues.length && marked.every(Boolean)) return;
  const summary = h("div.problem", { role: "alert" }, notice("bad", error.message));
  form.prepend(summary);
  summary.scrollIntoView({ block: "nearest" });
}

function field(label, hint, control, read) {
  control.id = `field-${++lastId}`;
  readers.set(control, read);
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div.field",
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: `${control.id}-hint` }, hint),
  );
}
