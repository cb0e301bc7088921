// The sources of an answer: their list below it, and the passage that a pressed number opens.

import { address, element, t } from "../page.js";

const REMOVED = t("removed");

function placeOf({ document, page }) {
  if (!document) return REMOVED;
  if (!page) return document;
  const isSlide = /\.pptx$/i.test(document);
  return `${document} · ${isSlide ? t("slide {page}", { page }) : t("page {page}", { page })}`;
}

export function showSources(message, sources) {
  message.querySelector(".sources")?.remove();
  message.onclick = null;
  if (!sources) return;
  const { conversation, turn, cited } = sources;
  const buttons = cited.map((each) =>
    element("button", { type: "button", className: "citation", value: each.number }, `[${each.number}] ${placeOf(each)}`),
  );
  message.append(element("nav", { className: "sources", ariaLabel: t("Sources") }, ...buttons));
  message.onclick = ({ target }) => {
    if (target.matches(".citation")) open({ conversation, turn, number: target.value });
  };
}

/** It is asked for now, since its document may have been removed while the page was open. */
async function open(query) {
  const close = element("button", { type: "button", ariaLabel: t("Close") }, "×");
  const title = element("h2", { id: "passage-title" }, `[${query.number}]`);
  const body = element("div", {}, element("header", {}, title, close));
  const dialog = element("dialog", { id: "passage" }, body);
  dialog.setAttribute("aria-labelledby", title.id);
  dialog.addEventListener("click", ({ target }) => [dialog, close].includes(target) && dialog.close());
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  try {
    const response = await fetch(address("project/passage", query));
    const passage = await response.json();
    if (!response.ok) return body.append(element("p", {}, passage.detail));
    title.append(` ${placeOf(passage)}`);
    body.append(...contentOf(passage, query).filter(Boolean));
  } catch {
    body.append(element("p", {}, t("The server cannot be reached. Try again.")));
  }
}

function contentOf({ document, heading, text, may_download }, query) {
  if (!document) return [element("p", {}, t("Its document has been removed or replaced."))];
  const link = { href: address("project/document", query), download: "" };
  return [
    heading && element("h3", {}, heading),
    element("blockquote", {}, text),
    may_download && element("a", link, t("Download the file")),
  ];
}
