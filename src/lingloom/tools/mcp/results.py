"""A tool's result, in any of MCP's content types, as text for a model."""

import json
from typing import Any

from mcp import McpError

from lingloom.tools.base import Outcome
from lingloom.tools.mcp.messages import IS_CUT
from lingloom.tools.results import CUT_MARK, compact_json, not_text


def outcome_of(result: dict[str, Any]) -> Outcome:
    content = result.get("content")
    blocks = content if isinstance(content, list) else [content] if content else []
    parts = [_text_of(block) for block in blocks]
    if (data := result.get("structuredContent")) is not None and not _is_repeated(data, parts):
        parts.append(compact_json(data))
    mark = CUT_MARK if result.get(IS_CUT) else ""
    return Outcome("\n".join(parts) + mark, result.get("isError") is True)


def error_of(error: McpError) -> str:
    return f"{error}: {compact_json(error.error.data)}" if error.error.data else str(error)


def _text_of(block: Any) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "image" | "audio" as kind, "data": str(data)}:
            return not_text(block.get("mimeType") or kind, len(data.rstrip("=")) * 3 // 4)
        case {"type": "resource", "resource": {"uri": uri, "text": str(text)}}:
            return f"[{uri}]\n{text}"
        case {"type": "resource", "resource": {"uri": uri, "blob": str(data)} as resource}:
            return f"[{uri}]\n{not_text(resource.get('mimeType') or 'data', len(data.rstrip('=')) * 3 // 4)}"
        case {"type": "resource_link", "uri": uri}:
            return " ".join([f"[{uri}]", *(str(block[x]) for x in ("name", "description") if block.get(x))])
    return compact_json(block)


def _is_repeated(data: Any, parts: list[str]) -> bool:
    """Most servers send their structured content as text too, but some send only a summary there."""
    # The SDKs wrap what is not an object, as in {"result": ...}, and give each item of a list its own block.
    inner = next(iter(data.values())) if isinstance(data, dict) and len(data) == 1 else data
    if inner in (None, parts, "\n".join(parts)):
        return True
    try:
        values = [json.loads(part) for part in parts]
    except (ValueError, RecursionError):
        return False
    return values in ([data], [inner], inner)
