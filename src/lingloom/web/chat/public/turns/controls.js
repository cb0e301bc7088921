// Our own controls beside a turn's message and under its answer. An entry's `metadata.turn` says whose it is.

import { address, element, onRender, t } from "../page.js";
import { on } from "../socket.js";

/** By the type of an entry: where in Chainlit's element the buttons go, and where the forms do. */
const PLACES = {
  assistant_message: { buttons: ".ai-message > .flex-col > .flex-wrap > :first-child", forms: ".ai-message > .flex-col" },
  user_message: { buttons: ".group > .bg-accent", forms: ":scope > .flex-col" },
};
const makers = [];
/** Made once, so a form and its request outlast renders and new sockets. Keyed by turn, as those change entries' ids. */
const controls = new Map();
let chat = {};

/** `make(turn)` returns the `buttons` and `forms` to add to each entry of this type, and may give a `refresh`. */
export const addControls = (type, make) => makers.push({ type, make });

function note({ id, type, output, metadata }) {
  if (!metadata?.turn) return;
  if (metadata.turn.conversation !== chat.id) enter(metadata.turn.conversation, metadata.turn.revision);
  const turn = { ...metadata.turn, text: output, isOfOtherRevision: metadata.turn.revision !== chat.revision };
  const key = `${type}/${turn.turn}`;
  if (controls.get(key)?.source !== JSON.stringify(turn)) create(key, type, turn);
  controls.get(key).id = id;
  for (const each of controls.get(key).made) each.refresh?.();
}

function create(key, type, turn) {
  drop(key);
  const made = makers.filter((maker) => maker.type === type).map(({ make }) => make(turn));
  const part = (name) => element("div", { className: `turn-${name}` }, ...made.flatMap((each) => each[name] ?? []));
  controls.set(key, { type, source: JSON.stringify(turn), made, buttons: part("buttons"), forms: part("forms") });
}

function drop(key) {
  for (const name of ["buttons", "forms"]) controls.get(key)?.[name].remove();
  controls.delete(key);
}

/** Different chats share the numbers of their turns. */
function enter(id, revision) {
  if (id !== chat.id) [...controls.keys()].forEach(drop);
  chat = { id, revision };
}

function place() {
  for (const { id, type, buttons, forms } of controls.values()) {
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
on("delete_message", ({ id }) => controls.forEach((each, key) => each.id === id && drop(key)));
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

/**
 * A line that says how some work went. `during(work)` runs one at a time, and shows what it returns or throws.
 * `quietly(work)` waits in the same queue, and leaves the line as it is.
 */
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
  const quietly = (work) => (last = last.then(work));
  return { line, quietly, during: (work) => quietly(() => run(work)) };
}
