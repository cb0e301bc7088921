// Connections: where models are reached.

import { api, at } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { confirmDeletion, dialog } from "../ui/dialog.js";
import { confirmTokenLoss, editDialog, load } from "../ui/editing.js";
import {
  advanced,
  checkField,
  choiceField,
  fieldRow,
  jsonField,
  nameField,
  numberField,
  showField,
  textField,
} from "../ui/fields.js";
import { list } from "../ui/list.js";
import { badge, button, enabledBadge, iconButton, notice, page, textButton, titled } from "../ui/parts.js";
import { toast } from "../ui/toast.js";

const KINDS = [
  ["openai", t("OpenAI-style"), t("OpenAI, DashScope, DeepSeek, Ollama, vLLM")],
  ["coze", "Coze", t("Bots and workflows")],
  ["local", t("Local"), t("The built-in runner on this server")],
  ["environment", t("Environment"), t("The service that OPENAI_API_KEY and OPENAI_BASE_URL name")],
];

export default async function connections() {
  const meta = await api.get("/meta");
  const edit = async (connection) => {
    const saved = await editor(connection && (await load(at`/connections/${connection.name}`)), meta);
    if (saved) toast(t("Saved {name}", saved));
    await rows.reload();
  };
  const remove = async ({ name }) => {
    const text = t("Its token is deleted with it.");
    if (await confirmDeletion(name, text, () => api.delete(at`/connections/${name}`))) await rows.reload();
  };
  const add = () => button(t("Add connection"), () => edit(), { kind: "primary", symbol: "plus" });
  const rows = await list({
    path: "/connections",
    searchLabel: t("Search connections"),
    empty: {
      symbol: "plug",
      title: t("No connections yet"),
      text: t("Add the service that runs your models."),
      action: add(),
    },
    columns: [
      {
        title: t("Name"),
        kind: "main",
        cell: (c) =>
          titled(
            textButton(c.name, () => edit(c)),
            c.base_url || (c.kind === "coze" && meta.coze_url),
          ),
      },
      { title: t("Kind"), cell: (c) => KINDS.find(([kind]) => kind === c.kind)[1] },
      { title: t("Token"), cell: (c) => h("code.soft", c.masked_token ?? "–") },
      { title: t("Status"), cell: (c) => [enabledBadge(c.enabled), c.expires_soon && expiryBadge(c)] },
      {
        kind: "actions",
        cell: (c) => [
          button(t("Test"), () => test(c), { kind: "small" }),
          iconButton("edit", t("Edit"), () => edit(c)),
          iconButton("trash", t("Delete"), () => remove(c)),
        ],
      },
    ],
  });
  return page(
    {
      title: t("Connections"),
      lead: t("The services that run your models. Tokens are stored encrypted."),
      actions: add(),
    },
    rows,
  );
}

function expiryBadge({ token_expires_at }) {
  return new Date(token_expires_at) < Date.now()
    ? badge(t("token expired"), "bad")
    : badge(t("token expires soon"), "warn");
}

async function test({ name }) {
  const result = await api.post(at`/connections/${name}/test`);
  await dialog(
    { title: t("Test of {name}", { name }) },
    result.ok ? notice("good", t("The connection works.")) : notice("bad", result.message),
    result.models.length > 0 && [
      h("h3", t("Models on offer: {count}", { count: result.models.length })),
      h(
        "ul.mono",
        result.models.map((model) => h("li", model)),
      ),
    ],
  );
}

/** A time as `datetime-local` writes it, in the browser's zone. */
function localTime(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

function editor(stored, meta) {
  const { kind = "openai", enabled = true, ...was } = stored?.value ?? {};
  const url = textField("base_url", t("Base URL"), { value: was.base_url, type: "url" });
  const tokenHint =
    was.masked_token &&
    t("Leave it empty to keep {mask}. A new base URL needs it again.", { mask: was.masked_token });
  const expiry = textField("token_expires_at", t("Token expires"), {
    type: "datetime-local",
    step: 1,
    value: was.token_expires_at && localTime(was.token_expires_at),
    hint: t("Optional. You are warned a week ahead."),
  });
  const token = textField("token", t("Token"), { type: "password", autocomplete: "new-password", hint: tokenHint });
  const remote = [url, token, expiry];
  const showKind = (chosen) => {
    for (const field of remote) showField(field, chosen === "openai" || chosen === "coze");
    const placeholder = chosen === "coze" ? meta.coze_url : "https://api.openai.com/v1";
    Object.assign(url.querySelector("input"), { placeholder, required: chosen === "openai" });
  };
  showKind(kind);
  // One connection that reads the environment is enough, and the starter teams bring it.
  const kinds = KINDS.filter(([each]) => each !== "environment" || each === kind);

  return editDialog(
    stored,
    {
      title: stored ? t("Edit connection") : t("Add connection"),
      addAt: "/connections",
      tied: { token: ["base_url"] },
      toBody,
      toRequest,
    },
    nameField(was.name),
    choiceField("kind", t("Kind"), kinds, { value: kind, onchange: ({ target }) => showKind(target.value) }),
    remote,
    advanced(tuningFields(was), was.masked_token && checkField("drops_token", t("Remove the stored token"))),
    checkField("enabled", t("Enabled"), { value: enabled }),
  );
}

function toBody({ token_expires_at, drops_token, ...values }) {
  const expiry = token_expires_at && new Date(token_expires_at).toISOString();
  return { ...(drops_token && { token: "" }), ...values, token_expires_at: expiry };
}

async function toRequest(changes, latest) {
  await confirmTokenLoss(latest, changes, ["base_url"]);
  const { masked_token, expires_soon, ...settings } = latest;
  return { ...settings, ...changes };
}

function tuningFields(was) {
  return [
    fieldRow(
      numberField("max_concurrent", t("Calls at once"), {
        value: was.max_concurrent,
        min: 1,
        placeholder: 64,
      }),
      numberField("timeout_seconds", t("Timeout in seconds"), {
        value: was.timeout_seconds,
        step: "any",
        placeholder: 120,
      }),
      numberField("max_retries", t("Retries"), { value: was.max_retries, min: 0, placeholder: 3 }),
    ),
    textField("token_header", t("Token header"), {
      value: was.token_header,
      hint: t("For a service that wants the bare token in a header of its own, such as api-key."),
    }),
    jsonField("headers", t("Extra headers"), { value: was.headers, placeholder: '{"X-Title": "Lingloom"}' }),
    jsonField("extra_body", t("Extra request fields"), {
      value: was.extra_body,
      placeholder: '{"top_p": 0.9}',
    }),
  ];
}
