// The form under a thread. A page with an unsent reply is not left unasked.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { guardLeaving } from "../lib/router.js";
import { confirmed } from "../ui/dialog.js";
import { areaField } from "../ui/fields.js";
import { button } from "../ui/parts.js";
import { newKey } from "./letter.js";

export function replyForm(thread, member, onSent) {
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
