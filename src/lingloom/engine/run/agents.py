"""Asking an agent: its model, then the tools or the person that it asks for, then its model again."""

import re
from collections.abc import Sequence

from lingbase.phrases import Phrase
from lingloom.engine.demands import Demands
from lingloom.engine.run import prompt
from lingloom.engine.run.budget import SAFE_OUTPUT_TOKENS
from lingloom.engine.run.client_tools import ClientTools
from lingloom.engine.run.context import Context
from lingloom.engine.run.models import ModelCalls, ModelRequest
from lingloom.engine.run.sources import NO_MATERIAL, SEARCH_TOOL, Material, Sources
from lingloom.engine.run.stream import PARAGRAPH_BREAK
from lingloom.engine.run.tools import ToolCalls
from lingloom.errors import ProviderError
from lingloom.providers.base import Call, Prompt
from lingloom.providers.failures import REJECTED
from lingloom.specs import Node, PublishedTool
from lingloom.steps import CLIENT, PersonStep, ReplyStep, StepKey
from lingloom.templates.base import Question
from lingloom.text import exact_json

IN_JSON = "Reply with only JSON that fits this schema:\n{schema}"

_ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)
_NO_VISION = Phrase(
    "This team's model cannot look at images. Send the message again with its content as text."
)


class AgentLoop:
    def __init__(self, context: Context, demands: Demands) -> None:
        self.models = ModelCalls(context)
        self.sources = Sources(context)
        self.client = ClientTools(context.journal, demands, context.claim.recorded)
        self.prompts: dict[StepKey, Prompt] = {}
        """In a replay, what each recorded reply was sent."""
        self.said: ReplyStep | None = None
        """What the person has been told so far: a question, or as much of the answer as there is."""
        self.schema = demands.output_schema or context.blueprint.team.output_schema
        self.has_asked_for_schema = False
        self._tools = ToolCalls(context, self.sources, self.client)
        self.begin = self._tools.begin
        self._context = context
        self._output_limit = demands.max_output_tokens
        self._stops = demands.stop_sequences

    async def ask(self, key: StepKey, node: Node, question: Question) -> ReplyStep:
        """The agent's last reply. If that is the answer, its text begins with what the agent said before."""
        agent = self._context.blueprint.agents[node.agent]
        material = NO_MATERIAL if question.is_converting else await self.sources.for_request(agent)
        call = self._first_call(node, question, material)
        if self._stops and agent.model:  # a Coze run that is dropped would go on at the service
            question = question._replace(stops=self._stops)
        # Only OpenAI-style connections are sent images, and only their services know which models take them.
        if material.images and call.endpoint.spec.kind not in ("openai", "environment"):
            raise ProviderError("images_unsupported", _NO_VISION)
        try:
            return await self._loop(key, node.agent, call, question)
        except ProviderError as error:
            if material.images and error.code == REJECTED.code and _ABOUT_IMAGES.search(error.message):
                raise ProviderError("images_unsupported", "{} {}", _NO_VISION, error.message) from None
            raise

    async def _loop(self, key: StepKey, agent: str, call: Call, question: Question) -> ReplyStep:
        wants_tools, paragraphs = bool(call.tools), ""
        while True:
            is_out_of_calls = wants_tools and self._tools.calls_left <= 0
            if is_out_of_calls:
                call = call._replace(tools=(), prompt=prompt.out_of_calls(call.prompt))
            # An answer that may yet be converted is not shown as it is written.
            is_shown = not (self.schema or self.client.choice.is_required)
            asked = question if is_shown else question._replace(is_last=False, opening=None)
            theirs = () if is_out_of_calls else self.client.offered(question, call)
            request = ModelRequest(key, agent, call, asked, paragraphs, is_out_of_calls)
            reply = await (self._reply_with(theirs, request) if theirs else self.models.reply(request))
            if self._context.journal.is_replay:
                self.prompts[key] = call.prompt
            if reply.question:
                call = call._replace(person_said=self._person_said(reply))
                key = key.later()
                continue
            whole = _after(paragraphs, reply)
            if is_shown and (question.is_last or reply.is_answer) and whole.text:
                self.said, paragraphs = whole, whole.text
            if reply.limit or not reply.tool_calls:
                return whole
            if not self.client.unread:
                self._context.live.extend_answer(paragraphs)  # a recorded reply has not been streamed
            tools = {tool.name: tool for tool in (*call.tools, *theirs)}
            results = await self._tools.results(reply, call.agent, tools)
            call = call._replace(prompt=prompt.with_results(call.prompt, reply, results, tools))
            key = key.later(1 + len(results))
            wants_tools |= any(result.toolset != CLIENT for result in results)
            if any(result.toolset == CLIENT for result in results):
                self.said, paragraphs = None, ""  # the client got that text with the calls

    async def _reply_with(self, theirs: Sequence[PublishedTool], request: ModelRequest) -> ReplyStep:
        must_call = self.client.choice.is_required
        call = request.call._replace(tools=[*request.call.tools, *theirs], must_call=must_call)
        try:
            return await self.models.reply(request._replace(call=call))
        except ProviderError as error:
            # Chat clients offer tools that their users never chose, also to models that can call none.
            if must_call or error.code != REJECTED.code or "tool" not in error.message.lower():
                raise
        return await self.models.reply(request)

    def _person_said(self, question: ReplyStep) -> str:
        self.said = question
        answer = self._context.journal.wait(question.key, PersonStep)
        self.said = None
        return answer.text

    def _first_call(self, node: Node, question: Question, material: Material) -> Call:
        claim, blueprint = self._context.claim, self._context.blueprint
        agent, asked = blueprint.agents[node.agent], self._output_limit
        # A client may lower the limit on replies, except on a router's, which is of no use unless whole.
        if asked and not question.is_routing and asked < (agent.max_output_tokens or SAFE_OUTPUT_TOKENS):
            agent = agent.model_copy(update={"max_output_tokens": asked})
        has_tools = node.agent in blueprint.tools and not question.is_converting
        tools = self._own_tools(node, question, material) if has_tools else ()
        # Held to a schema, many models can call no tool.
        is_free = question.is_converting or not (tools or self.client.choice.names or agent.workflow_id)
        if self.schema and question.is_last and is_free and not self.client.choice.is_required:
            self.has_asked_for_schema = True
            brief = IN_JSON.format(schema=exact_json(self.schema))
            question = question._replace(schema=self.schema, brief=f"{question.brief}\n\n{brief}".strip())
        return Call(
            self.models.endpoints[agent.connection],
            agent,
            prompt.first_prompt(self._context, node, question, material, self._tools.acts),
            user=claim.conversation.user_name,
            turn=claim.row.number,
            schema=question.schema,
            tools=tools,
        )

    def _own_tools(self, node: Node, question: Question, material: Material) -> list[PublishedTool]:
        blueprint = self._context.blueprint
        tools = [tool for tool in blueprint.tools[node.agent] if tool.reads or question.may_act]
        has_documents = blueprint.agents[node.agent].knowledge or material.excerpted
        # An agent without tools may have a model that cannot call any.
        may_search = tools and has_documents and all(tool.name != SEARCH_TOOL.name for tool in tools)
        return [*tools, SEARCH_TOOL] if may_search else tools


def _after(paragraphs: str, reply: ReplyStep) -> ReplyStep:
    if not paragraphs:
        return reply
    return reply.model_copy(update={"text": PARAGRAPH_BREAK.join(filter(None, (paragraphs, reply.text)))})
