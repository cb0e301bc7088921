"""Calling a service's operations, at an address that an admin gave or agreed to."""

import asyncio
from typing import Any
from urllib.parse import urlencode, urljoin

from aiohttp import ClientResponse
from multidict import CIMultiDict
from pydantic_core import to_json
from yarl import URL

from lingbase.limits import MAX_RECORD_BYTES
from lingbase.phrases import Phrase
from lingloom.specs import ToolSpec
from lingloom.tools import http
from lingloom.tools.base import MAX_TOOLSET_TOOLS, CutOff, Outcome, ToolContext, Toolset, Unusable
from lingloom.tools.openapi.description import MAX_BYTES, read_description
from lingloom.tools.openapi.operations import describe, operations_of
from lingloom.tools.openapi.request import TARGET, body_of, headers_of, is_reserved, path_of, query_of
from lingloom.tools.results import CUT_MARK, not_text

# A gateway passed the request on and got no answer. 520 and 524 are Cloudflare's.
_IN_DOUBT = (502, 504, 520, 524)


class OpenApiClient:
    def __init__(self, toolset: Toolset) -> None:
        self._toolset = toolset
        self._spec = toolset.spec
        self._given_headers = [*toolset.spec.headers, toolset.spec.token_header or ""]
        self._http = http.Http(toolset)

    async def discover(self) -> list[ToolSpec]:
        tools: list[ToolSpec] = []
        where, size = Phrase("its description"), 0
        try:
            document = await read_description(self._toolset, self._http)
            for operation in list(operations_of(document)):
                where = Phrase("the description of {}", operation)
                tool = await asyncio.to_thread(describe, operation, document, self._given_headers)
                tools.append(tool)
                size += len(to_json(tool.parameters)) + len(tool.description)
                if len(tools) > MAX_TOOLSET_TOOLS or size > MAX_BYTES:
                    raise Unusable(
                        "it has over {:,} tools, or {} MB of them", MAX_TOOLSET_TOOLS, MAX_BYTES >> 20
                    )
        except KeyError as error:
            raise Unusable("{} lacks {}", where, error) from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise Unusable("{} has a value of the wrong type", where) from None
        if not tools:
            raise Unusable("its description has no operations")
        return [self._with_server(tool) for tool in tools]

    async def connect(self, tool: ToolSpec) -> None:
        pass

    async def call(self, tool: ToolSpec, arguments: dict[str, Any], context: ToolContext) -> Outcome:
        target = TARGET.validate_python(tool.target)
        place, key = ("", "") if self._spec.token_header else target.key
        query = query_of(target, arguments)
        given = headers_of(target, arguments).items()
        headers = CIMultiDict({k: x for k, x in given if not is_reserved(k, self._given_headers)})
        if place == "query" and self._toolset.token:
            query.append(urlencode({key: self._toolset.token.strip()}))
            headers.update(self._spec.headers)
        else:
            headers.update(http.toolset_headers(self._toolset, key if place == "header" else None))
        headers.update(http.context_headers(context))
        headers.setdefault("Accept", "application/json, */*;q=0.8")
        base = str(self._base(target.server).with_query(None).with_fragment(None)).rstrip("/")
        url = URL(f"{base}{path_of(target, arguments)}?{'&'.join(query)}".rstrip("?"), encoded=True)
        body = body_of(target.body, arguments) if target.body else None
        async with self._http.request(target.method, url, headers, body) as response:
            return await _outcome(response)

    async def close(self) -> None:
        await self._http.close()

    def _with_server(self, tool: ToolSpec) -> ToolSpec:
        """Check the server now. One on the description's own host is kept as a path, and so moves with it."""
        server = "/" if self._spec.base_url else str(tool.target["server"])
        base = self._base(server)
        is_own = "://" in self._spec.spec and not self._spec.base_url
        target = tool.target | {"server": base.raw_path if is_own else server}
        return tool.model_copy(update={"target": target})

    def _base(self, server: str) -> URL:
        spec = self._spec
        if spec.base_url:
            return http.address(spec.base_url)
        if "://" in spec.spec:
            url = http.address(urljoin(spec.spec, server))
            is_trusted = http.is_same_origin(url, http.address(spec.spec))
        elif "://" in server and "{" not in server:
            url, is_trusted = http.address(server), not self._toolset.token
        else:
            raise Unusable("its description names no server. Give the service's address as base_url")
        if not is_trusted:
            raise Unusable(
                'its description names a server that you did not. To agree, set base_url = "{}"', url
            )
        return url


async def _outcome(response: ClientResponse) -> Outcome:
    status = http.status_of(response)
    if response.status in _IN_DOUBT:
        raise CutOff(f"a gateway answered {status}")
    data = await http.read_up_to(response, MAX_RECORD_BYTES)
    text = _text_of(response, data) + (CUT_MARK if len(data) > MAX_RECORD_BYTES else "")
    if response.status == 200 and text:
        return Outcome(text)
    if location := response.headers.get("Location"):
        status += f"\nLocation: {location}" + (" (not followed)" if response.status >= 300 else "")
    # 303 is how a form says that it is done.
    return Outcome(f"{status}\n{text}".strip(), response.status >= 300 and response.status != 303)


def _text_of(response: ClientResponse, data: bytes) -> str:
    kind = response.content_type
    is_binary = kind.startswith(("image/", "audio/", "video/", "application/pdf")) or b"\0" in data[:1000]
    if data and is_binary and not response.charset:
        return not_text(kind, len(data))
    try:
        return data.decode(response.charset or "utf-8-sig", "replace")
    except LookupError:
        return data.decode(errors="replace")
