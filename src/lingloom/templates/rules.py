"""Whether a draft keeps its template's rules."""

from collections import Counter
from collections.abc import Iterator, Mapping

from lingbase.names import suggest
from lingbase.phrases import Phrase
from lingloom.records import Issue
from lingloom.specs import MAX_ROUNDS, AgentSpec, TeamSpec
from lingloom.templates import TEMPLATES
from lingloom.templates.base import Template


def required_edges(team: TeamSpec) -> list[tuple[str, ...]]:
    """The edges of a team that names none. Where edges are free, the entry node leads to all others."""
    template = TEMPLATES.get(team.template)
    if template is None:
        return []
    return [
        (source.id, target.id)
        for source_role, target_role in template.edges
        for source in team.with_role(source_role)
        for target in team.with_role(target_role)
        if source.id != target.id and (template.requires_edges or source.id == team.entry_node)
    ]


def with_edges(team: TeamSpec) -> TeamSpec:
    if team.edges is not None:
        return team
    return team.model_copy(update={"edges": tuple(dict.fromkeys(required_edges(team)))})


def check_team(team: TeamSpec, agents: Mapping[str, AgentSpec]) -> list[Issue]:
    """Every broken rule at once. Whether the agents can be used is the catalog's business."""
    template = TEMPLATES.get(team.template)
    if template is None:
        hint = suggest(team.template, TEMPLATES) or Phrase(" Choose from {}.", ", ".join(TEMPLATES))
        return [Issue("template", "unknown_template", "There is no template {!r}.{}", team.template, hint)]
    team = with_edges(team)
    issues = [*_check_nodes(team, template, agents), *_check_edges(team, template), *template.check(team)]
    if team.max_rounds is not None and not 1 <= team.max_rounds <= MAX_ROUNDS:
        issues.append(
            Issue("max_rounds", "invalid_limit", "Must be 1 to {}, not {}.", MAX_ROUNDS, team.max_rounds)
        )
    if team.output_schema is not None:
        from lingloom.tools.arguments import schema_fault  # jsonschema is slow to import

        if fault := schema_fault(team.output_schema):
            issues.append(Issue("output_schema", "invalid_schema", fault))
    return issues


def diagram(team: TeamSpec) -> str:
    """A Mermaid flowchart."""
    number = {node.id: index for index, node in enumerate(team.nodes)}
    lines = [f'n{index}["{name}"]' for name, index in number.items()]
    for source, target, *_ in with_edges(team).edges or ():
        if source in number and target in number:
            lines.append(f"n{number[source]} --> n{number[target]}")
    return "\n    ".join(["flowchart LR", *lines])


def _check_nodes(team: TeamSpec, template: Template, agents: Mapping[str, AgentSpec]) -> Iterator[Issue]:
    for name, count in Counter(node.id for node in team.nodes).items():
        if count > 1:
            yield Issue(
                "nodes", "duplicate_node", "{} nodes have the id {!r}. Give each its own.", count, name
            )
    for role, (fewest, most) in template.roles.items():
        if not fewest <= (count := len(team.with_role(role))) <= most:
            wanted = Phrase("exactly {}", most) if fewest == most else Phrase("{} to {}", fewest, most)
            yield Issue(
                "nodes", "invalid_role_count", "Needs {} of role {!r}, and has {}.", wanted, role, count
            )
    for index, node in enumerate(team.nodes):
        path, role, agent = f"nodes.{index}", node.role, agents.get(node.agent)
        if role not in template.roles:
            message = "{} has no role {!r}. Choose from {}."
            choices = ", ".join(template.roles)
            yield Issue(f"{path}.role", "invalid_role", message, team.template, role, choices)
        elif agent and agent.workflow_id and role not in template.workflow_roles:
            message = "{!r} is a workflow, which cannot be the {} in {}."
            yield Issue(f"{path}.agent", "workflow_role_forbidden", message, node.agent, role, team.template)
        if not isinstance(node.config.get("instructions", ""), str):
            yield Issue(f"{path}.config.instructions", "invalid_instructions", "Must be text.")
        for key in node.config:
            if key not in (known := template.config_keys):
                hint = suggest(key, known) or Phrase(" {} takes {}.", team.template, ", ".join(known))
                yield Issue(f"{path}.config.{key}", "unknown_key", "Unknown key {!r}.{}", key, hint)


def _check_edges(team: TeamSpec, template: Template) -> Iterator[Issue]:
    roles = {node.id: node.role for node in team.nodes}
    seen: set[tuple[str, ...]] = set()
    for index, (source, target, *condition) in enumerate(team.edges or ()):
        path = f"edges.{index}"
        if unknown := [end for end in (source, target) if end not in roles]:
            yield Issue(
                path, "unknown_endpoint", "No node has the id {!r}.{}", unknown[0], suggest(unknown[0], roles)
            )
        elif source == target:
            yield Issue(path, "self_loop", "{!r} cannot lead to itself.", source)
        elif (roles[source], roles[target]) not in template.edges:
            message = "{} allows no edge from {} to {}."
            yield Issue(path, "edge_forbidden", message, team.template, roles[source], roles[target])
        if (source, target) in seen:
            yield Issue(path, "duplicate_edge", "{} → {} is listed twice.", source, target)
        if condition:
            yield Issue(
                f"{path}.condition", "condition_forbidden", "Edges take no condition: the template routes."
            )
        seen.add((source, target))
    if template.requires_edges:
        for edge in required_edges(team):
            if edge not in seen:
                yield Issue("edges", "required_edge_missing", "Add the edge {}.", " → ".join(edge))
