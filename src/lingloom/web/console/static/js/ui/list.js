// Tables, and lists that the server searches and pages.

import { api } from "../lib/api.js";
import { debounced, fill, h, refill } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { latestOnly } from "../lib/live.js";
import { query, remember } from "../lib/router.js";
import { periodFields, select } from "./fields.js";
import { icon } from "./icons.js";
import { emptyState, iconButton, notice } from "./parts.js";
import { showError } from "./toast.js";

export const PAGE_SIZE = 25;
const FILTER_REFUSALS = ["invalid_period", "invalid_date", "group_not_found"];

/** A column is `{title, cell(item), kind}`. `kind` is number, actions or main. */
export function table(columns, items) {
  const heading = ({ title, kind }) =>
    h("th", { class: kind, scope: "col" }, title ?? h("span.unseen", t("Actions")));
  const row = (item) =>
    h(
      "tr",
      columns.map(({ title, cell, kind }) => h("td", { class: kind, "data-title": title }, cell(item))),
    );
  return h(
    "div.table-frame",
    h("table", h("thead", h("tr", columns.map(heading))), h("tbody", items.map(row))),
  );
}

/**
 * The `{items, total}` at an API path. A filter is `{name, label, options}`. `hasPeriod` adds two days.
 * Returns the element, which has `reload()`, and `filters()` for what is being asked.
 */
export async function list({ path, columns, empty, searchLabel, filters = [], hasPeriod }) {
  const given = query();
  const names = ["q", ...filters.map(({ name }) => name), ...(hasPeriod ? ["since", "until"] : [])];
  const wanted = Object.fromEntries(names.map((name) => [name, given[name] ?? ""]));
  let offset = Math.max(0, Number.parseInt(given.offset) || 0);
  const ask = () => api.get(path, { ...wanted, offset, limit: PAGE_SIZE }).catch(unlessOfFilters);
  const reload = latestOnly(ask, (reply) => (reply instanceof Error ? refuse(reply) : draw(reply)));

  /** Such a refusal is drawn in place of the rows, so that the filters can still be changed. */
  function unlessOfFilters(error) {
    if (!FILTER_REFUSALS.includes(error.code)) throw error;
    return error;
  }

  function refuse({ message }) {
    fill(body, h("div", { role: "alert" }, notice("bad", message)));
  }

  function draw({ items, total }) {
    if (!items.length && offset) return turnTo(Math.max(0, Math.ceil(total / PAGE_SIZE) - 1) * PAGE_SIZE);
    const isFiltered = Object.values(wanted).some(Boolean);
    tools.hidden = !total && !isFiltered;
    if (items.length) refill(body, table(columns, items), pager(offset, items.length, total, turnTo));
    else fill(body, emptyState(isFiltered ? noMatches() : empty));
  }

  function turnTo(newOffset) {
    offset = newOffset;
    if (element.isConnected) remember({ ...wanted, offset });
    return reload();
  }

  const restart = () => turnTo(0).catch(showError);
  const restartSoon = debounced(restart, 200);
  const setting = (name, then) => (event) => {
    wanted[name] = event.target.value;
    then();
  };
  const tools = h(
    "div.list-tools",
    searchBox(searchLabel, wanted.q, setting("q", restartSoon)),
    filters.map(({ name, label, options }) =>
      select([["", label], ...options], wanted[name], { "aria-label": label, onchange: setting(name, restart) }),
    ),
    hasPeriod && periodFields(wanted, (name) => setting(name, restart)),
  );
  const body = h("div");
  const element = Object.assign(h("section.card", tools, body), { reload, filters: () => wanted });
  await reload();
  return element;
}

export function searchBox(label, value, oninput) {
  const input = h("input", {
    type: "search",
    value,
    placeholder: label,
    "aria-label": label,
    maxlength: 200,
    oninput,
  });
  return h("div.search", icon("search"), input);
}

export function pager(offset, shown, total, turnTo, size = PAGE_SIZE) {
  const range = { first: count(offset + 1), last: count(offset + shown), total: count(total) };
  return h(
    "nav.pager",
    { "aria-label": t("Pages"), "data-repeats": true },
    h("span", { role: "status" }, t("{first}–{last} of {total}", range)),
    total > size && [
      iconButton("back", t("Previous page"), () => turnTo(Math.max(0, offset - size)), {
        disabled: !offset,
        "data-key": "previous",
      }),
      iconButton("forward", t("Next page"), () => turnTo(offset + size), {
        disabled: offset + shown >= total,
        "data-key": "next",
      }),
    ],
  );
}

export function noMatches() {
  return { symbol: "search", title: t("Nothing matches"), text: t("Try other words, or clear the filters.") };
}
