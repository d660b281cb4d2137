"""Puts a model's tool calls through the gate, and stores the result of each."""

import hashlib
import json
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic_ai import ModelRetry, RunContext, ToolDenied, ToolFailed, ToolReturn
from pydantic_ai.messages import ToolReturnPart
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset
from pydantic_core import PydanticSerializationError, to_jsonable_python

from sayso.bot.agents.edits import edited, with_changes
from sayso.bot.agents.tool_errors import NotSent, result_is_unknown
from sayso.bot.agents.tool_names import name_for_model
from sayso.bot.agents.transcript import Transcript
from sayso.bot.limits import Limits
from sayso.bot.turns.control import Stopped
from sayso.bot.turns.turn import Turn
from sayso.gate.arguments import expand_arguments
from sayso.gate.asking import Ask, fingerprint
from sayso.gate.editing.tools import edit_options
from sayso.gate.errors import SaysoError, StoreError
from sayso.gate.request import Decision, Denied

log = logging.getLogger("sayso")

Run = Callable[[dict[str, Any]], Awaitable[Any]]  # takes an approver's changes

_UNKNOWN = (
    "This call was approved and had begun, but its result is unknown: it may have taken effect. Do not simply retry it."
    " Check what happened, or tell the people in the thread, and repeat it only if they ask you to."
)
_EXPIRED = "Not run: the request expired. Nobody refused it; nobody answered in time. Ask again only if told to."


class Calls:
    """One turn's tool calls. A call never raises, because pydantic-ai would then cancel the other calls too."""

    def __init__(self, turn: Turn, transcript: Transcript, limits: Limits) -> None:
        self._unanswered: dict[str, str] = {}  # by fingerprint: what the model was told when nobody answered
        self._turn, self._transcript, self._limits = turn, transcript, limits

    def allow_asking_again(self) -> None:
        """An unanswered call is not asked again until someone writes in the thread. Call this when they do."""
        self._unanswered.clear()

    async def save(self) -> None:
        await self._turn.remember(self._transcript.dump())

    async def make(
        self, id: str, tool: str, args: dict[str, Any], run: Run, *, read_only: bool, schema: dict[str, Any]
    ) -> Any:
        """Ask, and run the tool after a yes. Returns its result, a `ToolDenied` or a `ToolFailed`."""
        if known := self._transcript.journal.get(id):
            return _replayed(known)
        if any(call.tool_call_id == id for call in self._transcript.open_calls[self._limits.calls_at_once :]):
            return ToolFailed(f"Not run: make at most {self._limits.calls_at_once} calls at once.")
        action = ""
        try:
            shown = expand_arguments(args, other=to_jsonable_python)
            if (action := fingerprint(Ask(tool=tool, args=shown))) in self._unanswered:
                return ToolDenied(self._unanswered[action])
            key = hashlib.sha256(json.dumps([self._transcript.batch, id]).encode()).hexdigest()
            options = edit_options(schema, shown) | {"key": key, "auto_approvable": read_only}
            async with self._turn.approved(tool, shown, **options) as decision:
                return await self._run(id, tool, run, decision)
        except Stopped:  # not written to the journal, so that a resumed turn makes this call again
            return ToolDenied("The turn was stopped.")
        except Denied as denial:
            result: Any = ToolDenied(await self._explain(denial.decision))
            if denial.decision.status == "denied" and denial.decision.cause != "person":
                self._unanswered[action] = result.message
        except (SaysoError, PydanticSerializationError) as error:
            result = ToolFailed(f"Not run: {error}")
        await self._note(id, tool, result)
        return result

    async def _run(self, id: str, tool: str, run: Run, decision: Decision) -> Any:
        self._transcript.journal[id] = _part(id, tool, with_changes(ToolFailed(_UNKNOWN), decision.changes))
        await self.save()
        ok: bool | None
        try:
            async with self._turn.busy(self._limits.tool_s):
                result = await run(decision.changes)
            result, ok, detail = self._bounded(id, tool, result), True, ""
        except (Exception, SystemExit) as error:
            message, ok, detail = _after_error(error, decision)
            result = ToolFailed(message[: self._limits.result_chars])
        result = with_changes(result, decision.changes)
        await self._note(id, tool, result)
        await self._turn.report(decision.id, ok, detail)
        return result

    def _bounded(self, id: str, tool: str, result: Any) -> Any:
        try:
            text = _part(id, tool, result).model_response_str()
        except PydanticSerializationError:  # the tool has run, so do not report a failure
            text = result = str(result)
        most = self._limits.result_chars
        return result if len(text) <= most else f"{text[:most]}\n(Cut: this is {most:,} of {len(text):,} characters.)"

    async def _note(self, id: str, tool: str, result: Any) -> None:
        self._transcript.journal[id] = _part(id, tool, result)
        try:
            await self.save()
        except StoreError as error:
            log.error("What became of a call to %s was not stored: %s", tool, error)

    async def _explain(self, decision: Decision) -> str:
        if decision.status == "approved":
            return f"Not run: it was approved, but the approval can no longer be used. {decision.reason}"
        if decision.cause == "person":
            return f"Not run: {await self._turn.name_of(decision.by or '')} said no. Reason: {decision.reason}"
        if decision.cause == "rule":
            return f"Not run: an admin's rule forbids it. Do not reach the same end another way. {decision.reason}"
        if decision.cause == "expired":
            return _EXPIRED
        return f"Not run: the request was {decision.cause}, and nobody decided it. {decision.reason}"


@dataclass
class GatedToolset(WrapperToolset[Any]):
    calls: Calls

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        async def run(changes: dict[str, Any]) -> Any:
            # A person has approved by now, so a tool with `requires_approval` must not ask again.
            approved = replace(ctx, tool_call_approved=True)
            return await self.wrapped.call_tool(name, await edited(tool_args, changes, approved, tool), approved, tool)

        hints = tool.tool_def.annotations
        result = await self.calls.make(
            ctx.tool_call_id or name,
            name,
            tool_args,
            run,
            schema=tool.tool_def.parameters_json_schema,
            read_only=bool(hints and hints.read_only),
        )
        if isinstance(result, ToolFailed):
            raise result
        return result


def _after_error(error: BaseException, decision: Decision) -> tuple[str, Literal[False] | None, str]:
    """What to tell the model, the outcome (None if it is unknown), and the card's detail."""
    if isinstance(error, NotSent):
        return f"Not run: {error}", False, str(error)
    if result_is_unknown(error):
        log.warning("The result of request %s is unknown: %r", decision.id, error.__cause__ or error)
        return _UNKNOWN, None, "The tool did not answer in time, or its answer was lost or unclear."
    if isinstance(error, ModelRetry | ToolFailed):  # a retry is a new call, and needs its own yes
        return error.message, False, "The tool reported an error."
    log.error("The tool of request %s failed", decision.id, exc_info=error)
    return f"The tool raised {type(error).__name__}.", False, type(error).__name__


def _part(id: str, tool: str, result: Any) -> ToolReturnPart:
    tool = name_for_model(tool)
    if isinstance(result, ToolDenied | ToolFailed):
        denied = isinstance(result, ToolDenied)
        return ToolReturnPart(tool, result.message, id, outcome="denied" if denied else "failed")
    return ToolReturnPart(tool, result.return_value if isinstance(result, ToolReturn) else result, id)


def _replayed(part: ToolReturnPart) -> Any:
    if part.outcome == "success":
        return part.content
    return (ToolDenied if part.outcome == "denied" else ToolFailed)(str(part.content))
