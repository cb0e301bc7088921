// Our own controls beside a turn's message and under its answer. An entry's `metadata.turn` says whose it is.

import { address, element, onRender, t } from "../page.js";
import { on } from "../socket.js";

/** By the type of an entry: where in Chainlit's element the buttons go, and where the forms do. */
const PLACES = {
  assistant_message: { buttons: ".ai-message > .flex-col > .flex-wrap > :first-child", forms: ".ai-message > .flex-col" },
  user_message: { buttons: ".group > .bg-accent", forms: ":scope > .flex-col" },
};
const makers = [];
/** By the entry's id. They are made once, so an open form outlasts Chainlit's renders. */
const controls = new Map();
let chat = {};

/** `make(turn)` returns the `buttons` and `forms` to add to each entry of this type. */
export const addControls = (type, make) => makers.push({ type, make });

function note({ id, type, output, metadata }) {
  if (!metadata?.turn) return;
  if (metadata.turn.conversation !== chat.id) enter(metadata.turn.conversation, metadata.turn.revision);
  drop(id);
  const turn = { ...metadata.turn, text: output, isOfOtherRevision: metadata.turn.revision !== chat.revision };
  const made = makers.filter((maker) => maker.type === type).map(({ make }) => make(turn));
  const part = (name) => element("div", { className: `turn-${name}` }, ...made.flatMap((each) => each[name] ?? []));
  controls.set(id, { type, buttons: part("buttons"), forms: part("forms") });
}

function drop(id) {
  for (const name of ["buttons", "forms"]) controls.get(id)?.[name].remove();
  controls.delete(id);
}

/** Entries of different chats share ids. */
function enter(id, revision) {
  [...controls.keys()].forEach(drop);
  chat = { id, revision };
}

function place() {
  for (const [id, { type, buttons, forms }] of controls) {
    if (buttons.isConnected && forms.isConnected) continue;
    const entry = document.getElementById(`step-${id}`);
    const neighbour = entry?.querySelector(PLACES[type].buttons);
    neighbour?.after(buttons);
    if (neighbour) entry.querySelector(PLACES[type].forms).append(forms);
  }
}

on("resume_thread", ({ id, revision, steps }) => {
  enter(id, revision);
  steps.forEach(note);
  place();
});
on("new_message", (entry) => {
  note(entry);
  place();
});
on("delete_message", ({ id }) => drop(id));
onRender(place);

export function iconButton(name, label, onclick) {
  return element("button", { type: "button", className: `icon ${name}`, ariaLabel: label, title: label, onclick });
}

/** Call one of the chat's routes. A failure is thrown in words that the user can be shown. */
export async function request(method, path, query, body) {
  const sent = body && { headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(address(path, query), { method, ...sent }).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (response?.ok) return reply;
  throw new Error(reply?.detail ?? t("The server cannot be reached. Try again."));
}

/** A line that says how some work went. `during(work)` runs one at a time, and shows what it returns or throws. */
export function statusLine() {
  const line = element("p", { role: "status" });
  let last = Promise.resolve();
  async function run(work) {
    line.textContent = line.className = "";
    try {
      line.textContent = (await work()) ?? "";
    } catch (error) {
      Object.assign(line, { textContent: error.message, className: "failed" });
    }
  }
  return { line, during: (work) => (last = last.then(() => run(work))) };
}
