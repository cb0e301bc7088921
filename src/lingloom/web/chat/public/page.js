// What the scripts that add to Chainlit's page share.

const ROOT = new URL("..", import.meta.url);

/** The address of one of the chat's routes, wherever the chat is served. */
export function address(path, query = {}) {
  return Object.assign(new URL(path, ROOT), { search: new URLSearchParams(query) }).href;
}

/** The id of the chat that is shown, or "" for a new one. */
export const shownChat = () => decodeURIComponent(location.pathname.match(/\/thread\/(.+)/)?.[1] ?? "");

export const chatAddress = (id) => address(`thread/${encodeURIComponent(id)}`);

export const language = navigator.language.startsWith("zh") ? "zh" : "en";

const catalog = language === "en" ? {} : JSON.parse(document.getElementById("zh").textContent);

/** Translate a text, and put `values` in place of the names in braces. */
export const t = (text, values = {}) => (catalog[text] ?? text).replace(/\{(\w+)\}/g, (_, name) => values[name]);

/** Strings among the children stay text. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** Call `update` whenever Chainlit has added or removed elements. It must come to rest. */
export function onRender(update) {
  new MutationObserver(update).observe(document.body, { childList: true, subtree: true });
}
