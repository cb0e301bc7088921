// Making, changing and deleting a knowledge base.

import { modelField } from "../agents/models.js";
import { api, at } from "../lib/api.js";
import { t } from "../lib/i18n.js";
import { confirmDeletion } from "../ui/dialog.js";
import { editDialog, load } from "../ui/editing.js";
import { checkField, nameField, numberField, selectField, showField } from "../ui/fields.js";
import { toast } from "../ui/toast.js";

/** Resolves to the saved base, or null. Without a name it makes one. */
export async function editBase(name) {
  const [stored, { items }, limits] = await Promise.all([
    name && load(at`/knowledge/${name}`),
    api.get("/connections"),
    api.get("/meta/knowledge"),
  ]);
  const connections = items.filter(({ kind }) => kind === "openai" || kind === "local");
  const old = stored?.value ?? {};
  const saved = await editDialog(
    stored,
    {
      title: name ? t("Settings of {name}", { name }) : t("New knowledge base"),
      addAt: "/knowledge",
      toBody,
      toRequest: (changes, { embedder, downloads }) => ({ embedder, downloads, ...changes }),
    },
    nameField(name),
    embedderFields(old.embedder ?? {}, connections, limits.local_embedder),
    checkField("downloads", t("Users may download the files that their answers come from"), {
      value: old.downloads,
    }),
  );
  if (saved) toast(t("Saved {name}", saved));
  return saved;
}

function toBody({ price, embedder, ...values }) {
  const prices = price === undefined ? null : { input: price };
  return { ...values, embedder: embedder ? { ...embedder, prices } : null };
}

function embedderFields(was, connections, localModel) {
  const [model, suggest] = modelField("embedder.model", t("Embedding model"), {
    value: was.model,
    hint: t("It is sent every passage and every question."),
  });
  const price = numberField("price", t("Input price"), {
    value: was.prices?.input,
    min: 0,
    step: "any",
    hint: t("For a million tokens"),
  });
  const input = model.querySelector("input");

  function choose(name) {
    for (const field of [model, price]) showField(field, Boolean(name));
    const isLocal = connections.find((each) => each.name === name)?.kind === "local";
    if (isLocal) input.value ||= localModel;
    suggest(isLocal ? null : name);
  }

  choose(was.connection);
  const options = [["", t("None: keywords only")], ...connections.map(({ name }) => [name, name])];
  return [
    selectField("embedder.connection", t("Connection for search by meaning"), options, {
      value: was.connection,
      onchange: ({ target }) => choose(target.value),
      hint: t("With one, a question also finds passages in other words or another language."),
    }),
    model,
    price,
  ];
}

export function deleteBase({ name }) {
  const text = t("All its documents are deleted with it.");
  return confirmDeletion(name, text, () => api.delete(at`/knowledge/${name}`));
}
