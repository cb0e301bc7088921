// A field for a model's name, which suggests the models that a connection lists.

import { api, at } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { textField } from "../ui/fields.js";

/** Returns the field, and `suggest(connection)`, which without a connection only clears the suggestions. */
export function modelField(name, label, options) {
  const models = h("datalist", { id: `${name}-choices` });
  const field = textField(name, label, { required: true, list: models.id, spellcheck: "false", ...options });
  field.append(models);
  let latest;

  async function suggest(connection) {
    latest = connection;
    fill(models);
    if (!connection) return;
    // Only suggestions: a service that lists nothing may still run the model.
    const listed = await api.post(at`/connections/${connection}/test`).catch(() => ({ models: [] }));
    const choices = listed.models.map((value) => h("option", { value }));
    if (latest === connection) fill(models, choices);
  }

  return [field, suggest];
}
