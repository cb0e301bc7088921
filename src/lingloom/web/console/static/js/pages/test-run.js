// One run, by itself or side by side with another.

import { api, at } from "../lib/api.js";
import { fill, h, refill } from "../lib/dom.js";
import { count, duration, money } from "../lib/format.js";
import { language, t } from "../lib/i18n.js";
import { keepFresh, onChange } from "../lib/live.js";
import { go, query } from "../lib/router.js";
import { CHECKS } from "../tests/case.js";
import { changeBadges, pathOf, score, versionOf } from "../tests/runs.js";
import { select } from "../ui/fields.js";
import { list, table } from "../ui/list.js";
import { badge, button, link, notice, page } from "../ui/parts.js";

const CHANGES = { fixed: [t("Fixed"), "good"], broken: [t("Broken"), "bad"] };
const FAILURES = { ...CHECKS, answer: t("No answer"), judge: t("No verdict") };
const TOTALS = [
  { title: t("Run"), kind: "main", cell: (run) => `${run.id} · ${versionOf(run)}` },
  { title: t("Result"), cell: score },
  { title: t("Tokens"), kind: "number", cell: (run) => count(run.tokens) },
  { title: t("Cost"), kind: "number", cell: (run) => money(run.cost) },
  { title: t("Time in calls"), kind: "number", cell: (run) => duration(run.duration_ms) },
  { title: t("Calls bought"), kind: "number", cell: (run) => count(run.bought_calls) },
  { title: t("Calls reused"), kind: "number", cell: (run) => count(run.reused_calls) },
  { title: t("Paid now"), kind: "number", cell: (run) => money(run.bought_cost) },
];

export default async function testRun({ params: { id }, signal }) {
  const load = () => api.get(at`/test-runs/${id}`, { against: query().against });
  const first = await load();
  const { run, against } = first;
  const [siblings, rows] = await Promise.all([
    api.get("/test-runs", { team: run.team, q: run.set_name }),
    results(run, against),
  ]);
  const summary = h("div.stack");
  let shown;
  const draw = onChange((now) => {
    refill(summary, overview(now));
    if (shown) rows.reload().catch(() => null); // `keepFresh` reports a server that is away
    shown = now;
  });
  draw(first);
  const isOver = () => [shown.run, shown.against].every((each) => !each || each.status === "done");
  const trouble = keepFresh(async () => isOver() || draw(await load()), signal, 1000);
  const others = siblings.items.filter((each) => each.id !== run.id);
  const choice = select(
    [["", t("nothing")], ...others.map((each) => [each.id, `${each.id} · ${versionOf(each)}`])],
    against?.id,
    { onchange: ({ target }) => go(pathOf(run, target.value && { id: target.value })) },
  );
  return page(
    {
      title: `${run.set_name} · ${versionOf(run)}`,
      lead: [link(at`/teams/${run.team}`, run.team), ` · ${run.date} · ${run.started_by}`],
      back: run.set_id
        ? { path: `/test-sets/${run.set_id}`, title: run.set_name }
        : { path: "/test-sets", title: t("Test sets") },
      actions: h("label.row.soft", t("compared with"), choice),
    },
    trouble,
    summary,
    rows,
  );
}

function overview({ run, against, changes }) {
  const both = [against, run].filter(Boolean);
  const running = both.find(({ status }) => status === "running");
  const stopped = !running && both.find(({ status }) => status === "stopped");
  const stop = () => api.post(`/test-runs/${running.id}/stop`);
  return [
    running &&
      h(
        "div.row",
        h("progress", { max: running.total, value: running.total - running.left, "aria-label": t("Cases") }),
        button(t("Stop"), stop, { kind: "small", symbol: "stop", "data-key": "stop" }),
      ),
    stopped && notice("warn", t("This run is not finished. Start it again in the same way to go on."), ` ${stopped.stopped}`),
    h("section.card", table(TOTALS, both)),
    h(
      "p.row",
      changes && changeBadges(changes),
      h("small.soft", t("Tokens, cost and time count a reused call as it was when it was bought.")),
    ),
  ];
}

function results(run, against) {
  const options = [
    ["failed", t("Failed")],
    ["passed", t("Passed")],
    ...Object.entries(against ? CHANGES : {}).map(([change, [label]]) => [change, label]),
  ];
  return list({
    path: `/test-runs/${run.id}${against ? `/against/${against.id}` : ""}/cases`,
    searchLabel: t("Search cases"),
    filters: [{ name: "only", label: t("All cases"), options }],
    empty: { symbol: "play", title: t("No results yet") },
    columns: [
      { title: t("Case"), kind: "side", cell: heading },
      against && { title: versionOf(against), kind: "side", cell: (each) => each.against && answer(each.against) },
      { title: versionOf(run), kind: "side", cell: answer },
    ].filter(Boolean),
  });
}

function heading({ number, name, input, change, has_checks }) {
  return h(
    "div.result",
    h("p.row", h("strong", `${number}. ${name}`), change in CHANGES && badge(...CHANGES[change]), !has_checks && badge(t("no checks"), "warn")),
    h("p.prose", input),
  );
}

function answer(result) {
  // `got` is always English, and for these two it is the cause of a failed turn.
  const isWorded = (check) => language !== "en" && ["answer", "judge"].includes(check);
  const failed = ({ check, expected, got, message }) =>
    h("p.unmet", isWorded(check) ? message : `${FAILURES[check]}: ${[expected, got].filter(Boolean).join(" ≠ ")}`);
  const figures = [result.node, t("{count} tokens", { count: count(result.tokens) }), result.cost > 0 && money(result.cost), duration(result.duration_ms), result.limit];
  const { verdict } = result;
  return h(
    "div.result",
    h("p.row", result.passed ? badge(t("Passed"), "good") : badge(t("Failed"), "bad"), h("small.soft", figures.filter(Boolean).join(" · "))),
    h("p.prose", result.answer),
    result.failures.filter(({ check }) => check !== "rubric").map(failed),
    verdict && h("p", { class: verdict.passed ? "soft" : "unmet" }, t("A model's verdict ({agent}): {reason}", verdict)),
    result.steps.length > 0 && steps(result.steps),
  );
}

function steps(items) {
  const step = ({ node, tool, arguments: given, reused, text }) =>
    h(
      "li",
      h("p.row", h("strong", tool ? `${tool} ${JSON.stringify(given)}` : node), reused && badge(t("reused"))),
      h("p.prose.soft", text),
    );
  const body = h("ol");
  return h("details", { ontoggle: () => fill(body, items.map(step)) }, h("summary", t("Steps")), body);
}
