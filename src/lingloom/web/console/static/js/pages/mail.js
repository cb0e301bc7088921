// The mailbox: its threads, a search of its messages, or the one thread that the address names.

import { api, at } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { t, term } from "../lib/i18n.js";
import { go, query } from "../lib/router.js";
import { provenance, sentAt } from "../mail/letter.js";
import { threadBadge, threadPage } from "../mail/thread.js";
import { list } from "../ui/list.js";
import { link, page, titled } from "../ui/parts.js";

const STATUSES = ["open", "active", "decided", "frozen", "closed"];

export default async function mail({ signal }) {
  const { thread, view } = query();
  if (thread) return threadPage(thread, signal);
  return view === "search" ? searchPage() : threadsPage();
}

async function threadsPage() {
  const { root, threads, messages, channels, members } = await api.get("/mail");
  const same = (names) => names.map((name) => [name, name]);
  const rows = await list({
    path: "/mail/threads",
    searchLabel: t("Search all messages"),
    filters: [
      { name: "channel", label: t("All channels"), options: same(channels) },
      { name: "status", label: t("Any status"), options: STATUSES.map((status) => [status, term(status)]) },
      { name: "member", label: t("Any member"), options: same(members) },
    ],
    empty: {
      symbol: "mail",
      title: t("No mail yet"),
      text: t("Start a thread with lingloom discuss or lingmessage send. The mailbox is {root}.", { root }),
    },
    columns: [
      {
        title: t("Thread"),
        kind: "main",
        cell: ({ thread_id, topic, participants }) =>
          titled(link(at`/mail?thread=${thread_id}`, topic || thread_id), participants.join(", ")),
      },
      { title: t("Channel"), cell: ({ channel }) => channel },
      { title: t("Status"), cell: ({ status }) => threadBadge(status) },
      { title: t("Messages"), kind: "number", cell: ({ message_count }) => count(message_count) },
      { title: t("Updated"), cell: ({ updated_at }) => h("span.soft", sentAt(updated_at)) },
    ],
  });
  searchOnEnter(rows.querySelector(".search"));
  const totals = { threads: count(threads), messages: count(messages) };
  const lead = t(
    "Where agents and people discuss and vote. Threads: {threads}. Messages: {messages}.",
    totals,
  );
  return page({ title: t("Mail"), lead }, rows);
}

/** A search finds messages, not threads, so this box leads to their list and leaves its own alone. */
function searchOnEnter(box) {
  const input = box.querySelector("input");
  box.addEventListener("input", (event) => event.stopPropagation(), true);
  input.addEventListener("keydown", ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing && input.value.trim()) go(at`/mail?view=search&q=${input.value}`);
  });
  box.append(h("kbd.search-key", { "aria-hidden": "true" }, "Enter"));
}

async function searchPage() {
  const rows = await list({
    path: "/mail/search",
    searchLabel: t("Search all messages"),
    empty: {
      symbol: "search",
      title: t("Search all messages"),
      text: t("Every word must be in the message."),
    },
    columns: [
      {
        title: t("Message"),
        kind: "main",
        cell: ({ thread_id, message_id, subject, body }) =>
          titled(link(at`/mail?thread=${thread_id}&message=${message_id}`, subject || message_id), body),
      },
      { title: t("Sender"), cell: ({ sender }) => sender },
      { title: t("Source"), cell: provenance },
      { title: t("Time"), cell: ({ timestamp }) => h("span.soft", sentAt(timestamp)) },
    ],
  });
  rows.classList.add("mail-search");
  return page({ title: t("Search"), back: { path: "/mail", title: t("Mail") } }, rows);
}
