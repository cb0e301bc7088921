// Regenerating an answer, editing a message, and going on with a team's newer revision. Each opens a fork.

import { draftOf, keep } from "../drafts.js";
import { chatAddress, element, onRender, shownChat, t } from "../page.js";
import { on } from "../socket.js";
import { addControls, iconButton, request, statusLine } from "./controls.js";
import { textForm } from "./textform.js";

/** By request, its fork's id. A repeat, as after a double click or a lost reply, finds the same fork. */
const ids = new Map();
addEventListener("pageshow", () => ids.clear());

async function openFork(kind, conversation, body, onMade = () => {}) {
  const key = JSON.stringify([kind, conversation, body]);
  if (!ids.has(key)) ids.set(key, crypto.getRandomValues(new BigUint64Array(1))[0].toString(16));
  const id = ids.get(key);
  await request("POST", `project/fork/${kind}`, { conversation, new_id: id }, body);
  onMade();
  keep(id, draftOf(conversation) || draftOf(id));
  keep(conversation, "");
  location.assign(chatAddress(id));
}

addControls("assistant_message", ({ conversation, turn, may_repeat }) => {
  const { line, during } = statusLine();
  const regenerate = () => during(() => openFork("again", conversation, { turn }));
  const button = iconButton("regenerate", t("Regenerate"), regenerate);
  return may_repeat ? { buttons: [button], forms: [line] } : {};
});

addControls("user_message", ({ conversation, turn, may_repeat, text }) => {
  const { line, during } = statusLine();
  const edit = textForm({
    name: "edit",
    key: `${conversation}#edit/${turn}`,
    label: t("Edited message"),
    submitLabel: t("Send in a copy of this chat"),
    submit: (edited) => during(() => openFork("again", conversation, { turn, text: edited }, edit.done)),
  });
  const button = iconButton("edit", t("Edit"), () => edit.open(text));
  return { buttons: may_repeat ? [button] : [], forms: [edit.form, line] };
});

const notices = element("div", { id: "fork-notices", className: "turn-forms" });
let noticed = {};

/** Asked again after each turn, so that a correction also reaches a chat that stays open. */
async function refreshNotices() {
  const conversation = shownChat();
  const found = conversation && (await request("GET", "project/fork", { conversation }).catch(() => null));
  const state = JSON.stringify(found);
  if (!found || (noticed.conversation === conversation && noticed.state === state)) return;
  noticed = { conversation, state };
  notices.replaceChildren(...(found.original ? [linkTo(found.original)] : []), ...(found.is_outdated ? offer(conversation) : []));
  placeNotices();
}

function linkTo({ id, title }) {
  const link = element("a", { href: chatAddress(id) }, title);
  return element("p", { className: "original" }, t("This is a copy. The original: "), link);
}

function offer(conversation) {
  const { line, during } = statusLine();
  const onclick = () => during(() => openFork("latest", conversation));
  const button = element("button", { type: "button", onclick }, t("Go on with the current version"));
  return [element("p", {}, t("This team has changed since the chat began. "), button), line];
}

function placeNotices() {
  if (noticed.conversation !== shownChat()) notices.remove();
  else if (!notices.isConnected) document.getElementById("message-composer")?.before(notices);
}

on("resume_thread", refreshNotices);
on("task_end", refreshNotices);
addEventListener("focus", refreshNotices);
onRender(placeNotices);
