// How nodes and edges are drawn.

import { s } from "../lib/dom.js";
import { t, term } from "../lib/i18n.js";
import { icon } from "../ui/icons.js";
import { hasEntry, isSame, mayJoin, nodeOf } from "./draft.js";
import { curve, HEIGHT, WIDTH } from "./layout.js";
import { problemsOf } from "./problems.js";

const TONES = ["accent", "teal", "warn"];

export const toneOf = (rules, role) => TONES[Object.keys(rules.roles).indexOf(role)] ?? "bad";

export const nodeKey = (id) => `node ${id}`;

export function arrowHead() {
  const frame = { id: "arrow", viewBox: "0 0 10 10", refX: 8, refY: 5, markerWidth: 9, markerHeight: 9 };
  return s(
    "marker",
    { ...frame, markerUnits: "userSpaceOnUse", orient: "auto" },
    s("path", { d: "M0 0 10 5 0 10z" }),
  );
}

/** `source` is the node that an edge is being drawn from, if any. */
export function graph(session, source) {
  const problems = problemsOf(session);
  const { nodes, edges } = session.draft;
  return [
    // Nodes come last, so that they are drawn on top.
    edges.map((edge) =>
      edgeShape(
        session,
        edge,
        problems.filter((p) => p.edges.some((e) => isSame(e, edge))),
      ),
    ),
    session.missingEdges.map((edge) => edgeShape(session, edge, [], true)),
    nodes.map((node) =>
      nodeShape(
        session,
        node,
        problems.filter((p) => p.nodes.includes(node.id)),
        source,
      ),
    ),
  ];
}

function nodeShape({ rules, draft, selection, activity }, node, problems, source) {
  const { id, role, agent, position } = node;
  const state = activity.get(id);
  const classes = [
    toneOf(rules, role),
    state,
    selection.node === id && "selected",
    problems.length && "faulty",
    source && source !== node && (mayJoin(rules, source, node) ? "target" : "barred"),
  ];
  const roleText =
    hasEntry(rules) && draft.entry_node === id ? t("{role} · entry", { role: term(role) }) : term(role);
  const label = [id, roleText, agent, ...problems.map(({ message }) => message)].filter(Boolean).join(", ");
  const symbol = icon("agent");
  for (const [name, value] of Object.entries({ x: 20, y: HEIGHT / 2 - 8, width: 16, height: 16 }))
    symbol.setAttribute(name, value);
  return s(
    "g.node",
    {
      ...operable(nodeKey(id), label, classes),
      "data-node": id,
      transform: `translate(${position.x} ${position.y})`,
    },
    s("title", label),
    s("rect.halo", { x: -5, y: -5, width: WIDTH + 10, height: HEIGHT + 10, rx: 15 }),
    s("rect.body", { width: WIDTH, height: HEIGHT, rx: 11 }),
    s("rect.tile", { x: 12, y: HEIGHT / 2 - 16, width: 32, height: 32, rx: 8 }),
    symbol,
    s("text.role", { x: 54, y: 20 }, clip(roleText, 18)),
    s("text.name", { x: 54, y: 38 }, clip(id, 14)),
    s("text", { x: 54, y: 55 }, clip(agent || t("no agent yet"), 18)),
    rules.edges.some(([from]) => from === role) && s("circle.port", { cx: WIDTH, cy: HEIGHT / 2, r: 6 }),
    problems.length ? flag("bad", "!") : state === "ran" && flag("good", "✓"),
  );
}

function edgeShape({ draft, selection }, edge, problems, isMissing = false) {
  const [from, to] = edge.map((id) => nodeOf(draft, id));
  if (!from || !to) return null;
  const d = curve(from.position, to.position);
  const name = `${from.id} → ${to.id}`;
  const label = isMissing
    ? t("Add the required edge {name}", { name })
    : [name, ...problems.map(({ message }) => message)].join(", ");
  const classes = [
    isMissing && "missing",
    problems.length && "faulty",
    selection.edge && isSame(selection.edge, edge) && "selected",
  ];
  return s(
    "g.edge",
    { ...operable(`edge ${name}`, label, classes), "data-source": from.id, "data-target": to.id },
    s("title", label),
    s("path.reach", { d }),
    s("path.line", { d, "marker-end": "url(#arrow)" }),
  );
}

function operable(key, label, classes) {
  return {
    class: classes.filter(Boolean).join(" "),
    tabindex: 0,
    role: "button",
    "aria-label": label,
    "data-key": key,
  };
}

function flag(tone, sign) {
  return s(
    "g.flag",
    { class: tone, transform: `translate(${WIDTH - 4} 2)` },
    s("circle", { r: 9 }),
    s("text", { y: 4 }, sign),
  );
}

/** SVG text does not wrap or end in dots by itself. A wide character takes two of the `room`. */
function clip(text, room) {
  let used = 0;
  const fitting = [...text].filter((character) => (used += character > "\u2e7f" ? 2 : 1) <= room);
  return used > room ? `${fitting.slice(0, -1).join("")}…` : text;
}
