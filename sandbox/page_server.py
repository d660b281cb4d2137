"""The web page's files, its live feed, and the endpoints through which it acts as a person."""

import asyncio
import contextlib
from collections.abc import Callable
from importlib import resources
from pathlib import PurePath
from urllib.parse import urlencode

from aiohttp import web
from aiohttp.typedefs import Handler

from .composer import as_delivered
from .interactions import Interactions
from .models import Message, View
from .page_state import file_for, state_for
from .people import People
from .reading import buttons_in
from .visibility import Visibility
from .wire import Json, SlackError
from .workspace import Workspace

KEEPALIVE_SECONDS = 15
FEED_PAUSE_SECONDS = 0.03  # a burst of changes costs one redraw

_IN_A_CHANNEL = ("say", "edit", "delete", "react", "click", "choose", "start-huddle", "end-huddle")
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Page:
    def __init__(
        self,
        workspace: Workspace,
        visibility: Visibility,
        people: People,
        interactions: Interactions,
        suggestions: Callable[[], list[dict[str, str]]],
        app_reachable: Callable[[], bool],
    ) -> None:
        self._workspace = workspace
        self._visibility = visibility
        self._people = people
        self._interactions = interactions
        self._suggestions = suggestions
        self._app_reachable = app_reachable
        self._closed = False

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", _own_page_only(_asset)),
            web.get("/page/{name}", _own_page_only(_asset)),
            web.get("/state", _own_page_only(self._state)),
            web.get("/changes", _own_page_only(self._feed)),
            web.get("/files/{id}", _own_page_only(self._file)),
            web.get("/files/{owner}/{id}/{name}", _own_page_only(_file_permalink)),
            web.get(r"/archives/{channel}/p{digits:\d+}", _own_page_only(_permalink)),
            web.post("/act/{action}", _own_page_only(self._act)),
        ]

    def close(self) -> None:
        self._closed = True
        self._workspace.changes.announce()

    async def _state(self, request: web.Request) -> web.Response:
        query, workspace = request.query, self._workspace
        user = query.get("user", "")
        if user not in workspace.users:
            return _problem("There is no such person.", 404)
        workspace.dm(user)
        channel = workspace.channels.get(query.get("channel", ""))
        if channel is None:
            return _problem("There is no such channel.", 404)
        state = state_for(workspace, self._visibility, user, channel, query.get("thread"), query.get("message"))
        state["file"] = file_for(workspace, self._visibility, user, query["file"]) if query.get("file") else None
        return web.json_response(state | {"suggestions": self._suggestions(), "online": self._app_reachable()})

    async def _feed(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **_HEADERS})
        changes = self._workspace.changes
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            while not self._closed:
                seen = changes.count
                await response.write(f"retry: 1000\ndata: {seen}\n\n".encode())
                await asyncio.sleep(FEED_PAUSE_SECONDS)
                if changes.count == seen:
                    await changes.wait(KEEPALIVE_SECONDS)
        return response

    async def _file(self, request: web.Request) -> web.Response:
        file = self._workspace.files.get(request.match_info["id"])
        user = request.query.get("user", "")
        if file is None or user not in self._workspace.users or not self._visibility.can_see(user, file):
            raise web.HTTPNotFound
        # Always plain text: an uploaded page must not run with this origin's rights.
        return web.Response(body=file.data, content_type="text/plain", charset="utf-8")

    async def _act(self, request: web.Request) -> web.Response:
        if request.content_type != "application/json":
            return _problem("Send JSON.", 415)
        try:
            return web.json_response(await self._perform(request.match_info["action"], await request.json()))
        except (KeyError, TypeError, AttributeError):
            return _problem("The request is incomplete, or names something that is not here.", 400)
        except (LookupError, ValueError, TimeoutError, SlackError) as error:
            return _problem(str(error), 400)

    async def _perform(self, action: str, body: Json) -> Json:
        user = self._workspace.users[body["user"]]["id"]
        if action in _IN_A_CHANNEL and not body.get("view") and not self._visibility.can_see(user, body["channel"]):
            raise ValueError("You are not in that conversation.")
        match action:
            case "say":
                return await self._say(user, body)
            case "edit":
                await self._people.edit(self._own(user, body), as_delivered(self._workspace, _text(body)))
            case "delete":
                await self._people.delete(self._own(user, body))
            case "react":
                message, name = self._message(body), body["name"].strip()
                reacted = user in message.reactions.get(name, [])
                await (self._people.unreact if reacted else self._people.react)(user, message, name)
            case "click":
                target = self._view(user, body["view"]) if body.get("view") else self._message(body)
                _check_unchanged(target, body)
                if not await self._interactions.click(user, target, body["button"], block_id=body["block"]):
                    raise TimeoutError("The app did not respond to that button.")
            case "choose":
                target = self._view(user, body["view"]) if body.get("view") else self._message(body)
                if not await self._interactions.choose(user, target, body["value"], block_id=body["block"]):
                    raise TimeoutError("The app did not respond to that menu.")
            case "start-huddle":
                live = self._workspace.huddles.get(body["channel"])
                return {"ts": (live or await self._people.start_huddle(user, body["channel"])).ts}
            case "end-huddle":
                await self._people.end_huddle(self._workspace.huddles[body["channel"]])
            case "open-home":
                await self._interactions.open_home(user)
            case "submit":
                return await self._interactions.submit(user, body["values"])
            case "close-modal":
                self._interactions.close_modal(user)
            case _:
                raise web.HTTPNotFound
        return {}

    async def _say(self, user: str, body: Json) -> Json:
        text, channel = _text(body), self._workspace.channels[body["channel"]]
        if channel.archived:
            raise ValueError("This channel is archived.")
        if not text.startswith("/"):
            delivered = as_delivered(self._workspace, text)
            return {"ts": (await self._people.say(user, channel.id, delivered, body.get("thread"))).ts}
        name, *words = text.split(maxsplit=1)
        if body.get("thread"):
            raise ValueError(f"{name} does not work in threads. Type it in the channel.")
        await self._interactions.command(user, channel.id, "".join(words), name=name, timeout=0)
        return {}

    def _message(self, body: Json) -> Message:
        private = (m for m in reversed(self._workspace.ephemerals) if m.recipient == body["user"])
        found = self._workspace.find(body["channel"], body["ts"])
        found = found or next((message for message in private if message.ts == body["ts"]), None)
        if found is None:
            raise LookupError("That message is gone.")
        return found

    def _own(self, user: str, body: Json) -> Message:
        message = self._message(body)
        if message.user != user:
            raise ValueError("You can change only your own messages.")
        return message

    def _view(self, user: str, kind: str) -> View:
        workspace = self._workspace
        return workspace.homes[workspace.local_id(user)] if kind == "home" else workspace.modals[user][-1]


def _own_page_only(handler: Handler) -> Handler:
    """The page can approve as anyone, so another site must reach it neither directly nor by DNS rebinding."""

    async def guarded(request: web.Request) -> web.StreamResponse:
        host = request.headers.get("Host", "")
        local = host.rsplit(":", 1)[0] in ("127.0.0.1", "localhost")  # any port, since it may be forwarded
        if not local or request.headers.get("Origin") not in (None, f"http://{host}"):
            return _problem("The sandbox answers only its own page, on 127.0.0.1 or localhost.", 403)
        response = await handler(request)
        if not response.prepared:
            response.headers.update(_HEADERS)
        return response

    return guarded


async def _asset(request: web.Request) -> web.Response:
    name = request.match_info.get("name", "index.html")
    content_type = _CONTENT_TYPES.get(PurePath(name).suffix)
    for asset in (resources.files(__package__) / "page").iterdir():
        if asset.name == name and content_type:
            return web.Response(body=asset.read_bytes(), content_type=content_type, charset="utf-8")
    raise web.HTTPNotFound


async def _permalink(request: web.Request) -> web.Response:
    digits = request.match_info["digits"]
    ts = f"{digits[:-6]}.{digits[-6:]}"
    raise _to_page(
        request, channel=request.match_info["channel"], thread=request.query.get("thread_ts", ts), message=ts
    )


async def _file_permalink(request: web.Request) -> web.Response:
    raise _to_page(request, file=request.match_info["id"])


def _to_page(request: web.Request, **place: str) -> web.HTTPFound:
    reader = {"user": request.query["user"]} if "user" in request.query else {}
    return web.HTTPFound(f"/#{urlencode(reader | place)}")


def _check_unchanged(target: Message | View, click: Json) -> None:
    """The page may be a redraw behind, and another button may stand in the same block by now."""
    values = [button.get("value") for block, button in buttons_in(target.blocks) if block["block_id"] == click["block"]]
    if "value" in click and click["value"] not in values:
        raise LookupError("That button has just changed. Look again.")


def _text(body: Json) -> str:
    text: str = body["text"].strip()
    if not text:
        raise ValueError("The message is empty.")
    return text


def _problem(text: str, status: int) -> web.Response:
    return web.json_response({"problem": text}, status=status)
