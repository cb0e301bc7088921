// Tokens and cost, by user, key, team or day.

import { address, api } from "../lib/api.js";
import { debounced, h, refill } from "../lib/dom.js";
import { count, money } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { latestOnly } from "../lib/live.js";
import { query, remember } from "../lib/router.js";
import { pager, searchBox, table } from "../ui/list.js";
import { emptyState, figures, linkButton, page, segmented } from "../ui/parts.js";
import { showError } from "../ui/toast.js";

const GROUPINGS = { user: t("User"), key: t("Key"), team: t("Team"), day: t("Day") };
const ROWS_A_PAGE = 50;

const daysAgo = (days) => new Date(Date.now() - days * 86_400_000).toISOString().slice(0, 10);

export default async function usage() {
  const { by = "user", since = daysAgo(29), until = daysAgo(0) } = query();
  const wanted = { by, since, until };
  const csv = linkButton("CSV", "", { symbol: "download", download: true });
  const [totals, body] = [h("div"), h("div")];
  const shown = { q: "", offset: 0 };
  const load = latestOnly(() => api.get("/usage", { ...wanted, ...shown, limit: ROWS_A_PAGE }), draw);

  function draw(report) {
    const { rows, matches } = report;
    const text = t("Choose other days, or ask a team something. Costs need prices on the agents.");
    csv.href = address("/usage.csv", wanted);
    refill(totals, totalsOf(report.total));
    refill(
      body,
      rows.length
        ? [table(columns(report), rows), pager(shown.offset, rows.length, matches, turnTo, ROWS_A_PAGE)]
        : emptyState({ symbol: "chart", title: t("No usage to show"), text }),
    );
  }

  function turnTo(offset) {
    shown.offset = offset;
    return load().catch(showError);
  }

  const change = (name, value) => {
    wanted[name] = value;
    remember(wanted);
    return turnTo(0);
  };
  const day = (name, label) =>
    h("input", {
      type: "date",
      value: wanted[name],
      "aria-label": label,
      onchange: ({ target }) => change(name, target.value),
    });
  const restartSoon = debounced(() => turnTo(0), 200);
  const find = ({ target }) => {
    shown.q = target.value;
    restartSoon();
  };
  await load();
  const tools = h(
    "div.list-tools",
    segmented(t("Group by"), Object.entries(GROUPINGS), by, (value) => change("by", value)),
    searchBox(t("Search"), "", find),
    h("div.row", day("since", t("From")), "–", day("until", t("To"))),
  );
  const lead = t("Days are in UTC. Costs come from the prices on your agents.");
  return page({ title: t("Usage"), lead, actions: csv }, totals, h("section.card", tools, body));
}

function totalsOf(total) {
  return figures([
    [t("Turns"), count(total.turns)],
    [t("Input tokens"), count(total.input_tokens)],
    [t("Output tokens"), count(total.output_tokens)],
    [t("Cost"), money(total.cost)],
  ]);
}

function columns({ by, most_tokens }) {
  const max = most_tokens || 1;
  const number = (title, field, format = count) => ({
    title,
    kind: "number",
    cell: (row) => format(row[field]),
  });
  return [
    { title: GROUPINGS[by], cell: ({ name }) => h("strong", name) },
    {
      title: t("Tokens"),
      cell: ({ tokens }) => h("progress", { max, value: tokens, "aria-label": count(tokens) }),
    },
    number(t("Turns"), "turns"),
    number(t("Failures"), "failures"),
    number(t("Input"), "input_tokens"),
    number(t("Output"), "output_tokens"),
    number(t("Cost"), "cost", money),
  ];
}
