"""Toolsets. Addresses and secrets reach running conversations at once; tools and rules, when published."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, select

from lingbase.names import suggest
from lingbase.phrases import Phrase
from lingloom.catalog import changes, services
from lingloom.catalog.edit import Edit, existing
from lingloom.errors import Conflict, Forbidden, Invalid
from lingloom.records import Issue
from lingloom.specs import AgentSpec, PublishedTool, ToolRules, ToolsetSpec, ToolSpec
from lingloom.store.schema.catalog import agents, revision_toolsets, toolsets
from lingloom.store.sql import find
from lingloom.store.vault import Secrets, Vault, mask
from lingloom.tools.base import Toolset

_RULES = ("read_only", "allow", "idempotent")
_TOOLS = TypeAdapter(list[ToolSpec], config={"defer_build": True})


@dataclass(frozen=True)
class ToolsetInfo:
    """It holds no secret. Its tools are parsed on first use, since one toolset can have hundreds."""

    name: str
    spec: ToolsetSpec
    tools_text: str = field(repr=False)

    @cached_property
    def tools(self) -> dict[str, PublishedTool]:
        """What it offered when it was last asked, under its present rules."""
        return {
            tool.name: self.spec.with_rules(self.name, tool) for tool in _TOOLS.validate_json(self.tools_text)
        }

    def with_tools(self, tools: Sequence[ToolSpec]) -> "ToolsetInfo":
        return replace(self, tools_text=_to_text(tools))

    def summary(self) -> dict[str, Any]:
        tools = [
            {"name": tool.name, "effect": tool.effect, "description": tool.description}
            for tool in self.tools.values()
        ]
        return {"name": self.name, "kind": self.spec.kind, "approver": self.spec.approver, "tools": tools}


def listed(db: Connection, *conditions: ColumnElement[bool]) -> dict[str, ToolsetInfo]:
    rows = db.execute(select(toolsets).where(*conditions).order_by(toolsets.c.name))
    return {row.name: _describe(row.name, row.spec, row.tools) for row in rows}


def of_agents(db: Connection, *members: AgentSpec) -> dict[str, ToolsetInfo]:
    names = {name for agent in members for name in agent.toolsets}
    return listed(db, toolsets.c.name.in_(names)) if names else {}


def get(db: Connection, name: str) -> ToolsetInfo:
    row = existing(db, toolsets, name)
    return _describe(name, row.spec, row.tools)


def masked_tokens(db: Connection, vault: Vault) -> dict[str, str]:
    rows = db.execute(select(toolsets.c.name, toolsets.c.sealed_token))
    return {name: mask(token) for name, sealed in rows if (token := vault.secrets(sealed).token)}


def unsealed(db: Connection, vault: Vault, name: str) -> Toolset:
    row = existing(db, toolsets, name)
    return vault.toolset(name, row.spec, row.sealed_token)


def with_stored_secrets(
    db: Connection, vault: Vault, name: str, spec: ToolsetSpec, given: Secrets
) -> Secrets:
    """Fill in the secrets that are left out with the stored ones, unless they would go somewhere new."""
    row = find(db, toolsets, name=name)
    old = ToolsetSpec.from_text(row.spec) if row else spec
    kept = vault.secrets(row.sealed_token if row and old.destination == spec.destination else None)
    token = services.checked_token(name, kept.token if given.token is None else given.token)
    env = {key: value for key, value in kept.env.items() if old.env[key] == spec.env.get(key)} | given.env
    unset = {f"env.{key}": variable for key, variable in spec.env_references.items() if key not in env}
    if spec.token_variable and not token:
        unset["token_env"] = spec.token_variable
    if unset:
        raise Invalid(
            Phrase("Toolset {!r}", name), [services.unset_variable(*where) for where in unset.items()]
        )
    return Secrets(token=token, env=env)


def save(
    edit: Edit, name: str, spec: ToolsetSpec, given: Secrets, tools: Sequence[ToolSpec], is_new: bool | None
) -> ToolsetInfo:
    row = edit.previous(toolsets, name, is_new)
    if row and ToolsetSpec.from_text(row.spec).kind != spec.kind:
        services.refuse_kind_change("toolset", name, _first_user(edit.db, name))
    new = ToolsetInfo(name, spec, _to_text(tools))
    _check_rules(new)
    secrets = with_stored_secrets(edit.db, edit.vault, name, spec, given)
    secret = secrets.to_text() if secrets.stored() else None
    services.save(
        edit, toolsets, name, row, secret, spec, is_token_given=given.token is not None, tools=new.tools_text
    )
    return new


def save_remote(
    edit: Edit, name: str, spec: ToolsetSpec, given: Secrets, tools: Sequence[ToolSpec], is_new: bool | None
) -> ToolsetInfo:
    """Save a toolset for an admin. Rules that `spec` leaves out stay as they are."""
    if old := require_remote(edit, name, spec, is_new):
        spec = spec.model_copy(
            update={k: getattr(old, k) for k in {*ToolRules.model_fields} - spec.model_fields_set}
        )
    return save(edit, name, spec, given, tools, is_new)


def require_remote(edit: Edit, name: str, spec: ToolsetSpec, is_new: bool | None) -> ToolsetSpec | None:
    """Refuse code and files, which only the operator may name. Return the spec to be replaced."""
    row = edit.previous(toolsets, name, is_new)
    old = ToolsetSpec.from_text(row.spec) if row else None
    if old and not old.is_remote:
        message = "Toolset {!r} comes from a team file or a program. Only its rules can be changed here."
        raise Forbidden("operator_only", message, name)
    if not spec.is_remote or spec.folder:
        raise Forbidden(
            "operator_only",
            "Only a toolset at an http:// or https:// address can be added here. "
            "A command, a module or a file is added on the server, with `lingloom apply`.",
        )
    return old


def set_rules(edit: Edit, name: str, rules: ToolRules) -> ToolsetInfo:
    """Rules that `rules` leaves out stay as they are."""
    old, given = get(edit.db, name), rules.model_dump(exclude_unset=True)
    new = ToolsetInfo(name, old.spec.model_copy(update=given), old.tools_text)
    _check_rules(new)
    if new != old:
        edit.db.execute(toolsets.update().filter_by(name=name).values(spec=new.spec.to_text()))
        edit.audit("toolset.rules", name, **given)
        services.track_edits(edit, toolsets, name, set(changes.for_audit(old.spec, new.spec)))
    return new


def set_tools(edit: Edit, asked: Toolset, tools: Sequence[ToolSpec]) -> ToolsetInfo:
    """Store what a toolset offers now, unless someone has changed it since it was asked.

    A module's tools are stored only by `apply`: a server may have imported an older version of it.
    """
    old = get(edit.db, asked.name)
    new = old.with_tools(tools)
    if new != old and old.spec.kind != "python" and unsealed(edit.db, edit.vault, asked.name) == asked:
        edit.db.execute(toolsets.update().filter_by(name=asked.name).values(tools=new.tools_text))
        edit.audit("toolset.refresh", asked.name)
    return new


def delete(edit: Edit, name: str) -> None:
    existing(edit.db, toolsets, name)
    services.drop_unused_trials(edit.db, revision_toolsets.c.toolset, name)
    if user := _first_user(edit.db, name):
        raise Conflict("toolset_in_use", "Toolset {!r} is used by {}, so it must stay.", name, user)
    edit.db.execute(toolsets.delete().filter_by(name=name))
    edit.audit("toolset.delete", name)


def unknown_tool(path: str, toolset: ToolsetInfo, tool: str) -> Issue:
    hint = suggest(tool, toolset.tools) or Phrase(" `lingloom tools` lists those that it has.")
    return Issue(path, "unknown_tool", "Toolset {!r} has no tool {!r}.{}", toolset.name, tool, hint)


def _check_rules(toolset: ToolsetInfo) -> None:
    named = ((rule, tool) for rule in _RULES for tool in getattr(toolset.spec, rule))
    if issues := [unknown_tool(rule, toolset, tool) for rule, tool in named if tool not in toolset.tools]:
        raise Invalid(Phrase("Toolset {!r}", toolset.name), issues)


def _first_user(db: Connection, name: str) -> str | None:
    for row in db.execute(select(agents).where(agents.c.spec.contains(name, autoescape=True))).all():
        if name in AgentSpec.from_text(row.spec).toolsets:
            return Phrase("agent {!r}", row.name)
    return services.first_revision(db, revision_toolsets.c.toolset, name)


def _to_text(tools: Sequence[ToolSpec]) -> str:
    """Sorted, so that a service which lists them in another order causes no new revision."""
    return _TOOLS.dump_json(sorted(tools, key=lambda tool: tool.name), exclude_defaults=True).decode()


@lru_cache(maxsize=32)
def _describe(name: str, spec: str, tools: str) -> ToolsetInfo:
    """Cached, since applying a file checks each of its agents and teams against the same toolsets."""
    return ToolsetInfo(name, ToolsetSpec.from_text(spec), tools)
