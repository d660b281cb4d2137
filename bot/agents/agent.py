"""Runs a pydantic-ai `Agent` as a thread's turns."""

import logging
import os
from dataclasses import dataclass, replace
from types import NoneType
from typing import Any, Self
from weakref import WeakKeyDictionary

import pydantic_ai
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UsageLimitExceeded
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, UserPromptPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset
from pydantic_core import to_json, to_jsonable_python

from sayso.bot.agents import prompts
from sayso.bot.agents.tool_names import NamedForModel
from sayso.bot.agents.tools import Calls, GatedToolset
from sayso.bot.agents.transcript import Transcript, trimmed
from sayso.bot.limits import Limits
from sayso.bot.turns.agent import Resumable
from sayso.bot.turns.control import State
from sayso.bot.turns.turn import Turn
from sayso.gate.arguments import expand_arguments
from sayso.gate.clock import describe_duration
from sayso.gate.errors import SetupError

log = logging.getLogger("sayso")


class _CannotGoOn(Exception):
    """Ends the turn. Its text is posted in the thread."""


class ModelAgent(Resumable):
    def __init__(self, agent: AbstractAgent[Any, Any], limits: Limits) -> None:
        pydantic_ai.BANNER_ENABLED = False
        os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"
        if agent.deps_type not in (object, NoneType, Turn):
            raise SetupError("Sayso passes the turn as an agent's `deps`. Give it `deps_type=sayso.Turn`, or none.")
        self._agent, self._limits = agent, limits
        self._transcripts: WeakKeyDictionary[Turn, Transcript] = WeakKeyDictionary()

    async def __aenter__(self) -> Self:
        """Start the agent's MCP servers once. All threads share them."""
        try:
            await self._agent.__aenter__()
        except SetupError:
            raise
        except Exception as error:
            raise SetupError(f"The agent did not start ({one_line(error)}). Check its model and toolsets.") from error
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            await self._agent.__aexit__(None, None, None)
        except Exception as error:  # an MCP connection that broke earlier raises again here
            log.warning("The agent did not close cleanly: %s", one_line(error))

    async def can_resume(self, turn: Turn) -> bool:
        transcript = self._transcripts[turn] = Transcript.load(await turn.recall())
        return bool(transcript.open_calls)

    def was_paused(self, turn: Turn) -> bool:
        return self._transcripts[turn].paused

    def on_pause(self, turn: Turn, paused: bool) -> None:
        """Store the pause. Otherwise a restart would run an action that someone is holding back."""
        transcript = self._transcripts.get(turn)
        if transcript and transcript.paused != paused:
            transcript.paused = paused
            turn.remember_soon(transcript.dump())

    async def __call__(self, turn: Turn) -> str:
        transcript = Transcript.load(await turn.recall())
        if turn.resumed:
            prompt, history = None, transcript.messages
        else:
            history = trimmed(transcript.settled(), self._limits.history_bytes, keep_last_step=False)
            prompt = await prompts.opening(turn, with_thread=not history)
        transcript.paused = turn.state is State.PAUSED
        self._transcripts[turn] = transcript
        calls = Calls(turn, transcript, self._limits)
        try:
            result = await self._agent.run(
                prompt,
                message_history=history,
                instructions=prompts.INSTRUCTIONS,
                deps=None if self._agent.deps_type is NoneType else turn,
                capabilities=[_Supervision(turn, transcript, calls, self._limits, replaying=turn.resumed)],
                infer_name=False,
            )
        except _CannotGoOn as error:
            return str(error)
        except (ModelAPIError, UsageLimitExceeded) as error:
            log.exception("The model failed in thread %s:%s", turn.channel, turn.thread)
            return f"{_trouble(error)} The server's log has the details. Write again to go on."
        await turn.checkpoint()
        transcript.advance(result.all_messages())
        await calls.save()
        if isinstance(result.output, str):
            return result.output if result.output.strip() else "The model had nothing to add."
        return f"```json\n{to_json(result.output, indent=2, serialize_unknown=True).decode()}\n```"


@dataclass
class _Supervision(AbstractCapability[Any]):
    """The hooks on one turn's run. They add the gate, checkpoints and new messages, and store the history."""

    turn: Turn
    transcript: Transcript
    calls: Calls
    limits: Limits
    replaying: bool  # the first batch of tool calls was made before a restart

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")  # so that no other hook can change the approved arguments

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return NamedForModel(GatedToolset(toolset, self.calls))

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        """Pass tools marked `requires_approval` on to `GatedToolset`, which asks a person as for any other tool."""
        return requests.build_results(approve_all=True)

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if Agent.is_call_tools_node(node) and node.model_response.tool_calls and not self.replaying:
            self.transcript.advance(ctx.messages)
            await self.calls.save()
            if node.model_response.text:
                await self.turn.say(node.model_response.text)
        return node

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> ModelResponse:
        await self.turn.checkpoint()
        self.replaying = False
        await self.turn.cancel_inherited_requests()
        try:
            async with self.turn.busy(self.limits.model_s, harmless=True):
                response: ModelResponse = await handler(request_context)
        except TimeoutError:
            await self.turn.checkpoint()
            limit = describe_duration(self.limits.model_s)
            raise _CannotGoOn(f"The model did not answer within {limit}. Write again to go on.") from None
        return response

    async def process_history(self, ctx: RunContext[Any], messages: list[ModelMessage]) -> list[ModelMessage]:
        *earlier, last = messages
        if isinstance(last, ModelRequest) and (typed := self.turn.take_messages()):
            self.calls.allow_asking_again()
            said = "\n".join([await prompts.spoken(self.turn, each) for each in typed])
            last = replace(last, parts=[*last.parts, UserPromptPart(said)])
        messages = trimmed([*earlier, last], self.limits.history_bytes, keep_last_step=True)
        self.transcript.advance(messages)
        await self.calls.save()
        return messages

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        kinds = {tool.kind for tool in request_context.model_request_parameters.native_tools} - {"tool_search"}
        if kinds:
            raise _CannotGoOn(
                f"This agent has tools that its provider would run unasked ({', '.join(sorted(kinds))}), so I did not"
                " start it. Whoever runs it must replace them with function tools or MCP tools."
            )
        return request_context

    async def before_output_process(self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any) -> Any:
        """Ask before an output function runs. It is in no toolset, so `GatedToolset` does not see it."""
        if output_context.has_function:
            args = output if isinstance(output, dict) else {"output": output}
            name = output_context.function_name or "output"
            if not (decision := await self.turn.ask(name, expand_arguments(args, other=to_jsonable_python))):
                raise _CannotGoOn(f"Not done: {decision.reason}")
        return output


def _trouble(error: Exception) -> str:
    if isinstance(error, UsageLimitExceeded):
        return "This turn has used all the model requests that one turn may."
    if isinstance(error, ModelHTTPError):
        hint = {401: " Check its key.", 404: " Check the model's name."}.get(error.status_code, "")
        return f"The model's provider answered with HTTP {error.status_code}.{hint}"
    return "The model could not be reached."


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()).rstrip(".") or type(error).__name__
