"""One session: passes messages both ways, and holds each tool call until it is approved.

Other messages pass as the lines that they are, and a call is written anew from what its card showed. While no call
waits, the lease is renewed without collecting, so a no still stops it.
"""

import asyncio
import json
import secrets
import socket
from collections.abc import Awaitable, Callable
from itertools import count

from sayso.cli.mcp import messages
from sayso.cli.mcp.approvals import Approvals
from sayso.cli.mcp.messages import CALL, Call, Id, Json, encode, is_id, part
from sayso.cli.mcp.pipes import Pipes, Server
from sayso.cli.mcp.runs import Run, Runs
from sayso.cli.mcp.tools import Tools
from sayso.cli.terminal import note
from sayso.cli.wait import on_signals
from sayso.client import Client
from sayso.client.remote_ask import FINAL_CALL_S
from sayso.gate.asking import Ask, Options, make_ask
from sayso.gate.editing.tools import edit_options
from sayso.gate.errors import Refused, SaysoError
from sayso.gate.request import Decision
from sayso.gate.tasks import Tasks

MOST_CALLS = 500
_MOST_REQUESTS = 10_000
_LAST_REPLIES_S = 1.0
# Progress must rise, and the tool's own comes after ours. So ours stays close to zero.
_PROGRESS_STEP = 1e-9
_CLIENT_GONE, _SERVER_GONE = "The MCP client exited.", "The MCP server stopped."


class Proxy:
    def __init__(self, client: Pipes, server: Server, sayso: Client, name: str, options: Options, wait_s: float):
        self._client, self._server, self._name = client, server, name
        self._options: Options = {"thread": f"mcp:{secrets.token_hex(8)}", **options}
        self._tools, self._approvals, self._runs = Tools(server.send), Approvals(sayso, wait_s), Runs(sayso)
        self._unanswered: dict[Id, object] = {}  # the client's requests; for `tasks/result`, with the task's id
        self._held: dict[Id, asyncio.Task[None]] = {}  # the calls that the server has not seen
        self._tasks = Tasks()
        self._caller, self._host = "An MCP client", socket.gethostname()

    async def run(self) -> bool:
        """Serve until one end goes, and close every card. Returns whether it was the client that went."""
        inward = self._tasks.spawn(_pump(self._client.receive, self._from_client))
        outward = self._tasks.spawn(_pump(self._server.receive, self._from_server))
        on_signals(("SIGINT", "SIGTERM", "SIGHUP"), lambda number: inward.cancel())
        try:
            await asyncio.wait([inward, outward], return_when=asyncio.FIRST_COMPLETED)
            return inward.done()
        finally:
            await self._close(_CLIENT_GONE if inward.done() else _SERVER_GONE, inward, outward)

    async def _close(self, reason: str, inward: asyncio.Task[None], outward: asyncio.Task[None]) -> None:
        self._approvals.why_gone = reason
        held = dict(self._held)
        for task in (inward, *held.values()):
            task.cancel()
        await asyncio.wait([inward, *held.values()])
        for id in held:
            self._answer(id, messages.error(id, messages.NOT_RUN, f"Not run. {reason}"))
        self._server.hang_up()

        async def end_runs() -> None:
            await asyncio.wait([outward], timeout=_LAST_REPLIES_S)
            for id in list(self._unanswered):
                self._answer(id, messages.error(id, messages.CONNECTION_CLOSED, f"{reason} The result is unknown."))
            await self._runs.close(reason, FINAL_CALL_S)

        await asyncio.gather(self._approvals.close(FINAL_CALL_S), end_runs())
        await self._tasks.close()

    # From the client

    async def _from_client(self, line: bytes) -> None:
        try:
            found = messages.parse(line)
        except Refused as refusal:
            await self._refuse(None, messages.PARSE_ERROR, refusal)
            return
        for message, own_line in found:
            id = part(message).get("id") if "method" in part(message) else None
            reused = is_id(id) and id in self._unanswered
            try:
                if reused:
                    raise Refused(f"The id {str(id)[:80]!r} belongs to a request that is still open.")
                await self._route(messages.checked(message), own_line)
            except Refused as refusal:
                await self._refuse(id if is_id(id) and not reused else None, messages.INVALID_REQUEST, refusal)

    async def _route(self, message: Json, line: bytes) -> None:
        method, params = message.get("method"), part(message, "params")
        if method is not None and "id" in message:
            if len(self._unanswered) >= _MOST_REQUESTS:
                raise Refused(f"{_MOST_REQUESTS:,} requests are open, which is the limit.")
            self._unanswered[message["id"]] = params.get("taskId") if method == "tasks/result" else None
        if caller := part(params, "clientInfo") or part(params, "_meta", "io.modelcontextprotocol/clientInfo"):
            self._caller = str(caller.get("name", self._caller))[:80].encode(errors="replace").decode()
        if method == CALL:
            call = Call.read(message["id"], params)
            self._held[call.id] = self._tasks.spawn(self._hold(call))
            return
        if method == "tools/list":
            self._tools.forget()
        if method == "notifications/cancelled" and is_id(id := params.get("requestId")):
            self._unanswered.pop(id, None)
            self._runs.cancelled(id)
            if held := self._held.pop(id, None):
                held.cancel()
                return
        await self._server.send(line)

    async def _refuse(self, id: Id | None, code: int, refusal: Refused) -> None:
        note(f"A message from the client was not passed on. {refusal}")
        if id is not None:
            self._unanswered.pop(id, None)
        await self._client.send(messages.error(id, code, f"Sayso did not pass this on. {refusal}"))

    def _answer(self, id: Id, line: bytes) -> None:
        self._unanswered.pop(id, None)
        self._held.pop(id, None)
        self._client.write(line)

    # A tool call

    async def _hold(self, call: Call) -> None:
        try:
            run = self._runs.next_round(call) if call.continues else await self._approve(call)
            if isinstance(run, str):
                self._answer(call.id, call.refusal(run))
                return
            # Nothing is awaited between the approval and the send, so a cancellation cannot come between them.
            del self._held[call.id]
            self._runs.sent(call.id, run)
            await self._server.send(call.line(run.changes), self._tools.schema(call.tool))
        except Exception as error:
            self._runs.not_sent(call.id)
            cause = error if isinstance(error, SaysoError) else f"The proxy failed ({type(error).__name__})."
            self._answer(call.id, call.refusal(f"Not run: Sayso blocked this. {cause}"))

    async def _approve(self, call: Call) -> Run | str:
        """The approved run, or what to tell the model."""
        if len(self._held) + len(self._approvals) + len(self._runs) > MOST_CALLS:
            if not self._approvals.is_left(call.fingerprint):
                raise Refused(f"{MOST_CALLS} calls are waiting or running, which is the limit.")
        await self._tools.refresh(call)
        steps = count(1)

        def on_waiting(code: str) -> None:
            if is_id(token := call.meta.get("progressToken")):
                progress = {"progressToken": token, "progress": next(steps) * _PROGRESS_STEP}
                progress["message"] = f"Waiting for approval in Slack ({code})."
                self._client.write(encode(method="notifications/progress", params=progress))

        outcome = await self._approvals.decide(call.fingerprint, self._ask_for(call), on_waiting)
        if not isinstance(outcome, Decision):
            return _still_waiting(outcome)
        return Run(outcome.id, call.fingerprint, outcome.changes) if outcome.granted else _denial(outcome)

    def _ask_for(self, call: Call) -> Ask:
        schema = self._tools.schema(call.tool)
        messages.check_names(call.arguments, part(schema, "properties"))
        options = self._options | edit_options(schema, call.arguments)
        options |= {
            "summary": f"{self._caller} on {self._host}",
            "auto_approvable": self._tools.is_read_only(call.tool),
        }
        return make_ask(options, tool=f"{self._name}_{call.tool}", args=call.arguments)

    # From the server

    async def _from_server(self, line: bytes) -> None:
        try:
            message = part(json.loads(line.decode(errors="replace")))
        except (ValueError, RecursionError):
            message = {}  # the client may judge it
        noted = False
        if method := message.get("method"):
            if method == "notifications/tools/list_changed":
                self._tools.forget()
            noted = self._runs.on_task_status(part(message, "params"))
        elif is_id(id := message.get("id")):
            if self._tools.takes(id, message) or id in self._held:  # the server cannot answer what it has not seen
                return
            noted = self._runs.on_reply(id, message, self._unanswered.pop(id, None))
        await self._client.send(json.dumps(message).encode() + b"\n" if noted else line.rstrip(b"\n") + b"\n")


async def _pump(receive: Callable[[], Awaitable[bytes]], handle: Callable[[bytes], Awaitable[None]]) -> None:
    try:
        while line := await receive():
            await handle(line)
    except SaysoError as error:
        note(str(error))


def _still_waiting(code: str | None) -> str:
    where = f"in Slack ({code})" if code else "(Sayso has yet to reply)"
    return (
        f"Not run yet: still waiting for approval {where}. Call again with exactly the same arguments to keep waiting."
        " That makes no second request. The tool runs once, and only during such a call."
    )


def _denial(decision: Decision) -> str:
    if decision.status == "approved":
        return f"Not run: it was approved, but the approval can no longer be used. {decision.reason}"
    if decision.cause == "person":
        return f"Not run: denied in Slack by {decision.by}. Reason: {decision.reason}"
    if decision.cause == "rule":
        return f"Not run: an admin's rule forbids it. Do not reach the same end another way. {decision.reason}"
    if decision.cause == "expired":
        return f"Not run: nobody answered in time. Ask again only if told to. {decision.reason}"
    return f"Not run: Sayso blocked this. {decision.reason}"
