// Importing a roster, and handing out its passwords.

import { api } from "../lib/api.js";
import { download, h } from "../lib/dom.js";
import { language, t } from "../lib/i18n.js";
import { dialog } from "../ui/dialog.js";
import { selectField, textField } from "../ui/fields.js";
import { table } from "../ui/list.js";
import { button, notice } from "../ui/parts.js";

const ENCODINGS = [
  ["utf-8", t("CSV UTF-8")],
  ["gb18030", t("CSV from Excel in Simplified Chinese (GBK)")],
  ["big5", t("CSV from Excel in Traditional Chinese (Big5)")],
  ["windows-1252", t("CSV from Excel in a Western language")],
  ["utf-16", t("Unicode text (UTF-16)")],
];
const SAMPLES = {
  en: "name,display name,group\ns001,Student One,Class A",
  "zh-CN": "用户名,姓名,班级\ns001,学生甲,一班",
};
const SHOWN_PEOPLE = 200;

export async function importRoster() {
  const file = textField("file", t("File"), { type: "file", accept: ".csv,.tsv,.txt", required: true });
  const submit = async ({ encoding }) => {
    const text = await decode(file.querySelector("input").files[0], encoding);
    return api.post("/users/import", text, { "Content-Type": "text/csv; charset=utf-8" });
  };
  const imported = await dialog(
    { title: t("Import a roster"), submit, submitLabel: t("Import") },
    h(
      "p",
      t(
        "One person a row, under a header. New users get a generated password, and existing ones keep theirs.",
      ),
    ),
    h("pre.said.mono", SAMPLES[language]),
    file,
    selectField("encoding", t("Saved as"), ENCODINGS),
  );
  if (imported) await report(imported);
  return imported;
}

async function decode(file, encoding) {
  const bytes = await file.arrayBuffer();
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error(
      t("{name} was not saved that way. Choose how it was saved, or save it from Excel as CSV UTF-8.", file),
    );
  }
}

function report({ created, updated, unchanged, handout }) {
  const counts = { created: created.length, updated: updated.length, unchanged: unchanged.length };
  const save = () => download("passwords.csv", new Blob([handout], { type: "text/csv" }));
  const columns = [
    { title: t("User name"), cell: (user) => user.name },
    { title: t("Display name"), cell: (user) => user.display_name },
    { title: t("Group"), cell: (user) => user.group },
    { title: t("Password"), cell: (user) => h("code", user.password) },
  ];
  const actions =
    created.length > 0 && button(t("Download the passwords"), save, { kind: "primary", symbol: "download" });
  return dialog(
    { title: t("Roster imported"), size: "wide", actions },
    notice("good", t("{created} added, {updated} updated, {unchanged} unchanged.", counts)),
    created.length > 0 && [
      h("p", t("Download the passwords now. They cannot be shown again.")),
      table(columns, created.slice(0, SHOWN_PEOPLE)),
    ],
  );
}
