// Importing a roster: choose the file, see what it would change, and take the passwords.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { language, t } from "../lib/i18n.js";
import { dialog } from "../ui/dialog.js";
import { select, selectField, showField, textField } from "../ui/fields.js";
import { table } from "../ui/list.js";
import { badge, notice } from "../ui/parts.js";
import { handOut, outcomeOf } from "./handout.js";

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
const FIELDS = {
  name: t("User name"),
  display_name: t("Display name"),
  first_name: t("Given name"),
  last_name: t("Family name"),
  group: t("Group"),
  daily_tokens: t("Daily cap"),
};
// In the order in which they are listed: what changes an account comes first.
const ACTIONS = {
  move: [t("to move"), "warn"],
  update: [t("to update"), "warn"],
  add: [t("to add"), "good"],
  keep: [t("unchanged")],
};
const ANSWERS = [
  ["", t("Choose…")],
  ["move", t("The same person: move them")],
  ["add", t("Another person: add them")],
];
const OPEN_UP_TO = 60;

export async function importRoster() {
  const chosen = await chooseFile();
  const imported = chosen && (await review(chosen));
  if (!imported) return null;
  const { created, updated, unchanged } = imported;
  const counts = { created: created.length, updated: updated.length, unchanged: unchanged.length };
  const summary = t("{created} added, {updated} updated, {unchanged} unchanged.", counts);
  await handOut(t("Roster imported"), summary, created, imported);
  return imported;
}

const post = (body, query) => api.post(`/users/import?${new URLSearchParams(query)}`, body).catch(listRows);

/** Give each row to mend a line of its own. */
function listRows(error) {
  if (!error.issues?.length) throw error;
  const rows = error.issues.map((issue) => t("{place}: {message}", { place: issue.path, message: issue.message }));
  throw new Error([t("Nothing was imported. Correct these rows:"), ...rows].join("\n"));
}

const isWorkbook = (file) => /\.xlsx?$/i.test(file?.name);

function chooseFile() {
  const savedAs = selectField("encoding", t("Saved as"), ENCODINGS);
  const picker = textField("file", t("File"), {
    type: "file",
    accept: ".xlsx,.csv,.tsv,.txt",
    hint: t("Excel (.xlsx) or CSV."),
    required: true,
    onchange: ({ target }) => showField(savedAs, !isWorkbook(target.files[0])),
  });
  const submit = async ({ encoding }) => {
    const [file] = picker.querySelector("input").files;
    const bytes = await file.arrayBuffer();
    const body = isWorkbook(file) ? bytes : decode(bytes, encoding, file);
    return { body, preview: await post(body, { preview: true }) };
  };
  return dialog(
    { title: t("Import a roster"), submit, submitLabel: t("Preview") },
    h(
      "p",
      t("One person a row, under a header. New users get a generated password, and existing ones keep theirs."),
    ),
    h("pre.said.mono", SAMPLES[language]),
    picker,
    savedAs,
  );
}

function decode(bytes, encoding, file) {
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error(
      t("{name} was not saved that way. Choose how it was saved, or save it from Excel as CSV UTF-8.", file),
    );
  }
}

function review({ body, preview: { columns, left_out, people, version } }) {
  const having = (action) => people.filter((person) => person.action === action);
  const namesakes = questions(having("ask"));
  const send = () => post(body, [["version", version], ...namesakes.answers()]);
  const places = left_out.join("; ");
  const meaning = ({ heading, field }) => badge(`${heading} → ${FIELDS[field] ?? t("ignored")}`, field && "accent");
  return outcomeOf(send, (submit) =>
    dialog(
      { title: t("Check the roster"), size: "wide", submit, submitLabel: t("Import") },
      h("p", t("Nothing has changed yet. This is how the columns were understood:")),
      h("div.row", columns.map(meaning)),
      places && notice("warn", t("Left out: {places}", { places })),
      namesakes.content,
      Object.keys(ACTIONS).map((action) => section(action, having(action))),
    ),
  );
}

/** One question for each name, and one that answers them all. */
function questions(people) {
  const ask = (name) => select(ANSWERS, "", { required: true, "aria-label": name });
  const controls = new Map(people.map(({ name }) => [name, ask(name)]));
  const answers = () => {
    const added = [...controls.keys()].filter((name) => controls.get(name).value === "add");
    if (added.length === controls.size) return added.length ? [["namesakes", "add"]] : [];
    return [["namesakes", "move"], ...added.map((name) => ["new", name])];
  };
  const onchange = ({ target }) => controls.forEach((control) => (control.value = target.value));
  const rowsOf = (name) => people.filter((person) => person.name === name);
  const columns = [
    { title: t("User name"), kind: "main", cell: (name) => name },
    { title: t("Group"), cell: (name) => rowsOf(name).map((person) => h("div", shown(person, "group"))) },
    { title: t("Who is it?"), cell: (name) => controls.get(name) },
  ];
  const content = people.length > 0 && [
    notice("warn", t("These names belong to users in other groups. Have they moved, or are these other people?")),
    controls.size > 1 && selectField("all", t("For all of them"), ANSWERS, { onchange }),
    h("div", table(columns, [...controls.keys()])), // on its own, the dialog would shrink it to nothing
  ];
  return { content, answers };
}

/** Long lists are drawn when they are opened. */
function section(action, people) {
  if (people.length === 0) return null;
  const hasCaps = people.some((person) => (person.daily_tokens ?? person.was?.daily_tokens ?? null) !== null);
  const columns = ["name", "display_name", "group", ...(hasCaps ? ["daily_tokens"] : [])].map((field) => ({
    title: FIELDS[field],
    kind: { name: "main", daily_tokens: "number" }[field],
    cell: (person) => shown(person, field),
  }));
  const [label, tone] = ACTIONS[action];
  const element = h("details.advanced", h("summary", badge(`${count(people.length)} ${label}`, tone)));
  element.addEventListener("toggle", () => element.append(table(columns, people)), { once: true });
  element.open = action !== "keep" && people.length <= OPEN_UP_TO;
  return element;
}

function shown(person, field) {
  const text = (value) => (typeof value === "number" ? count(value) : value || "–");
  const was = person.was?.[field];
  return was === undefined || was === person[field] ? text(person[field]) : `${text(was)} → ${text(person[field])}`;
}
