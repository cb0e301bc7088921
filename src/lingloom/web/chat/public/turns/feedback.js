// A thumb under each answer. It is stored as it is pressed, and a comment can follow.

import { t } from "../page.js";
import { on } from "../socket.js";
import { addControls, iconButton, request, statusLine } from "./controls.js";
import { textForm } from "./textform.js";

const PATH = "project/feedback";
const LABELS = { up: t("Good answer"), down: t("Bad answer") };

/** The shown chat's ratings by turn, or the promise of them. */
let stored;
on("first_interaction", ({ interaction, thread_id }) => {
  stored = interaction === "message" ? {} : request("GET", PATH, { conversation: thread_id }).catch(() => ({}));
});

addControls("assistant_message", ({ conversation, turn, isOfOtherRevision }) => {
  if (isOfOtherRevision) return {};
  const query = { conversation, turn };
  const { line, during, quietly } = statusLine();
  const thumbs = Object.entries(LABELS).map(([thumb, label]) =>
    Object.assign(iconButton(`thumb-${thumb}`, label, () => during(() => press(thumb))), { value: thumb }),
  );
  const reopen = iconButton("comment", t("Comment"), () => comment.open(rating.comment));
  const comment = textForm({
    name: "comment",
    key: `${conversation}#comment/${turn}`,
    label: t("Add a comment (optional). Staff can read it."),
    submitLabel: t("Send comment"),
    submit: (text) => during(() => send(text)),
  });
  let rating, ratings;

  async function show(now) {
    rating = (await ratings)[turn] = now;
    for (const button of thumbs) button.ariaPressed = button.value === rating?.thumb;
    reopen.hidden = !rating;
  }

  async function press(thumb) {
    if (thumb !== rating?.thumb) {
      await show(await request("PUT", PATH, query, { thumb }));
      return comment.open(rating.comment);
    }
    if (rating.comment && !confirm(t("Remove your thumb and your comment?"))) return;
    await show(await request("DELETE", PATH, query));
    comment.close();
  }

  async function send(text) {
    if (!rating) throw new Error(t("Choose a thumb first."));
    await show(await request("PUT", PATH, query, { thumb: rating.thumb, comment: text }));
    comment.done();
    return t("Thank you. Your feedback is saved.");
  }

  function refresh() {
    ratings = stored;
    quietly(async () => show((await ratings)[turn]));
  }

  reopen.hidden = true;
  return { buttons: [...thumbs, reopen], forms: [comment.form, line], refresh };
});
