"""What an admin defines: connections, toolsets, agents and teams, alike in files, the API and storage."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

from lingbase.limits import MAX_TEXT_CHARS
from lingbase.names import NAME_PATTERN, NAME_RULE
from lingbase.phrases import English, Phrase, joined
from lingloom.text import estimate_tokens

MAX_NODES = 32
MAX_EDGES = 128
MAX_ROUNDS = 40
MAX_TOOLS = 128
COZE_URL = "https://api.coze.cn"

_SECRET_HEADER = re.compile(r"authorization|cookie|api-?key|token|secret", re.IGNORECASE)
SECRET_NAME = re.compile(
    r"token|secret|passw|credential|cookie|key|auth(?!or\b)|(\b|_)(pwd?|pass|pat|dsn|sig)\b", re.IGNORECASE
)
LOGIN_IN_URL = re.compile(r"://[^/:\s]*(?::(?P<password>[^/\s]*))?@")
_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def _matching(pattern: str, rule: English) -> AfterValidator:
    matches = re.compile(pattern).fullmatch

    def check(value: str) -> str:
        if not matches(value):
            raise ValueError(Phrase("{!r} must be {}", value[:100], Phrase(rule)))
        return value

    return AfterValidator(check)


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(Phrase("must be a whole number"))
    return value


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
    except ValueError:  # its message would quote the address, which may hold a token
        return False


def _check_address(url: str) -> str:
    if (url := url.strip()) and not _is_address(url):
        raise ValueError(Phrase("must be an http:// or https:// address"))
    parts = urlsplit(url)
    if "@" in parts.netloc or any(SECRET_NAME.search(key) for key, _ in parse_qsl(parts.query)):
        raise ValueError(Phrase("must hold no login or key; give a secret as the token"))
    return url


def _check_base_url(url: str) -> str:
    if "?" in url or "#" in url:
        raise ValueError(Phrase("must hold no login, query or fragment; give a secret as the token"))
    return _check_address(url).rstrip("/")


def _keep_secrets_out(headers: dict[str, str]) -> dict[str, str]:
    for name in filter(_SECRET_HEADER.search, headers):
        raise ValueError(
            Phrase("{} would be stored in the clear; give it as the token, with token_header", name)
        )
    return headers


_WHOLE = BeforeValidator(_no_boolean)
_ANY_CASE = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)

Name = Annotated[str, _matching(NAME_PATTERN, NAME_RULE)]
NodeId = Annotated[str, _matching(r"(?!__)\w[\w-]{0,79}", "1 to 80 letters, digits, _ or -")]
HeaderName = Annotated[str, _matching(r"[A-Za-z0-9_-]{1,100}", "a header name")]
HeaderValue = Annotated[str, _matching(r"[ -~]{0,4096}", "printable ASCII")]
Headers = Annotated[dict[HeaderName, HeaderValue], AfterValidator(_keep_secrets_out)]
Address = Annotated[str, Field(max_length=2048), AfterValidator(_check_address)]
BaseUrl = Annotated[str, Field(max_length=512), AfterValidator(_check_base_url)]
VariableName = Annotated[str, _matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name, such as API_KEY")]
Text = Annotated[str, _matching(r"[^\x00]*", "free of NUL characters")]
"""What the operating system is given: a path, or an argument."""
Label = Annotated[str, Field(max_length=160)]
ToolName = Annotated[str, _matching(r"[^\x00-\x1f]{1,160}", "the name of a tool")]
Description = Annotated[str, Field(max_length=2000)]
RemoteId = Annotated[str, Field(min_length=1, max_length=1024, coerce_numbers_to_str=True)]
Count = Annotated[int, Field(ge=1, le=2_000_000_000), _WHOLE]
Coordinate = Annotated[float, Field(ge=-10_000, le=10_000)]


class Spec(BaseModel):
    # Inputs are hidden from errors because a misplaced value may be a token.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )

    def stored(self) -> dict[str, Any]:
        """Plain data without defaults. Stored specs rely on them, so changing one needs a migration."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def to_text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls.model_validate_json(text)


class ConnectionSpec(Spec):
    """Where models are reached. The token is kept apart, encrypted."""

    kind: Annotated[Literal["openai", "coze", "local", "environment"], _ANY_CASE]
    base_url: BaseUrl = ""
    token_header: HeaderName | None = None
    """Carries the bare token in place of `Authorization: Bearer`, as Azure's `api-key` does."""
    token_expires_at: AwareDatetime | None = None
    headers: Headers = {}
    extra_body: dict[str, JsonValue] = {}
    max_concurrent: Annotated[int, Field(ge=1, le=10_000), _WHOLE] = 64
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 120
    """The longest silence from the service."""
    max_retries: Annotated[int, Field(ge=0, le=8), _WHOLE] = 3
    enabled: bool = True

    @model_validator(mode="after")
    def _require_url(self) -> Self:
        if self.kind == "openai" and not self.base_url:
            raise ValueError(Phrase("an openai connection needs base_url, such as https://api.openai.com/v1"))
        if self.kind == "environment" and self.base_url:
            raise ValueError(Phrase("an environment connection takes no base_url: it reads OPENAI_BASE_URL"))
        return self

    @property
    def url(self) -> str:
        return self.base_url or (COZE_URL if self.kind == "coze" else "")


class ToolSpec(Spec):
    """One tool, as its toolset describes it."""

    name: str
    """What a model calls it. It is repaired where services would refuse the toolset's own name for it."""
    description: str = ""
    parameters: dict[str, JsonValue]
    """The JSON schema of its arguments."""
    reads: bool = False
    target: dict[str, JsonValue] = {}
    """What its kind of toolset needs in order to call it, such as a method and a path."""


class PublishedTool(ToolSpec):
    """A tool with its toolset's rules, as a revision freezes them."""

    toolset: str
    approver: str = "admin"
    is_allowed: bool = False
    """It may act without an approval."""
    is_idempotent: bool = False
    max_result_chars: int = 20_000

    @cached_property
    def tokens(self) -> int:
        """An estimate of what it adds to a prompt."""
        return estimate_tokens(self.model_dump_json(include={"name", "description", "parameters"}))

    @property
    def effect(self) -> Literal["reads", "acts", "waits"]:
        """A tool that waits acts only after an approval."""
        return "reads" if self.reads else "acts" if self.is_allowed else "waits"


class ToolRules(Spec):
    """What a toolset's tools may do. The three lists name tools."""

    read_only: tuple[ToolName, ...] = ()
    allow: tuple[ToolName, ...] = ()
    idempotent: tuple[ToolName, ...] = ()
    approver: Annotated[str, _matching(r"admin|user|group:\S.{0,159}", "admin, user or group:NAME")] = "admin"
    max_result_chars: Count = 20_000
    """How much of a result the model sees."""

    @field_validator("approver", mode="before")
    @classmethod
    def _tidy_approver(cls, approver: object) -> object:
        if not isinstance(approver, str):
            return approver
        word, colon, group = approver.partition(":")
        return f"{word.strip().lower()}{colon}{group.strip()}"

    def with_rules(self, toolset: str, tool: ToolSpec) -> PublishedTool:
        reads = tool.reads or tool.name in self.read_only
        return PublishedTool(
            **dict(tool.model_copy(update={"reads": reads})),
            toolset=toolset,
            approver=self.approver,
            is_allowed=tool.name in self.allow and not reads,
            is_idempotent=tool.name in self.idempotent,
            max_result_chars=self.max_result_chars,
        )


_SOURCE_KEYS: dict[str, set[str]] = {
    Phrase("an mcp toolset with a command"): {"command", "env", "folder", "token_variable"},
    Phrase("an mcp toolset with a url"): {"url", "token_header", "headers"},
    Phrase("an openapi toolset"): {"spec", "base_url", "folder", "token_header", "headers"},
    Phrase("a python toolset"): {"module", "folder"},
}


class ToolsetSpec(ToolRules):
    """A source of tools. The token and the secrets of `env` are kept apart, encrypted."""

    kind: Annotated[Literal["mcp", "openapi", "python"], _ANY_CASE]
    command: tuple[Text, ...] = ()
    env: dict[VariableName, Annotated[str, Field(coerce_numbers_to_str=True)]] = Field(default={}, repr=False)
    """As it is stored, each secret value is `${VARIABLE}`."""
    token_variable: VariableName | None = None
    """The variable in which the command gets the token."""
    url: Address = ""
    spec: Text = ""
    """The file or address of an OpenAPI description."""
    base_url: BaseUrl = ""
    module: Annotated[
        str, _matching(r"|[^\W\d]\w*(\.[^\W\d]\w*)*(?<!\.py)", "a module's name, without .py")
    ] = ""
    """Left out, the tool is the function of the toolset's name that was handed to `Loom`."""
    folder: Text = ""
    """Where the command runs, and where the module and the description's file are looked for."""
    token_header: HeaderName | None = None
    headers: Headers = {}
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 60

    @field_validator("spec")
    @classmethod
    def _check_spec(cls, spec: str) -> str:
        return _check_address(spec) if "://" in spec else spec

    @model_validator(mode="after")
    def _require_one_source(self) -> Self:
        if self.kind == "mcp" and bool(self.command) == bool(self.url):
            raise ValueError(Phrase("an mcp toolset needs either command or url"))
        if self.kind == "openapi" and not self.spec:
            raise ValueError(Phrase("an openapi toolset needs spec, the file or address of its description"))
        mcp = "an mcp toolset with a command" if self.command else "an mcp toolset with a url"
        source = Phrase(
            {"mcp": mcp, "openapi": "an openapi toolset", "python": "a python toolset"}[self.kind]
        )
        others = set().union(*_SOURCE_KEYS.values()) - _SOURCE_KEYS[source]
        if given := sorted(key for key in others if getattr(self, key)):
            raise ValueError(Phrase("{} takes no {}", source, joined(" or ", given)))
        return self

    @property
    def is_remote(self) -> bool:
        """Whether it is only an address: it names no code and no file on the server."""
        return bool(self.url) or "://" in self.spec

    @property
    def destination(self) -> tuple[object, ...]:
        """All that decides who gets its secrets."""
        hosts = [value for header, value in self.headers.items() if header.lower() == "host"]
        code = self.command, self.token_variable, self.module, self.folder
        return self.kind, code, self.url, self.spec, self.base_url, hosts

    @property
    def env_references(self) -> dict[str, str]:
        """For each key of `env` whose value is `${VARIABLE}`, that variable."""
        return {key: found[1] for key, value in self.env.items() if (found := _REFERENCE.fullmatch(value))}

    @property
    def plain_secrets(self) -> dict[str, str]:
        """The entries of `env` that look like secrets, and are written out."""
        return {
            key: value
            for key, value in self.env.items()
            if value and key not in self.env_references
            if SECRET_NAME.search(key) or LOGIN_IN_URL.search(value)
        }


class Prices(Spec):
    """The price of a million tokens, in the currency that you pay in."""

    input: Annotated[float, Field(ge=0, le=1e6)] = 0
    cached_input: Annotated[float, Field(ge=0, le=1e6)] | None = None
    """For input that the service had cached. Left out: the price of other input."""
    output: Annotated[float, Field(ge=0, le=1e6)] = 0


class Fallback(Spec):
    """A model that stands in for an agent's own. It inherits neither its prices nor its `extra_body`."""

    connection: Name
    model: RemoteId
    prices: Prices | None = None
    extra_body: dict[str, JsonValue] = {}


class EmbedderSpec(Spec):
    """A model that turns text into vectors."""

    connection: Name
    model: RemoteId
    prices: Prices | None = None

    @property
    def identity(self) -> tuple[str, str]:
        """Only vectors of one identity can be compared."""
        return self.connection, self.model


class KnowledgeSpec(Spec):
    """A knowledge base's settings."""

    embedder: EmbedderSpec | None = None
    downloads: bool = False
    """Whether a user who was shown a passage may have its whole file."""


class AgentSpec(Spec):
    """A connection, a model (or Coze bot or workflow) and instructions."""

    connection: Name
    model: RemoteId | None = None
    bot_id: RemoteId | None = None
    workflow_id: RemoteId | None = None
    description: Description = ""
    instructions: Annotated[str, Field(max_length=MAX_TEXT_CHARS)] = ""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_output_tokens: Count | None = None
    context_tokens: Annotated[int, Field(ge=0, le=10_000_000), _WHOLE] = 32_000
    """How much of the earlier conversation the agent is shown."""
    tools: tuple[ToolName, ...] = ()
    """Whole toolsets, or single tools as `toolset.tool`."""
    knowledge: Annotated[tuple[Name, ...], Field(max_length=32)] = ()
    """The knowledge bases that it answers from."""
    extra_body: dict[str, JsonValue] = {}
    prices: Prices | None = None
    fallback: Annotated[tuple[Fallback, ...], Field(max_length=8)] = ()
    """The models to try, in order, when its own fails."""
    enabled: bool = True

    @model_validator(mode="after")
    def _require_one_target(self) -> Self:
        if sum(target is not None for target in (self.model, self.bot_id, self.workflow_id)) != 1:
            raise ValueError(Phrase("needs exactly one of model, bot_id and workflow_id"))
        if self.fallback and self.model is None:
            raise ValueError(
                Phrase("a Coze bot or workflow takes no fallback, since it may have acted when it fails")
            )
        return self

    def on_each_model(self) -> list[Self]:
        """The agent as it is, and then on each fallback."""
        return [self, *(self.model_copy(update=dict(spare)) for spare in self.fallback)]

    @property
    def target(self) -> str:
        return self.model or self.bot_id or self.workflow_id or ""

    @property
    def served(self) -> tuple[str, str | None]:
        return self.connection, self.model

    @property
    def connections(self) -> list[str]:
        return list(dict.fromkeys([self.connection, *(spare.connection for spare in self.fallback)]))

    @property
    def toolsets(self) -> list[str]:
        return list(dict.fromkeys(name.partition(".")[0] for name in self.tools))


class Position(Spec):
    x: Coordinate = 0
    y: Coordinate = 0


class Node(Spec):
    """An agent's place in a team."""

    id: NodeId
    role: Annotated[str, Field(min_length=1, max_length=80), _ANY_CASE]
    agent: Annotated[str, Field(max_length=80)] = ""
    config: dict[str, JsonValue] = {}
    position: Position | None = None


def _edge_from_table(edge: object) -> object:
    if isinstance(edge, dict) and edge.keys() <= {"source", "target", "condition"}:
        ends = [edge.get("source"), edge.get("target")]
        return [*ends, edge["condition"]] if edge.get("condition") else ends
    return edge


Edge = Annotated[tuple[Label, ...], Field(min_length=2, max_length=3), BeforeValidator(_edge_from_table)]
"""Source and target. A third item would be a condition, which validation refuses by name."""


class TeamSpec(Spec):
    """A draft. It may break its template's rules; only publishing demands them."""

    template: Annotated[str, Field(max_length=80), _ANY_CASE]
    name: Label = ""
    description: Description = ""
    nodes: Annotated[tuple[Node, ...], Field(max_length=MAX_NODES)] = ()
    edges: Annotated[tuple[Edge, ...], Field(max_length=MAX_EDGES)] | None = None
    """Left out: the template's required edges."""
    entry_node: Annotated[str, Field(max_length=80)] | None = None
    max_rounds: Annotated[int, _WHOLE] | None = None
    """Left out: the template's default."""
    max_tokens: Count = 1_000_000
    max_seconds: Annotated[float, Field(gt=0, le=604_800)] = 900
    max_tool_calls: Annotated[int, Field(ge=0, le=1000), _WHOLE] = 25
    uploads: bool = False
    """Whether users may attach images and documents."""
    output_schema: dict[str, JsonValue] | None = None
    """A JSON schema that every answer must fit."""
    continuity_bonus: Annotated[float, Field(ge=-100, le=100)] = 0.1

    def with_role(self, role: str) -> list[Node]:
        return [node for node in self.nodes if node.role == role]


class Blueprint(Spec):
    """A team with its agents, as a revision freezes them."""

    team: TeamSpec
    agents: dict[str, AgentSpec]
    tools: dict[str, tuple[PublishedTool, ...]] = {}
    """By agent, for those that have any."""

    @cached_property
    def may_cite(self) -> bool:
        return self.team.uploads or any(agent.knowledge for agent in self.agents.values())
