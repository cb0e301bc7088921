"""Chinese for the chat and the console alike. A refusal is in English, and is translated by its code."""

import json
from pathlib import Path

REASONS: dict[str, str] = json.loads(Path(__file__).with_name("reasons.zh.json").read_bytes())


def is_chinese(language: str | None) -> bool:
    """`language` is a tag such as zh-CN, or an Accept-Language header."""
    return (language or "").lower().startswith("zh")


def explain(code: str, message: str, language: str | None) -> str:
    """The message still follows the Chinese, since it has the names, the figures and the service's words."""
    return f"{REASONS[code]}\n\n{message}" if is_chinese(language) and code in REASONS else message
