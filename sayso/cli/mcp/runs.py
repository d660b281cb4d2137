"""Follows each approved call to its end, through further rounds or a task, and reports how it went."""

import asyncio
from dataclasses import dataclass

from cachetools import LRUCache

from sayso.cli.mcp.messages import CONNECTION_CLOSED, TIMED_OUT, Call, Id, Json, is_id, part, text_block
from sayso.client import Client
from sayso.gate.editing.tools import describe_changes
from sayso.gate.errors import Refused
from sayso.gate.tasks import Tasks

_NEXT_ROUND_S = 900.0
_TOOL_ERROR = "The tool reported an error."
_TASK_ENDS = {"completed": (True, ""), "failed": (False, _TOOL_ERROR), "cancelled": (None, "Its task was cancelled.")}


@dataclass(eq=False)
class Run:
    request: str
    fingerprint: str  # of the call as the client makes it, without the changes
    changes: Json


class Runs:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._open: set[Run] = set()
        self._sent: dict[Id, Run] = {}
        self._between_rounds: dict[Run, tuple[object, asyncio.TimerHandle]] = {}  # with the server's `requestState`
        self._as_tasks: LRUCache[Id, Run] = LRUCache(10_000)  # kept after the end, when the result is fetched
        self._reports = Tasks()

    def __len__(self) -> int:
        return len(self._open)

    def sent(self, id: Id, run: Run) -> None:
        self._open.add(run)
        self._sent[id] = run

    def next_round(self, call: Call) -> Run:
        """The approval covers one more round each time that the server asks for one, with the same arguments."""
        for run, (state, timer) in self._between_rounds.items():
            if run.fingerprint == call.fingerprint and state == call.params.get("requestState"):
                timer.cancel()
                del self._between_rounds[run]
                return run
        raise Refused("This continues no approved call. Make the call again from its start.")

    def cancelled(self, id: Id) -> None:
        if run := self._sent.pop(id, None):
            self._end(run, None, "The MCP client cancelled the call while it ran.")

    def not_sent(self, id: Id) -> None:
        if run := self._sent.pop(id, None):
            self._end(run, False, "The call could not be sent to the MCP server.")

    def on_reply(self, id: Id, reply: Json, task: object) -> bool:
        """`task` is the one whose result was asked for, if any. Returns whether this added a note to the reply."""
        result = part(reply, "result")
        if run := self._sent.pop(id, None):
            if result.get("resultType") == "input_required":
                reason = "The server asked for input, and the MCP client gave none."
                timer = asyncio.get_running_loop().call_later(_NEXT_ROUND_S, self._end, run, None, reason)
                self._between_rounds[run] = result.get("requestState"), timer
                return False
            status = part(result, "task") or result
            if "content" not in result and is_id(status.get("taskId")):
                self._as_tasks[status["taskId"]] = run
                return self.on_task_status(status)
        elif not (is_id(task) and (run := self._as_tasks.get(task))):
            return self.on_task_status(result)
        self._end(run, *_outcome(reply))
        return _tell_changes(run, reply)

    def on_task_status(self, status: Json) -> bool:
        """Returns whether this added a note to the task's result."""
        run = self._as_tasks.get(status["taskId"]) if is_id(status.get("taskId")) else None
        if not (run and (end := _TASK_ENDS.get(str(status.get("status"))))):
            return False
        self._end(run, *(_outcome(status) if "result" in status else end))
        return _tell_changes(run, status)

    async def close(self, reason: str, grace_s: float) -> None:
        for run in list(self._open):
            self._end(run, None, reason)
        await self._reports.close(grace_s)

    def _end(self, run: Run, ok: bool | None, detail: str) -> None:
        if waiting := self._between_rounds.pop(run, None):
            waiting[1].cancel()
        if run in self._open:
            self._open.remove(run)
            self._reports.spawn(self._client.report(run.request, ok, detail))


def _outcome(reply: Json) -> tuple[bool | None, str]:
    """The tool's own words stay off the card: they may hold things that a channel should not see."""
    if part(reply, "error").get("code") in (CONNECTION_CLOSED, TIMED_OUT):
        # Some servers also use the first code for any error of their own.
        return None, "The call ended with an error that does not say whether the tool ran."
    failed = reply.get("error") is not None or part(reply, "result").get("isError")
    return (False, _TOOL_ERROR) if failed else (True, "")


def _tell_changes(run: Run, reply: Json) -> bool:
    if not run.changes:
        return False
    note = describe_changes(run.changes)
    if problem := part(reply, "error"):
        problem["message"] = f"{problem.get('message')}\n{note}"
    elif result := part(reply, "result"):
        content = result.get("content")
        result["content"] = [*(content if isinstance(content, list) else []), text_block(note)]
    return True
