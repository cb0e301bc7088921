// Chainlit's search shows only its first page of results. This adds the others below them, on request.

import { chatAddress, element, t } from "./page.js";

const send = window.fetch.bind(window);
const more = element("div", { id: "more-chats" });

function offerMore({ hasNextPage, endCursor }, target, options) {
  if (!hasNextPage) return;
  const button = element("button", { type: "button" }, t("More results"));
  button.onclick = async () => {
    const query = JSON.parse(options.body);
    query.pagination.cursor = endCursor;
    button.disabled = true;
    const response = await send(target, { ...options, body: JSON.stringify(query) }).catch(() => null);
    const page = response?.ok && (await response.json());
    button.disabled = false;
    if (!page || !button.isConnected) return;
    const links = page.data.map(({ id, name }) => element("a", { href: chatAddress(id) }, name));
    button.replaceWith(...links);
    links[0]?.focus();
    offerMore(page.pageInfo, target, options);
  };
  more.append(button);
}

// Chainlit's list would take Enter for its own selected row.
more.addEventListener("keydown", (event) => event.key === "Enter" && event.stopPropagation());

window.fetch = async (target, options) => {
  const isSearch = String(target).endsWith("/project/threads") && document.querySelector("[cmdk-list]");
  const response = await send(target, options);
  if (isSearch && response.ok) {
    const { pageInfo } = await response.clone().json();
    more.replaceChildren();
    offerMore(pageInfo, target, options);
    document.querySelector("[cmdk-list]")?.append(more);
  }
  return response;
};
