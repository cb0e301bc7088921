"""The connection of kind `environment`: whatever service this process's settings name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from pydantic import SecretStr

from lingloom.errors import ProviderError
from lingloom.providers import TRIAL_MODEL
from lingloom.providers.base import Endpoint
from lingloom.settings import Settings
from lingloom.specs import ConnectionSpec

OPENAI_URL = "https://api.openai.com/v1"
DASHSCOPE_URL = "https://dashscope.aliyuncs.com/compatible-mode/v1"
DEFAULT_MODEL = "default"
"""As an agent's model on such a connection: `LINGLOOM_MODEL`, or else one that the service lists."""

_NOT_FOR_CHAT = re.compile(
    r"embed|rerank|bge-|minilm|moderation|guard|tts|whisper|transcribe|audio|realtime|live|image|dall-e|sora"
    r"|ocr|search|codex|davinci|babbage",
    re.IGNORECASE,
)
# Each service's general model of middling price, by the shape of its name, since versions are retired.
_PREFERRED = (
    r"gpt-[\d.]+-mini",
    r"qwen-plus",
    r"deepseek-chat",
    r"[\w.-]+-flash",
    r"gpt-[\d.]+o?(-mini)?",
    r".+",
)


@dataclass(frozen=True, slots=True)
class Environment:
    base_url: str | None = None
    openai_key: SecretStr | None = None
    dashscope_key: SecretStr | None = None
    named_model: str | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Environment":
        return cls(
            settings.openai_base_url, settings.openai_api_key, settings.dashscope_api_key, settings.model
        )

    @property
    def is_local(self) -> bool:
        return not (self.base_url or self.openai_key or self.dashscope_key)

    @property
    def is_named(self) -> bool:
        return bool(self.named_model) or not self.is_local

    @property
    def model(self) -> str | None:
        """None if the service's list is to decide."""
        return self.named_model or (TRIAL_MODEL if self.is_local else None)

    def endpoint(self, stored: Endpoint) -> Endpoint:
        """The stored connection's limits and headers, with the address and token of the settings."""
        if self.is_local:
            return Endpoint(stored.name, stored.spec.model_copy(update={"kind": "local"}))
        url, key = self.base_url, self.openai_key
        try:
            host = urlsplit(url or DASHSCOPE_URL).hostname or ""
            if self.dashscope_key and not key and host.endswith(".aliyuncs.com"):
                url, key = url or DASHSCOPE_URL, self.dashscope_key
            url = ConnectionSpec(kind="openai", base_url=url or OPENAI_URL).url
        except ValueError:
            message = "OPENAI_BASE_URL must be an address with no login or query, such as {}."
            raise ProviderError("invalid_setting", message, OPENAI_URL) from None
        spec = stored.spec.model_copy(update={"kind": "openai", "base_url": url})
        return Endpoint(stored.name, spec, key.get_secret_value() if key else None)


def choose_model(listed: Sequence[str]) -> str | None:
    """The latest version of the first kind that the service has."""
    usable = [name for name in listed if not _NOT_FOR_CHAT.search(name)]
    for pattern in _PREFERRED:
        if found := [name for name in usable if re.fullmatch(pattern, name.rpartition("/")[2])]:
            return max(found, key=_version)
    return None


def _version(name: str) -> list[int]:
    found = re.search(r"\d{1,9}(\.\d{1,9})*", name)
    return [int(part) for part in found[0].split(".")] if found else []
