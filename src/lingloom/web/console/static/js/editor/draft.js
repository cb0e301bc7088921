// Changes to a team's draft. Each alters the draft that it is given. The server has the last word on rules.

import { freeSpot } from "./layout.js";

/** The fewest nodes that a template allows. Edges are left to the server. */
export function firstDraft(template, rules, agent = "") {
  const draft = { template, nodes: [] };
  for (const [role, [fewest]] of Object.entries(rules.roles)) {
    for (let made = 0; made < fewest; made++) draft.nodes.push({ id: freeId(draft, role), role, agent });
  }
  return hasEntry(rules) ? { ...draft, entry_node: draft.nodes[0].id } : draft;
}

/** Where the admin draws the edges, messages need a node to start at. */
export const hasEntry = (rules) => !rules.requires_edges;

export const nodeOf = (draft, id) => draft.nodes.find((node) => node.id === id);

export const countOf = (draft, role) => draft.nodes.filter((node) => node.role === role).length;

export const isSame = (edge, other) => edge[0] === other[0] && edge[1] === other[1];

export const hasEdge = (draft, edge) => draft.edges.some((other) => isSame(edge, other));

export function addNode(draft, { id, role, agent = "", config = {}, position }) {
  const near = position ?? draft.nodes.findLast((node) => node.role === role)?.position;
  const node = {
    id: freeId(draft, id ?? role),
    role,
    agent,
    config: structuredClone(config),
    position: freeSpot(draft, near),
  };
  draft.nodes.push(node);
  return node;
}

export function removeNode(draft, id) {
  draft.nodes = draft.nodes.filter((node) => node.id !== id);
  draft.edges = draft.edges.filter((edge) => !edge.includes(id));
  if (draft.entry_node === id) draft.entry_node = null;
}

export function renameNode(draft, id, newId) {
  nodeOf(draft, id).id = newId;
  draft.edges = draft.edges.map((edge) => edge.map((end) => (end === id ? newId : end)));
  if (draft.entry_node === id) draft.entry_node = newId;
}

export function mayJoin(rules, source, target) {
  return source !== target && rules.edges.some((roles) => isSame(roles, [source.role, target.role]));
}

export function addEdge(draft, edge) {
  if (!hasEdge(draft, edge)) draft.edges.push(edge);
}

export function removeEdge(draft, edge) {
  draft.edges = draft.edges.filter((other) => !isSame(edge, other));
}

function freeId(draft, wish) {
  const stem = wish.replace(/_\d+$/, "").slice(0, 76);
  let id = wish;
  for (let number = 2; nodeOf(draft, id); number++) id = `${stem}_${number}`;
  return id;
}
