// Agents: a connection, a model and instructions.

import { fallbackField, PRICES } from "../agents/fallback.js";
import { modelField } from "../agents/models.js";
import { knowledgeField } from "../knowledge/picker.js";
import { api, at } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { site } from "../lib/site.js";
import { publishedNews } from "../teams/news.js";
import { toolsField } from "../tools/picker.js";
import { confirmDeletion } from "../ui/dialog.js";
import { editDialog, load } from "../ui/editing.js";
import {
  advanced,
  areaField,
  checkField,
  fieldRow,
  jsonField,
  nameField,
  numberField,
  selectField,
  showField,
  textField,
} from "../ui/fields.js";
import { list } from "../ui/list.js";
import {
  button,
  enabledBadge,
  iconButton,
  linkButton,
  notice,
  page,
  textButton,
  titled,
} from "../ui/parts.js";
import { showError, toast } from "../ui/toast.js";

export default async function agents() {
  const listed = async (path) => (await api.get(path)).items;
  const connections = await listed("/connections");
  const edit = async (agent) => {
    const choices = await Promise.all(["/connections", "/toolsets", "/knowledge"].map(listed));
    const saved = await editor(agent && (await load(at`/agents/${agent.name}`)), ...choices);
    if (!saved) return;
    await rows.reload();
    toast(savedNews(saved, await liveWith(saved)));
  };
  const remove = async ({ name }) => {
    const text = t("Earlier revisions keep their copy of it.");
    if (await confirmDeletion(name, text, () => api.delete(at`/agents/${name}`))) await rows.reload();
  };
  const add = () =>
    connections.length
      ? button(t("Add agent"), () => edit(), { kind: "primary", symbol: "plus" })
      : linkButton(t("Add a connection"), site("/admin/connections"), { kind: "primary" });
  const rows = await list({
    path: "/agents",
    searchLabel: t("Search agents"),
    empty: {
      symbol: "agent",
      title: t("No agents yet"),
      text: t("Give a model its instructions, then put it in a team."),
      action: add(),
    },
    columns: [
      {
        title: t("Name"),
        kind: "main",
        cell: (a) =>
          titled(
            textButton(a.name, () => edit(a)),
            a.description,
          ),
      },
      {
        title: t("Model"),
        cell: (a) => h("div.titled.short", h("span", targetOf(a)), h("small", a.connection)),
      },
      {
        title: t("Tools"),
        cell: (a) => a.tools.length > 0 && h("div.titled.short", h("span", a.tools.join(", "))),
      },
      { title: t("Status"), cell: standing },
      {
        kind: "actions",
        cell: (a) => [
          button(t("Publish as chat"), () => publish(a), { kind: "small" }),
          iconButton("edit", t("Edit"), () => edit(a)),
          iconButton("trash", t("Delete"), () => remove(a)),
        ],
      },
    ],
  });
  return page(
    { title: t("Agents"), lead: t("Put them in teams, or publish one as a chat by itself."), actions: add() },
    rows,
  );
}

function targetOf({ model, bot_id, workflow_id }) {
  return model ?? (bot_id ? t("Bot {id}", { id: bot_id }) : t("Workflow {id}", { id: workflow_id }));
}

const liveWith = async ({ name }) => (await api.get("/teams", { agent: name })).items.filter((team) => team.enabled);
const namesOf = (teams) => teams.map(({ name }) => name).join(", ");

/** A revision has its own copy of the agent, so disabling the agent does not stop it. */
function standing(agent) {
  const cell = h("div.titled.short", h("span", enabledBadge(agent.enabled)));
  const note = (live) =>
    live.length && cell.append(h("small", t("still answers in {teams}", { teams: namesOf(live) })));
  if (!agent.enabled) liveWith(agent).then(note, showError);
  return cell;
}

function savedNews({ name, enabled }, live) {
  const values = { name, teams: namesOf(enabled ? live.filter((team) => team.has_changes) : live) };
  if (!values.teams) return t("Saved {name}", values);
  return enabled
    ? t("Saved {name}. Users get the change when you publish {teams}.", values)
    : t("Saved {name}. It goes on answering in {teams}. Disable those teams, or publish them without it.", values);
}

async function publish({ name }) {
  await api.post(at`/agents/${name}/publish`);
  toast(publishedNews(await api.get(at`/teams/${name}`)));
}

function editor(stored, connections, toolsets, bases) {
  // The connection that an admin added is a likelier choice than the starters' own.
  const usual = connections.findLast(({ name }) => !name.startsWith("starter-")) ?? connections[0];
  const { enabled = true, connection = usual.name, ...was } = stored?.value ?? {};
  const tools = toolsField(toolsets, was.tools);
  const fallback = fallbackField(connections, was.fallback);
  const modelOnly = [
    fieldRow(
      numberField("temperature", t("Temperature"), { value: was.temperature, min: 0, max: 2, step: "any" }),
      numberField("max_output_tokens", t("Longest reply, in tokens"), {
        value: was.max_output_tokens,
        min: 1,
      }),
    ),
  ];

  const toBody = ({ target, remote_id = "", ...values }) => ({
    ...values,
    ...(target && { [target]: remote_id.trim() }),
  });
  const price = ([field, label]) =>
    numberField(`prices.${field}`, label, {
      value: was.prices?.[field],
      min: 0,
      step: "any",
      hint: t("For a million tokens"),
    });
  return editDialog(
    stored,
    {
      title: stored ? t("Edit agent") : t("Add agent"),
      addAt: "/agents",
      toBody,
      toRequest: (changes, latest) => ({ ...latest, ...changes }),
    },
    stored && notice("accent", t("A change reaches a team when that team is next published.")),
    nameField(was.name),
    // Coze takes no tools, but an agent that has some shows them, so that they can be taken out.
    targetFields({ ...was, connection }, connections, [
      fallback,
      ...modelOnly,
      ...(was.tools?.length ? [] : [tools]),
    ]),
    textField("description", t("Description"), {
      value: was.description,
      maxlength: 2000,
      hint: t("What it is good at. Supervisors read this to choose."),
    }),
    areaField("instructions", t("Instructions"), { value: was.instructions, rows: 4 }),
    knowledgeField(bases, was.knowledge),
    tools,
    fieldRow(PRICES.map(price)),
    fallback,
    advanced(
      modelOnly,
      numberField("context_tokens", t("Earlier conversation shown, in tokens"), {
        value: was.context_tokens,
        min: 0,
        placeholder: 32000,
      }),
      jsonField("extra_body", t("Extra request fields"), {
        value: was.extra_body,
        placeholder: '{"top_p": 0.9}',
      }),
    ),
    checkField("enabled", t("Enabled"), { value: enabled }),
  );
}

/** The connection, and the model, bot or workflow that its kind calls for. */
function targetFields(was, connections, modelOnly) {
  const [model, suggest] = modelField("model", t("Model"), { value: was.model });
  const targets = [
    ["bot_id", t("Bot")],
    ["workflow_id", t("Workflow")],
  ];
  const coze = fieldRow(
    selectField("target", t("Kind"), targets, { value: was.workflow_id ? "workflow_id" : "bot_id" }),
    textField("remote_id", t("Id in Coze"), { value: was.bot_id ?? was.workflow_id, required: true }),
  );

  function choose(name) {
    const isCoze = connections.find((each) => each.name === name).kind === "coze";
    for (const field of [model, ...modelOnly]) showField(field, !isCoze);
    showField(coze, isCoze);
    suggest(isCoze ? null : name);
  }

  choose(was.connection);
  const names = connections.map(({ name }) => [name, name]);
  const onchange = ({ target }) => choose(target.value);
  return [
    fieldRow(selectField("connection", t("Connection"), names, { value: was.connection, onchange }), model),
    coze,
  ];
}
