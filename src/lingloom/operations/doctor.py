"""Checks of the database, secrets, connections, toolsets, knowledge and disk. None changes anything."""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from stat import S_IRGRP, S_IROTH, S_IXGRP, S_IXOTH
from typing import Literal, NamedTuple

from sqlalchemy import Connection, text

from lingbase.errors import Refusal, describe_os_error
from lingloom.catalog import agent_tools, agents, connections, teams, toolsets
from lingloom.catalog.toolsets import ToolsetInfo
from lingloom.engine.turns import commands
from lingloom.errors import DatabaseFault
from lingloom.knowledge import reports
from lingloom.operations.database import count_processes, opened, schema_of
from lingloom.providers.base import Endpoint
from lingloom.providers.environment import DEFAULT_MODEL, Environment
from lingloom.providers.gateway import Gateway
from lingloom.settings import Settings
from lingloom.specs import Blueprint
from lingloom.store import migrate
from lingloom.store.database import Database
from lingloom.store.liveness import liveness_for
from lingloom.store.vault import Vault, stored_proof
from lingloom.tools.base import Toolset
from lingloom.tools.toolbox import Toolbox

LOW_DISK_BYTES = 1024**3
NO_DISK_BYTES = 50 * 1024**2
_MOST_TURNS_COUNTED = 100

Result = Literal["ok", "warning", "failed"]
Verdict = tuple[Result, str]
Call = Callable[..., Awaitable[Verdict]]


class Check(NamedTuple):
    name: str
    status: Result
    detail: str


async def examine(settings: Settings, *, offline: bool = False) -> list[Check]:
    gateway = Gateway(settings.home / "models", environment=Environment.of(settings))
    toolbox = Toolbox()
    calls: dict[str, Call] = {}
    proofs: list[str] = []
    bases: list[reports.BaseInfo] = []

    def check_database() -> Verdict:
        with opened(settings) as database:
            if (schema := schema_of(database)) != migrate.HEAD:
                return _other_schema(schema)
            with database.transaction(writes=False) as db:
                proofs.extend(filter(None, [stored_proof(db)]))
                verdict = _database(database, db)
                if verdict[0] != "failed":
                    bases.extend(reports.bases(db))
                return verdict

    def check_secrets() -> Verdict:
        verdict = _secrets(settings, proofs)
        if proofs and verdict[0] != "failed":
            with opened(settings) as database, database.transaction(writes=False) as db:
                calls.update(_calls(db, Vault.of(settings), gateway, toolbox))
        return verdict

    here = {"database": check_database, "secrets": check_secrets, "disk": lambda: _disk(settings)}
    try:
        checks = [await _run(name, asyncio.to_thread(check)) for name, check in here.items()]
        checks += (Check(f"knowledge {base.name}", *_knowledge(base)) for base in bases)
        return [*checks, *await asyncio.gather(*(_run(name, call(offline)) for name, call in calls.items()))]
    finally:
        await asyncio.gather(gateway.close(), toolbox.close())


async def _run(name: str, verdict: Awaitable[Verdict]) -> Check:
    try:
        return Check(name, *await verdict)
    except OSError as error:
        return Check(name, "failed", describe_os_error(error).message)
    except DatabaseFault as error:
        return Check(name, "failed", error.finding)
    except Refusal as error:
        return Check(name, "failed", error.message)


def _other_schema(schema: str | None) -> Verdict:
    if schema is None:
        return "warning", "It is still to be made, by `lingloom migrate` or the first use."
    if schema > migrate.HEAD:
        return "failed", f"It has schema {schema}, and this Lingloom knows up to {migrate.HEAD}. Upgrade it."
    return "warning", f"It has schema {schema}, not {migrate.HEAD}. Back it up, then run `lingloom migrate`."


def _database(database: Database, db: Connection) -> Verdict:
    if database.path:
        if (finding := db.scalar(text("PRAGMA quick_check(1)"))) != "ok":
            damage = " ".join(finding.split())
            return "failed", f"{database.path} is damaged ({damage}). Move it away, and restore a backup."
        about = f"SQLite at {database.path}, {_size(database.path.stat().st_size)}"
    else:
        if db.scalar(text("SELECT pg_is_in_recovery()")):
            return "failed", "This PostgreSQL server is a standby and takes no writes. Use the primary."
        for setting in ("fsync", "synchronous_commit"):
            if db.scalar(text(f"SHOW {setting}")) == "off":
                return "warning", f"PostgreSQL has {setting} off, so a power cut can lose accepted turns."
        size = db.scalar(text("SELECT pg_database_size(current_database())"))
        about = f"PostgreSQL {db.scalar(text('SHOW server_version')).split()[0]}, {_size(size)}"
    if left := commands.abandoned(db, liveness_for(database), (), _MOST_TURNS_COUNTED):
        return "warning", f"{about}. At least {len(left)} turn(s) were interrupted: run `lingloom resume`."
    return "ok", f"{about}, schema {migrate.HEAD}, {count_processes(database, db)} process(es) at work."


def _secrets(settings: Settings, proofs: list[str]) -> Verdict:
    """Reads only the secrets that exist: asking the settings for a missing one would generate it."""
    has_key = bool(settings.master_key) or not settings.is_sqlite or settings.key_file.exists()
    has_auth = bool(settings.auth_secret) or not settings.is_sqlite or settings.auth_file.exists()
    if proofs and not has_key:
        return "failed", f"The database's master key is gone. Put it back as {settings.key_file}."
    secrets = [settings.require_master_key()] if has_key else []
    secrets += [settings.require_auth_secret()] if has_auth else []
    for proof in proofs:
        Vault.of(settings).unseal(proof)
    if settings.admin_password:
        secrets.append(settings.admin_password.get_secret_value())
    if len(set(secrets)) < len(secrets):
        return "failed", "The master key, CHAINLIT_AUTH_SECRET and the admin's password must all differ."
    for path in (settings.key_file, settings.auth_file, settings.env_file):
        if os.name == "posix" and path.exists() and _is_open_to_others(path):
            return "warning", f"Other users can read {path}. Run: chmod 600 '{path}'"
    return "ok", "The master key opens the stored tokens." if proofs else "No token depends on them yet."


def _is_open_to_others(path: Path) -> bool:
    file, folder = path.stat().st_mode, path.parent.stat().st_mode
    return bool((file & S_IRGRP and folder & S_IXGRP) or (file & S_IROTH and folder & S_IXOTH))


def _disk(settings: Settings) -> Verdict:
    folders = [settings.home]
    if settings.sqlite_file:
        folders.append(settings.sqlite_file.parent)
    existing = [next(path for path in (folder, *folder.parents) if path.exists()) for folder in folders]
    for folder in existing:
        if not os.access(folder, os.W_OK | os.X_OK):
            return "failed", f"{folder} cannot be written to. Mend its permissions, or set LINGLOOM_HOME."
    free, folder = min((shutil.disk_usage(folder).free, folder) for folder in existing)
    detail = f"{_size(free)} free at {folder}."
    if free >= LOW_DISK_BYTES:
        return "ok", detail
    result: Result = "failed" if free < NO_DISK_BYTES else "warning"
    return result, f"Only {detail} Make room, or run `lingloom prune`."


def _calls(db: Connection, vault: Vault, gateway: Gateway, toolbox: Toolbox) -> Iterator[tuple[str, Call]]:
    """The check of each connection and toolset, with all that it needs of the database."""
    members = [each for agent in agents.listed(db).values() for each in agent.on_each_model()]
    for found in connections.listed(db, vault):
        endpoint = connections.endpoint(db, vault, found.name)
        models = {agent.model for agent in members if agent.connection == found.name and agent.model}
        yield f"connection {found.name}", partial(_connection, gateway, endpoint, models)
    stored = toolsets.listed(db)
    published = {team.name: team.published for team in teams.each(db) if stored and team.published}
    for name, info in stored.items():
        toolset = toolsets.unsealed(db, vault, name)
        yield f"toolset {name}", partial(_toolset, toolbox, toolset, info, published)


async def _connection(gateway: Gateway, endpoint: Endpoint, wanted: set[str], offline: bool) -> Verdict:
    """`wanted` are the models that agents name on this connection."""
    if not endpoint.spec.enabled:
        return "ok", "It is disabled, and was not called."
    spec = gateway.reached(endpoint).spec
    offered = [] if offline else await gateway.models(endpoint)
    if connections.describe(endpoint).expires_soon:
        return "warning", f"Its token is good only until {spec.token_expires_at:%Y-%m-%d %H:%M %Z}."
    if endpoint.spec.kind == "environment" and DEFAULT_MODEL in wanted:
        wanted = wanted - {DEFAULT_MODEL} | set(filter(None, [gateway.environment.model]))
    # Only a warning: services answer to aliases that they do not list.
    if offered and spec.kind == "openai" and (unlisted := sorted(wanted - set(offered))):
        return "warning", f"It answers, but does not list the model(s) {', '.join(unlisted)}."
    return "ok", "It was not called." if offline else f"{spec.url or 'The local runner'} answers."


async def _toolset(
    toolbox: Toolbox, toolset: Toolset, stored: ToolsetInfo, published: dict[str, Blueprint], offline: bool
) -> Verdict:
    spec = toolset.spec
    lost = [variable for key, variable in stored.spec.env_references.items() if key not in spec.env]
    lost += [spec.token_variable] if spec.token_variable and not toolset.token else []
    if lost:
        return "failed", f"Its secrets are gone. Set {', '.join(lost)}, and apply its file again."
    if offline:
        finding = "It was not called."
    elif spec.kind == "python" and not spec.module:
        finding = "It is a function that a program hands to Loom, and was not called."
    else:
        stored = stored.with_tools(await toolbox.discover(toolset))
        finding = f"It offers {len(stored.tools)} tool(s)."
    outdated = [
        f"team {team} ({', '.join(tools)})"
        for team, blueprint in published.items()
        if (tools := agent_tools.changed_since(blueprint, stored))
    ]
    if outdated:
        other_way = "" if spec.kind == "python" else ", or test the toolset in the console and publish"
        changed = f"Its tools or their rules have changed since publishing: {'; '.join(outdated)}."
        return "warning", f"{changed} Apply the team file again{other_way}."
    return "ok", finding


def _knowledge(base: reports.BaseInfo) -> Verdict:
    holds = f"{base.documents:,} document(s), {base.passages:,} passage(s)"
    if not base.lacking_vectors:
        return "ok", f"It has {holds}."
    lacks = f"Of its {holds}, {base.lacking_vectors:,} lack(s) a vector."
    if base.embedding_error:
        return "failed", f"{lacks} {base.embedding_error}"
    return "warning", f"{lacks} A server adds them, or: lingloom knowledge embed {base.name}"


def _size(count: int) -> str:
    return f"{count / 1024**3:,.1f} GB" if count >= 1024**3 else f"{count / 1024**2:,.1f} MB"
