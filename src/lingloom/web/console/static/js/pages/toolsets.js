// Toolsets: where tools come from.

import { api, at } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { effectBadge, effectCounts } from "../tools/effects.js";
import { rulesEditor } from "../tools/rules.js";
import { confirmDeletion, dialog } from "../ui/dialog.js";
import { confirmTokenLoss, editDialog, load } from "../ui/editing.js";
import {
  advanced,
  checkField,
  choiceField,
  jsonField,
  nameField,
  numberField,
  showField,
  textField,
} from "../ui/fields.js";
import { list, table } from "../ui/list.js";
import { button, iconButton, notice, page, textButton, titled } from "../ui/parts.js";
import { toast } from "../ui/toast.js";

const KIND_NAMES = { mcp: "MCP", openapi: "OpenAPI", python: "Python" };
const ADDRESS_KEYS = ["kind", "url", "spec", "base_url"];
const REMOTE_KINDS = [
  ["mcp", KIND_NAMES.mcp, t("A server on streamable HTTP")],
  ["openapi", KIND_NAMES.openapi, t("A web service with a description in JSON or YAML")],
];

export default async function toolsets() {
  // A form starts from the toolset as it stands now, which may be newer than the list.
  const opening = (form) => async (toolset) => {
    const saved = await form(toolset && (await load(at`/toolsets/${toolset.name}`)));
    if (saved) toast(t("Saved {name}", saved));
    await rows.reload();
  };
  const [edit, editRules] = [opening(editor), opening(rulesEditor)];
  const remove = async ({ name }) => {
    const text = t("Its token is deleted with it.");
    if (await confirmDeletion(name, text, () => api.delete(at`/toolsets/${name}`))) await rows.reload();
  };
  const add = () => button(t("Add toolset"), () => edit(), { kind: "primary", symbol: "plus" });
  const rows = await list({
    path: "/toolsets",
    searchLabel: t("Search toolsets and tools"),
    empty: {
      symbol: "tool",
      title: t("No toolsets yet"),
      text: t("Add the address of an MCP server or a web service, then give its tools to an agent."),
      action: add(),
    },
    columns: [
      {
        title: t("Name"),
        kind: "main",
        cell: (s) =>
          titled(
            textButton(s.name, () => editRules(s)),
            s.url || s.spec || s.program || s.module || t("A function of a program"),
          ),
      },
      { title: t("Kind"), cell: (s) => KIND_NAMES[s.kind] },
      { title: t("Tools"), cell: (s) => effectCounts(s.tools) },
      {
        kind: "actions",
        cell: (s) => [
          button(t("Rules"), () => editRules(s), { kind: "small" }),
          button(t("Test"), () => test(s).then(rows.reload), { kind: "small" }),
          iconButton("edit", t("Edit"), () => edit(s), {
            disabled: !s.is_remote,
            ...(!s.is_remote && {
              title: t("It is defined on the server. Only its rules can be changed here."),
            }),
          }),
          iconButton("trash", t("Delete"), () => remove(s)),
        ],
      },
    ],
  });
  return page(
    {
      title: t("Toolsets"),
      lead: t("What agents can look up and do. A tool that acts waits for an approval, unless you allow it."),
      actions: add(),
    },
    rows,
  );
}

async function test({ name }) {
  const result = await api.post(at`/toolsets/${name}/test`);
  const columns = [
    { title: t("Tool"), kind: "main", cell: (tool) => titled(tool.name, tool.description) },
    { title: t("A call"), cell: (tool) => effectBadge(tool.effect) },
  ];
  await dialog(
    { title: t("Test of {name}", { name }) },
    result.ok ? notice("good", t("The toolset works.")) : notice("bad", result.message),
    result.tools.length > 0 && table(columns, result.tools),
  );
}

async function toRequest(changes, latest) {
  await confirmTokenLoss(latest, changes, ADDRESS_KEYS);
  const keys = [...ADDRESS_KEYS, "timeout_seconds", "token_header", "headers"];
  return { ...Object.fromEntries(keys.map((key) => [key, latest[key]])), ...changes };
}

function editor(stored) {
  const { kind = "mcp", ...was } = stored?.value ?? {};
  const address = (name, label, options) =>
    textField(name, label, { value: was[name], type: "url", ...options });
  const byKind = {
    mcp: [address("url", t("Address"), { required: true, placeholder: "https://shop.example.com/mcp" })],
    openapi: [
      address("spec", t("Address of the description"), {
        required: true,
        placeholder: "https://shop.example.com/openapi.json",
      }),
      address("base_url", t("Base URL"), { hint: t("Empty: the server that the description names.") }),
    ],
  };
  const showKind = (chosen) => {
    for (const [each, fields] of Object.entries(byKind))
      for (const field of fields) showField(field, each === chosen);
  };
  showKind(kind);

  const tokenHint =
    was.masked_token &&
    t("Leave it empty to keep {mask}. A new address needs it again.", { mask: was.masked_token });
  return editDialog(
    stored,
    {
      title: stored ? t("Edit toolset") : t("Add toolset"),
      addAt: "/toolsets",
      tied: { token: ADDRESS_KEYS },
      toBody: ({ drops_token, ...values }) => ({ ...(drops_token && { token: "" }), ...values }),
      toRequest,
    },
    nameField(was.name),
    choiceField("kind", t("Kind"), REMOTE_KINDS, {
      value: kind,
      onchange: ({ target }) => showKind(target.value),
    }),
    Object.values(byKind),
    textField("token", t("Token"), { type: "password", autocomplete: "new-password", hint: tokenHint }),
    advanced(
      numberField("timeout_seconds", t("Timeout in seconds"), {
        value: was.timeout_seconds,
        step: "any",
        placeholder: 60,
      }),
      textField("token_header", t("Token header"), {
        value: was.token_header,
        hint: t("For a service that wants the bare token in a header of its own, such as api-key."),
      }),
      jsonField("headers", t("Extra headers"), { value: was.headers, placeholder: '{"X-Tenant": "school"}' }),
      was.masked_token && checkField("drops_token", t("Remove the stored token")),
    ),
    !stored && h("small", t("A command or a Python module is added on the server, with lingloom apply.")),
  );
}
