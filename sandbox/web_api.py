"""The Web API's HTTP layer: arguments, tokens, scopes, rate limits, latency, the call log and injected faults."""

import asyncio
import json
import time
from collections.abc import Callable

from aiohttp import web

from .changes import Changes
from .chat_methods import ChatMethods
from .faults import Fault, Faults
from .file_methods import FileMethods
from .installation import Installation
from .limits import RateLimits
from .models import Call
from .read_methods import ReadMethods
from .responses import Responses
from .sockets import Sockets
from .views import Views
from .wire import Json, RateLimited, SlackError

WRITES = frozenset(
    {
        "chat.postMessage",
        "chat.postEphemeral",
        "chat.update",
        "chat.delete",
        "reactions.add",
        "files.completeUploadExternal",
        "response_url",
    }
)
_IDENTIFIERS = ("channel", "channel_id", "user", "user_id", "ts", "timestamp", "trigger_id", "cursor")


class WebApi:
    def __init__(
        self,
        installation: Installation,
        changes: Changes,
        faults: Faults,
        limits: RateLimits,
        sockets: Sockets,
        chat: ChatMethods,
        files: FileMethods,
        read: ReadMethods,
        views: Views,
        responses: Responses,
    ) -> None:
        self.calls: list[Call] = []
        self.latency = 0.0
        self._installation = installation
        self._changes = changes
        self._faults = faults
        self._limits = limits
        self._chat = chat
        self._files = files
        self._responses = responses
        # Where the scope depends on the kind of conversation, the method checks it.
        self._methods: dict[str, tuple[Callable[[Json], Json], str | None]] = {
            "apps.connections.open": (lambda _: {"url": sockets.issue_url()}, None),
            "auth.test": (read.auth_test, None),
            "chat.delete": (chat.delete, "chat:write"),
            "chat.getPermalink": (chat.permalink, None),
            "chat.postEphemeral": (chat.post_ephemeral, "chat:write"),
            "chat.postMessage": (chat.post_message, "chat:write"),
            "chat.update": (chat.update, "chat:write"),
            "conversations.history": (read.history, None),
            "conversations.info": (read.channel_info, None),
            "conversations.list": (read.list_channels, None),
            "conversations.members": (read.channel_members, None),
            "conversations.open": (read.open_conversation, None),
            "conversations.replies": (read.replies, None),
            "files.completeUploadExternal": (files.complete_upload, "files:write"),
            "files.getUploadURLExternal": (files.begin_upload, "files:write"),
            "files.info": (files.info, "files:read"),
            "migration.exchange": (read.exchange_ids, None),
            "reactions.add": (chat.add_reaction, "reactions:write"),
            "usergroups.list": (read.list_groups, "usergroups:read"),
            "usergroups.users.list": (read.group_members, "usergroups:read"),
            "users.conversations": (read.list_joined_channels, None),
            "users.info": (read.user_info, "users:read"),
            "users.list": (read.list_users, "users:read"),
            "users.lookupByEmail": (read.user_by_email, "users:read.email"),
            "views.open": (views.open, None),
            "views.publish": (views.publish, None),
            "views.push": (views.push, None),
            "views.update": (views.update, None),
        }

    def routes(self) -> list[web.RouteDef]:
        return [
            web.route("*", "/api/{method}", self._method),
            web.post("/respond/{key}", self._respond),
            web.post("/upload/{id}", self._upload),
        ]

    async def _method(self, request: web.Request) -> web.Response:
        call = Call(request.match_info["method"], await _arguments(request))
        fallback = str(call.params.pop("token", ""))
        token = request.headers.get("authorization", "").removeprefix("Bearer ") or fallback

        def apply() -> Json:
            if call.method not in self._methods:
                raise SlackError("unknown_method")
            handler, scope = self._methods[call.method]
            self._installation.authenticate(token, app_level=call.method == "apps.connections.open")
            if scope:
                self._installation.require(scope)
            for name in _IDENTIFIERS:
                if not isinstance(call.params.get(name, ""), str):
                    raise SlackError("invalid_arguments", f"{name} must be a string")
            if retry_after := self._limits.take(call.method, self._chat.channel_id(call.params)):
                raise RateLimited(retry_after)
            return handler(call.params)

        response = await self._serve(request, call, apply)
        if token == self._installation.bot_token:
            response.headers["x-oauth-scopes"] = ",".join(self._installation.scopes)
        return response

    async def _respond(self, request: web.Request) -> web.Response:
        call, key = Call("response_url", await _arguments(request)), request.match_info["key"]
        return await self._serve(request, call, lambda: self._responses.use(key, call.params), refusal=404)

    async def _upload(self, request: web.Request) -> web.Response:
        id, data = request.match_info["id"], await request.read()
        call = Call("upload_url", {"file_id": id, "length": len(data)})
        return await self._serve(request, call, lambda: self._files.receive_upload(id, data), refusal=404)

    async def _serve(
        self, request: web.Request, call: Call, apply: Callable[[], Json], refusal: int = 200
    ) -> web.Response:
        await self._travel()
        call.at = time.time()
        self.calls.append(call)
        hold, fault = self._faults.take_hold(call), self._faults.take_fault(call)
        if hold and not hold.after:
            await hold.keep()
        if fault is None:
            response = _applied(call, apply, refusal)
        else:
            if fault.after:
                _applied(call, apply, refusal)
            call.ok, call.error = False, "connection_dropped" if fault.drop else fault.error
            call.retry_after = fault.retry_after
            response = _failure(fault, refusal)
        self._changes.announce()
        if hold and hold.after:
            await hold.keep()
        await self._travel()
        if fault and fault.drop and request.transport:
            request.transport.abort()
        return response

    async def _travel(self) -> None:
        """Half of the latency passes before a call takes effect, and half after."""
        if self.latency:
            await asyncio.sleep(self.latency / 2)


def _applied(call: Call, apply: Callable[[], Json], refusal: int) -> web.Response:
    try:
        body = apply()
    except RateLimited as error:
        call.error, call.retry_after = error.code, error.retry_after
        return web.json_response(error.body, status=429, headers={"Retry-After": str(error.retry_after)})
    except SlackError as error:
        call.error, call.detail = error.code, error.detail
        return web.json_response(error.body, status=refusal)
    call.ok = call.applied = True
    return web.json_response({"ok": True, **body})


def _failure(fault: Fault, refusal: int) -> web.Response:
    status = refusal if fault.status == 200 else fault.status
    headers = {} if fault.retry_after is None else {"Retry-After": f"{fault.retry_after:g}"}
    if fault.body is None:
        return web.json_response({"ok": False, "error": fault.error}, status=status, headers=headers)
    content_type = "text/html" if fault.body.lstrip().startswith("<") else "text/plain"
    return web.Response(text=fault.body, status=status, headers=headers, content_type=content_type)


async def _arguments(request: web.Request) -> Json:
    arguments: Json = dict(request.query)
    if request.content_type != "application/json":
        arguments.update(await request.post())
    elif raw := await request.read():
        try:
            arguments.update(json.loads(raw))
        except (ValueError, TypeError):
            refusal = json.dumps({"ok": False, "error": "invalid_json"})
            raise web.HTTPOk(text=refusal, content_type="application/json") from None
    return {name: value for name, value in arguments.items() if value is not None}
