// The calls that wait for a yes or no, oldest first. One that is answered stays in place until the page is left.

import { api } from "../lib/api.js";
import { fill, h, refill } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { keepFresh, latestOnly, onChange } from "../lib/live.js";
import { approvalView, recount } from "../turns/approval.js";
import { PAGE_SIZE, pager } from "../ui/list.js";
import { emptyState, page } from "../ui/parts.js";

export default async function approvals({ signal }) {
  const shown = new Map();
  const noteTotal = onChange(recount);
  const empty = emptyState({
    symbol: "check",
    title: t("Nothing waits for an approval"),
    text: t("When an agent calls a tool that acts, the call appears here."),
  });
  const inbox = h("div.stack");
  const pages = h("div");
  const showPages = onChange((...range) => refill(pages, pager(...range, turnTo)));
  let offset = 0;

  // The whole list is asked for, since a call that has moved to another page must not pass for answered.
  const update = latestOnly(() => api.get("/approvals"), draw);

  function draw({ items, total }) {
    while (offset && offset >= total) offset -= PAGE_SIZE;
    const wanted = items.slice(offset, offset + PAGE_SIZE);
    if (!shown.size) fill(inbox, !total && h("section.card", empty));
    for (const approval of wanted.filter(({ id }) => !shown.has(id))) {
      const view = inbox.appendChild(approvalView(approval, { withLink: true }));
      view.classList.add("card");
      shown.set(approval.id, view);
    }
    noteTotal(total);
    showPages(offset, wanted.length, total);
    pages.hidden = total <= PAGE_SIZE;
    const open = new Set(items.map(({ id }) => id));
    for (const [id, view] of shown) view.setOpen(open.has(id));
  }

  async function turnTo(newOffset) {
    offset = newOffset;
    shown.clear();
    await update();
    scrollTo(0, 0);
  }

  await update();
  const lead = t("An approval lets one call run once, with exactly these arguments.");
  return page({ title: t("Approvals"), lead }, keepFresh(update, signal), inbox, pages);
}
