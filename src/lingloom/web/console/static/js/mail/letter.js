// One message. Its text is shown as it was written, never as markup.

import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { t, term } from "../lib/i18n.js";
import { badge, button } from "../ui/parts.js";

const TYPE_TONES = { proposal: "accent", decision: "good", question: "warn", vote: "teal" };
const SIGNATURES = {
  valid: [t("signature valid"), "good"],
  invalid: [t("signature invalid"), "bad"],
  no_key: [t("signature unchecked: no key"), "warn"],
  unsigned: [t("unsigned")],
};

/** Other programs write times too, and not all can be read. */
export const sentAt = (time) => (Number.isNaN(Date.parse(time)) ? time : when(time));

/** Lets the server tell a repeated request from a new message. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export const provenance = ({ source_type, signature_status, is_persona }) =>
  h(
    "span",
    is_persona && badge(t("written by a model"), "warn"),
    badge(term(source_type), source_type === "verified" && "good"),
    badge(...SIGNATURES[signature_status]),
  );

export function letter(message, topic, ...extras) {
  const { thread_id, message_id, sender, sender_name, recipient, message_type, subject } = message;
  const body = h("p.prose", message.body);
  const showAll = async () => {
    fill(body, (await api.get("/mail/message", { thread: thread_id, message: message_id })).body);
    more.remove();
  };
  const more = message.is_cut && button(t("Show all of it"), showAll, { kind: "small" });
  const isSaidElsewhere =
    message_type === "vote" || [topic, `Re: ${topic}`].includes(subject) || message.body.startsWith(subject);
  return h(
    "article.card.padded.letter",
    { class: message_type === "proposal" && "proposal", tabindex: -1, "aria-label": `${sender}: ${subject}` },
    h(
      "header.row",
      h("span.avatar", { "aria-hidden": "true" }, [...sender_name][0]),
      h("strong", sender),
      sender_name !== sender && h("small", sender_name),
      recipient !== "all" && h("small", t("to {recipient}", { recipient })),
      !["open", "reply"].includes(message_type) && badge(term(message_type), TYPE_TONES[message_type]),
      h("small.apart", sentAt(message.timestamp)),
      h("span", { title: message.source_trace }, provenance(message)),
    ),
    !isSaidElsewhere && h("h2", subject),
    body,
    more,
    extras,
  );
}
