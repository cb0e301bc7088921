// The state of one open editor: the draft with its history, the selection, and what the server says of it.

import { api, at } from "../lib/api.js";
import { addEdge, addNode, countOf, hasEdge, nodeOf, removeEdge, removeNode } from "./draft.js";
import { arrange } from "./layout.js";

const UNDO_STEPS = 100;

/** Fires `change` whenever anything is new, and `reshape` when the inspector's fields no longer fit. */
export class Session extends EventTarget {
  /** `{node: id}`, `{edge: [source, target]}`, or `{}` for the team itself. */
  selection = {};
  /** The server's last verdict, with the `draft` that it judged. */
  validation = null;
  /** Each node's part in the turn on trial: running, ran or failed. */
  activity = new Map();

  #past = [];
  #future = [];
  #saved;
  #gesture = null;

  constructor(team, meta, agents) {
    super();
    Object.assign(this, { meta, agents, team, draft: structuredClone(team.draft) });
    this.rules = meta.templates[team.draft.template] ?? { roles: {}, edges: [], requires_edges: true };
    if (this.draft.nodes.some((node) => !node.position)) arrange(this.draft, this.rules);
    this.#saved = this.draft;
  }

  get path() {
    return at`/teams/${this.team.name}`;
  }

  get isDirty() {
    return JSON.stringify(this.draft) !== JSON.stringify(this.#saved);
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  get selectedNode() {
    return nodeOf(this.draft, this.selection.node);
  }

  get missingEdges() {
    const required = this.rules.requires_edges ? (this.validation?.required_edges ?? []) : [];
    return required.filter(
      (edge) => !hasEdge(this.draft, edge) && edge.every((id) => nodeOf(this.draft, id)),
    );
  }

  on(type, listener) {
    this.addEventListener(type, listener);
    listener();
  }

  announce(...types) {
    for (const type of [...types, "change"]) this.dispatchEvent(new Event(type));
  }

  /** Apply `alter` to a copy of the draft. Edits in a row with the same `gesture` are undone as one. */
  edit(alter, gesture = null) {
    const draft = structuredClone(this.draft);
    alter(draft);
    if (JSON.stringify(draft) === JSON.stringify(this.draft)) return;
    if (gesture === null || gesture !== this.#gesture)
      this.#past = [...this.#past, this.draft].slice(-UNDO_STEPS);
    this.#gesture = gesture;
    this.#future = [];
    this.draft = draft;
    this.announce("edit", ...(gesture === null ? ["reshape"] : []));
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  select(selection) {
    if (JSON.stringify(selection) === JSON.stringify(this.selection)) return;
    this.selection = selection;
    this.announce("reshape", "select");
  }

  hasRoomFor(role) {
    return (
      this.draft.nodes.length < this.meta.limits.nodes &&
      countOf(this.draft, role) < (this.rules.roles[role]?.[1] ?? 0)
    );
  }

  add(fields) {
    if (!this.hasRoomFor(fields.role)) return;
    this.edit((draft) => addNode(draft, fields));
    this.select({ node: this.draft.nodes.at(-1).id });
  }

  duplicate() {
    if (this.selectedNode) this.add(this.selectedNode);
  }

  join(...edges) {
    this.edit((draft) => edges.forEach((edge) => addEdge(draft, edge)));
  }

  removeSelected() {
    const { node, edge } = this.selection;
    this.select({});
    if (node || edge) this.edit((draft) => (node ? removeNode(draft, node) : removeEdge(draft, edge)));
  }

  async validate() {
    const { draft } = this;
    const verdict = await api.post(`${this.path}/validate`, { draft });
    if (draft === this.draft) {
      this.validation = { ...verdict, draft };
      this.announce("verdict");
    }
    return verdict;
  }

  /** The server refuses if someone else has saved since the version that this draft builds on. */
  async save() {
    const { draft } = this;
    this.team = await api.put(`${this.path}/draft`, { draft }, { "If-Match": this.team.draft_version });
    this.#saved = draft;
    this.announce();
  }

  async publish() {
    const { version } = await api.post(`${this.path}/publish`, undefined, {
      "If-Match": this.team.draft_version,
    });
    this.team = { ...this.team, revision: version, has_changes: false };
    this.announce();
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.draft);
    this.draft = from.pop();
    this.#gesture = null;
    const { node, edge } = this.selection;
    if (node ? !this.selectedNode : edge && !hasEdge(this.draft, edge)) this.selection = {};
    this.announce("edit", "reshape");
  }
}
