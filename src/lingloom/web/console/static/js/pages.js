// Every page. To add one, write `pages/MODULE.js`, add a line here, and put its Chinese in `zh.json`.
//
// A module's default export takes `{params, signal}` and resolves to the page's element. `params` holds the
// path's `:parts`, and `signal` is aborted when the page is left. A line with a title is in the menu.
// A page is for admins alone, unless it says `forManagers`.

import { t } from "./lib/i18n.js";

export const PAGES = [
  { path: "", module: "dashboard", title: t("Dashboard"), symbol: "dashboard" },
  {
    path: "connections",
    module: "connections",
    title: t("Connections"),
    symbol: "plug",
    section: t("Build"),
  },
  { path: "toolsets", module: "toolsets", title: t("Toolsets"), symbol: "tool", section: t("Build") },
  { path: "knowledge", module: "knowledge", title: t("Knowledge"), symbol: "book", section: t("Build") },
  { path: "agents", module: "agents", title: t("Agents"), symbol: "agent", section: t("Build") },
  { path: "teams", module: "teams", title: t("Teams"), symbol: "team", section: t("Build") },
  { path: "teams/:name", module: "editor" },
  { path: "teams/:name/revisions", module: "revisions" },
  { path: "test-sets", module: "test-sets", title: t("Test sets"), symbol: "flask", section: t("Build") },
  { path: "test-sets/:id", module: "test-set" },
  { path: "test-runs/:id", module: "test-run" },
  {
    path: "conversations",
    module: "conversations",
    title: t("Conversations"),
    symbol: "chat",
    section: t("Observe"),
    forManagers: true,
  },
  { path: "conversations/:id", module: "conversation", forManagers: true },
  {
    path: "feedback",
    module: "feedback",
    title: t("Feedback"),
    symbol: "thumb",
    section: t("Observe"),
    forManagers: true,
  },
  { path: "approvals", module: "approvals", title: t("Approvals"), symbol: "check", section: t("Observe") },
  { path: "mail", module: "mail", title: t("Mail"), symbol: "mail", section: t("Observe") },
  { path: "work", module: "work", title: t("Work"), symbol: "layout", section: t("Observe") },
  { path: "usage", module: "usage", title: t("Usage"), symbol: "chart", section: t("Observe"), forManagers: true },
  { path: "users", module: "users", title: t("Users"), symbol: "users", section: t("Manage"), forManagers: true },
  { path: "keys", module: "keys", title: t("Keys"), symbol: "key", section: t("Manage") },
  { path: "caps", module: "caps", title: t("Caps"), symbol: "lock", section: t("Manage") },
  { path: "audit", module: "audit", title: t("Audit"), symbol: "audit", section: t("Manage") },
  { path: "system", module: "system", title: t("System"), symbol: "server", section: t("Manage") },
  { path: "system/api", module: "reference" },
];
