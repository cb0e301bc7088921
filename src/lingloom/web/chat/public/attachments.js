// Chainlit uploads a file as soon as it is chosen, dropped or pasted. Its message names it by the upload's id.

import { element, t } from "./page.js";
import { on } from "./socket.js";

const NOTICE_MS = 6000;
const notice = element("p", { id: "only-text", role: "alert" }, t("This chat takes only text."));
const { classList } = document.documentElement;
let timer;

on("team", ({ takes_files }) => classList.toggle("takes-files", takes_files));

/** Keep a paste or a drop from Chainlit, unless its files are wanted. */
function screen(event) {
  const data = event.clipboardData ?? event.dataTransfer;
  if (!data?.files.length) return;
  // Word and Excel put a picture of the copied text beside it.
  if (event.type === "paste" && data.getData("text/plain") && data.getData("text/html")) return event.stopPropagation();
  if (classList.contains("takes-files")) return;
  event.stopPropagation();
  event.preventDefault();
  document.getElementById("message-composer")?.prepend(notice);
  clearTimeout(timer);
  timer = setTimeout(() => notice.remove(), NOTICE_MS);
}
addEventListener("paste", screen, true);
addEventListener("drop", screen, true);

// The files of a refused message go back to the box with its text.
const uploaded = new Map();
const underWay = new Map();
const send = XMLHttpRequest.prototype.send;

XMLHttpRequest.prototype.send = function (body) {
  const file = body instanceof FormData && body.get("file");
  if (file) this.addEventListener("load", () => this.status === 200 && uploaded.set(JSON.parse(this.response).id, file));
  send.call(this, body);
};

on("client_message", ({ message, fileReferences }) => {
  underWay.set(message.id, fileReferences.map(({ id }) => uploaded.get(id)));
  uploaded.clear();
});

on("message_settled", ({ id, is_taken }) => {
  const clipboardData = new DataTransfer();
  for (const file of underWay.get(id) ?? []) clipboardData.items.add(file);
  underWay.delete(id);
  if (is_taken || !clipboardData.files.length) return;
  document.getElementById("chat-input")?.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
});
