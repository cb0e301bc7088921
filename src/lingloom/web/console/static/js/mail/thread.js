// One thread: a page of its messages, and a reply. New mail appears by itself.

import { api } from "../lib/api.js";
import { fill, h, refill } from "../lib/dom.js";
import { t, term } from "../lib/i18n.js";
import { keepFresh, latestOnly } from "../lib/live.js";
import { guardLeaving, query, remember } from "../lib/router.js";
import { confirmed } from "../ui/dialog.js";
import { areaField } from "../ui/fields.js";
import { pager } from "../ui/list.js";
import { badge, button, notice, page } from "../ui/parts.js";
import { showError } from "../ui/toast.js";
import { ballot } from "./ballot.js";
import { letter, newKey } from "./letter.js";

const PAGE_SIZE = 50;
const TONES = { open: "accent", active: "accent", decided: "good", frozen: "warn" };

const stateOf = ({ status, message_count }) => `${status} ${message_count}`;

export const threadBadge = (status) => badge(term(status), TONES[status]);

export async function threadPage(thread, signal) {
  const given = query();
  let offset = /^\d{1,9}$/.test(given.offset) ? Number(given.offset) : null; // null follows the end
  const load = () => api.get("/mail/thread", { thread, offset, limit: PAGE_SIZE });
  let found = await load();
  let drawn = new Map();
  let polled;
  const { member } = found;
  const takesMail = () => !["closed", "frozen"].includes(found.thread.status);
  const reload = latestOnly(load, draw);

  function view(message) {
    const votes =
      message.message_type === "proposal" && ballot(message, { member, mayVote: takesMail, onVote: reload });
    return Object.assign(letter(message, found.thread.topic, votes), { votes });
  }

  /** Messages that stay are not touched, so that selections and the focus stay too. */
  function draw(latest) {
    found = latest;
    const keys = found.messages.map((message) => JSON.stringify(message));
    drawn = new Map(keys.map((key, index) => [key, drawn.get(key) ?? view(found.messages[index])]));
    const views = [...drawn.values()];
    for (const old of [...letters.children]) if (!views.includes(old)) old.remove();
    views.forEach(
      (each, index) =>
        letters.children[index] === each || letters.insertBefore(each, letters.children[index] ?? null),
    );
    const total = found.thread.message_count;
    pages.hidden = views.length >= total;
    refill(pages, pager(found.offset, views.length, total, turnTo, PAGE_SIZE));
    fill(status, threadBadge(found.thread.status));
    fill(
      warnings,
      found.warnings.map((text) => notice("warn", text)),
    ).hidden = !found.warnings.length;
    form.hidden = !takesMail();
    shut.hidden = takesMail();
    countVotes([...views, ...pinned]).catch(showError);
  }

  /** One at a time, since each count reads the whole thread. */
  async function countVotes(views) {
    for (const { votes } of views.toReversed()) if (votes && !signal.aborted) await votes.reload();
  }

  function turnTo(start) {
    offset = start + PAGE_SIZE >= found.thread.message_count ? null : start;
    remember({ offset: offset === null ? "" : String(offset) });
    return reload();
  }

  /** Each read leaves an audit row, so one change of the header is worth one read at most. */
  async function update() {
    const now = stateOf(await api.get("/mail/header", { thread }));
    if (now !== polled && now !== stateOf(found.thread)) await reload();
    polled = now;
  }

  const place = found.messages.findIndex(({ message_id }) => message_id === given.message);
  const isElsewhere = given.message && place < 0;
  const pinned = isElsewhere
    ? [view(await api.get("/mail/message", { thread, message: given.message }))]
    : [];
  const [letters, pages, status, warnings] = [
    h("div.stack.letters"),
    h("div.card.mail-pages"),
    h("span"),
    h("div.stack"),
  ];
  const form = replyForm(thread, member, () => turnTo(Infinity));
  const shut = notice("warn", t("This thread is closed or frozen, so it takes no mail."));
  draw(found);
  const sought = pinned[0] ?? letters.children[place];
  sought?.classList.add("sought");
  if (sought) setTimeout(() => sought.focus());

  const { topic, channel, participants } = found.thread;
  return page(
    {
      title: topic || thread,
      lead: `${channel} · ${participants.join(", ")}`,
      back: { path: "/mail", title: t("Mail") },
      actions: status,
    },
    keepFresh(update, signal, 2000),
    warnings,
    pinned,
    pages,
    letters,
    form,
    shut,
  );
}

function replyForm(thread, member, onSent) {
  const field = areaField("body", t("Reply as {member}", { member }), {
    hint: t("Ctrl+Enter sends it."),
    rows: 4,
  });
  const area = field.querySelector("textarea");
  let key = newKey();
  async function send() {
    const body = area.value;
    if (!body.trim()) return area.focus();
    await api.post("/mail/replies", { thread, body, key });
    if (area.value === body) area.value = "";
    key = newKey();
    await onSent();
  }
  const submit = button(t("Send"), send, { kind: "primary" });
  area.addEventListener("input", () => (key = newKey()));
  area.addEventListener(
    "keydown",
    (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit.click(),
  );
  guardLeaving(
    () => Boolean(area.value.trim()),
    () =>
      confirmed({
        title: t("Leave without sending?"),
        text: t("Your reply will be lost."),
        label: t("Leave"),
      }),
  );
  return h("section.card.padded", field, h("div.row", submit));
}
