// Names for Chainlit's icon buttons, which a screen reader would call only "button".

import { language, onRender, t } from "./page.js";

const NAMES = Object.entries({
  "#sidebar-trigger-button, [data-sidebar=rail]": t("Show or hide the list of chats"),
  "#search-chats-button": t("Search chats"),
  "#new-chat-button": t("New chat"),
  "#thread-options": t("Rename or delete"),
  "#chat-profiles": t("Team"),
  "#theme-toggle": t("Theme"),
  "#user-nav-button": t("Account"),
  "#chat-input": t("Message"),
  "#chat-submit": t("Send"),
  "#stop-button": t("Stop"),
  "#upload-button, #upload-button-loading": t("Attach files"),
  "#attachments button": t("Remove the attachment"),
  ".step button:has(> .lucide-copy)": t("Copy"),
  "button:has(> .lucide-arrow-down)": t("Go to the end"),
  "button:has(> .lucide-eye, > .lucide-eye-off)": t("Show or hide the password"),
});

function label() {
  for (const [selector, name] of NAMES) {
    // React reuses an element for another button, as for Send and Stop.
    for (const control of document.querySelectorAll(selector)) if (control.ariaLabel !== name) control.ariaLabel = name;
  }
  for (const menu of document.querySelectorAll("#thread-options:not([role])")) {
    Object.assign(menu, { role: "button", tabIndex: 0 });
  }
}

// Once a frame is enough, however fast an answer streams.
let frame = null;
onRender(() => {
  frame ??= requestAnimationFrame(() => {
    frame = null;
    label();
  });
});

document.documentElement.lang = language;
