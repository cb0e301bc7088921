// The server's issues, each with the nodes and edges that have it.

import { fill, h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { icon } from "../ui/icons.js";
import { textButton } from "../ui/parts.js";
import { distancesFrom } from "./layout.js";

/** Each issue with `nodes`, `edges`, and the `field` of the inspector that it concerns. */
export function problemsOf({ validation, badFields }) {
  const typed = badFields.map(({ node, field, label, message }) => ({
    nodes: node ? [node] : [],
    edges: [],
    place: [node, label].filter(Boolean).join(" · "),
    field,
    message,
  }));
  const found = (validation?.issues ?? []).map((issue) => ({
    nodes: [],
    edges: [],
    ...issue,
    ...locate(issue, validation.draft),
  }));
  return [...typed, ...found];
}

export function problemList(session) {
  const element = h("section.problems", { "aria-label": t("Problems"), "aria-live": "polite" });
  const entry = (problem) => {
    const [node, edge] = [problem.nodes[0], problem.edges[0]];
    const place = problem.place ?? (/^(nodes|edges)\./.test(problem.path) && (node ?? edge.join(" → ")));
    const select = () => session.select(node ? { node } : edge ? { edge } : {});
    return h("li.bad", icon("alert"), textButton([place && h("strong", `${place}: `), problem.message], select));
  };
  session.on("verdict", () => {
    const problems = problemsOf(session);
    fill(
      element,
      problems.length
        ? h("ul", problems.map(entry))
        : h("p.good", icon("check"), t("No problems. The draft can be published.")),
    );
  });
  return element;
}

function locate({ path, code }, draft) {
  const [list, index, ...field] = path.split(".");
  if (list === "nodes" && index) return { nodes: [draft.nodes[index].id], field: field.join(".") };
  if (list === "edges" && index) return { edges: [draft.edges[index]] };
  // The path of a rule about the whole graph names no place, so the place is found here.
  const ids = draft.nodes.map(({ id }) => id);
  if (code === "duplicate_node") return { nodes: ids.filter((id, at) => ids.indexOf(id) < at) };
  if (code === "unreachable_node")
    return { nodes: ids.filter((id) => !distancesFrom(draft, draft.entry_node).has(id)) };
  if (code === "cycle_forbidden")
    return { edges: draft.edges.filter(([from, to]) => distancesFrom(draft, to).has(from)) };
  return { field: path };
}
