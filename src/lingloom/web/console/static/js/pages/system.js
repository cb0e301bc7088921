// The health of the server that answers.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { refresh, ROOT } from "../lib/router.js";
import { button, card, facts, linkButton, page } from "../ui/parts.js";

const DATABASES = { sqlite: "SQLite", postgresql: "PostgreSQL" };
const NEARLY_FULL = 0.9;

export default async function system() {
  const [{ cpu, memory, disk, database, ...server }, { counts }] = await Promise.all([
    api.get("/system"),
    api.get("/bootstrap"),
  ]);
  const actions = [
    linkButton(t("Admin API"), `${ROOT}/system/api`),
    button(t("Refresh"), refresh, { symbol: "history" }),
  ];
  const about = [
    [t("Version"), `Lingloom ${server.version}`],
    [t("Runs on"), `Python ${server.python}, ${server.platform}`],
    [t("Uptime"), duration(server.uptime_seconds * 1000)],
    [t("Memory of this process"), bytes(memory.process)],
  ];
  const storage = [
    [t("Kind"), `${DATABASES[database.kind]} ${database.version}`],
    [t("Size"), bytes(database.size)],
    [t("Latency"), `${database.latency_ms} ms`],
    [t("Pool in use"), `${database.pool.in_use} / ${database.pool.size}`],
  ];
  const labels = {
    connections: t("Connections"),
    agents: t("Agents"),
    teams: t("Teams"),
    users: t("Users"),
    conversations: t("Conversations"),
  };
  return page(
    {
      title: t("System"),
      lead: t("The server that answered this request, and the database that all share."),
      actions,
    },
    h(
      "div.columns",
      card(t("Server"), facts(about)),
      card(t("Database"), facts(storage)),
      card(
        t("Machine"),
        gauge(t("CPU load"), { used: cpu.load, total: cpu.cores }, (value) => +value.toFixed(2)),
        gauge(t("Memory"), memory, bytes),
        gauge(t("Disk"), disk, bytes),
      ),
      card(t("Contents"), facts(Object.entries(labels).map(([name, label]) => [label, count(counts[name])]))),
    ),
  );
}

function gauge(label, { used, total }, format) {
  const bar = h("progress", {
    class: used > total * NEARLY_FULL && "warn",
    value: used,
    max: total,
    "aria-label": label,
  });
  return h("div", facts([[label, `${format(used)} / ${format(total)}`]]), bar);
}
