"""The form behind a card's Edit button."""

import asyncio
import json
import logging
from contextlib import suppress
from typing import Any

from sayso.bot.inbox.inbox import Inbox
from sayso.bot.slack.client import Json, SlackClient
from sayso.bot.slack.messages import editing, notices
from sayso.bot.slack.messages.cards import title
from sayso.bot.slack.messages.markup import context, mention, reveal, section, sections, shown
from sayso.gate.clock import now
from sayso.gate.editing.values import read_values
from sayso.gate.errors import BadValue, Refused, SaysoError, Unavailable, UnknownRequest
from sayso.gate.gate import Gate
from sayso.gate.masking import shown_args
from sayso.gate.request import MOST_EDITS, Request
from sayso.gate.tasks import Tasks

log = logging.getLogger("sayso")

_LONGEST_INPUT = 3000  # Slack's limit
_ROOM = 40_000  # characters of JSON, for all the values in a form
_CATCH_UP_S, _REPLY_WITHIN_S = 1.5, 2.5  # Slack waits 3 s for the reply
_GONE = "I have no record of that request. Ask again."


class EditForm:
    def __init__(self, web: SlackClient, gate: Gate, inbox: Inbox, tasks: Tasks) -> None:
        self._web, self._gate, self._inbox, self._tasks = web, gate, inbox, tasks

    async def take(self, body: Json) -> Json | None:
        """The reply to Slack, which may be empty. None if the payload is not for this form."""
        if body.get("type") == "block_actions" and body["actions"][0].get("action_id") == editing.EDIT:
            self._tasks.spawn(self._open(body))
            return {}
        if body.get("type") == "view_submission" and body["view"].get("callback_id") == editing.EDIT:
            saving = self._tasks.spawn(self._submit(body))
            await asyncio.wait([saving], timeout=_REPLY_WITHIN_S)
            return saving.result() if saving.done() else _instead("This is slow. If it is saved, a new card appears.")
        return None

    async def _open(self, click: Json) -> None:
        try:
            view = await self._view(click["user"]["id"], click["actions"][0])
            await self._web.call("views.open", trigger_id=click["trigger_id"], view=view)
        except Unavailable as error:
            log.warning("An edit form could not be opened: %s", error)

    async def _view(self, user: str, button: Json) -> Json:
        try:
            request = await self._gate.get(button.get("value", ""))
        except UnknownRequest:
            return _message(_GONE)
        if not editing.can_be_edited(request):
            limit = (
                f" It has been edited {MOST_EDITS} times, which is the limit." if request.status == "pending" else ""
            )
            return _message(f"It can no longer be edited. {notices.standing(request)}{limit}")
        permissions = await self._gate.directory.permissions(user, request)
        if why := permissions.why_not_an_approver(request, now()):
            return _message(f"You cannot edit {title(request)}: {why}.")
        if not request.is_version(editing.code_in(button.get("block_id", ""))):
            return _message(f"{mention(request.edits[-1].by)} has edited it. Use the card of {title(request)}.")
        objected = any(by not in permissions.person.ids for by in request.objectors)
        approves = request.terms.self_approval and not objected
        blocks = [section(title(request)), *await asyncio.to_thread(_inputs, request)]
        after = "Saving is also your yes, if the rules let you give it." if approves else "Saving approves nothing."
        return _modal(
            [*blocks, context(f"{after} The request gets a new card, and earlier yeses no longer count.")]
        ) | {
            "callback_id": editing.EDIT,
            "private_metadata": json.dumps([request.id, request.code, approves]),
            "submit": _plain("Save and approve" if approves else "Save"),
        }

    async def _submit(self, submission: Json) -> Json:
        user, view = submission["user"]["id"], submission["view"]
        id, code, approves = json.loads(view["private_metadata"])
        message, first = f"form:{view['id']}", next(iter(view["state"]["values"]))
        try:
            request = await self._gate.get(id)
            changes = {}
            if request.status == "pending" and request.code == code:
                changes = read_values(request, await asyncio.to_thread(_typed, request, view))
                await self._catch_up(request)
            result = await self._gate.edit(
                id, changes, by=user, code=code, approve=approves, via="button", message=message
            )
            request = await self._gate.get(id)
        except UnknownRequest:
            return _instead(_GONE)
        except BadValue as error:
            is_here = error.name in view["state"]["values"]
            return _error(error.name, f"This {error.problem}") if is_here else _error(first, str(error))
        except SaysoError as error:
            return _error(first, f"Nothing was changed. {error}")
        if result == "forbidden":
            return _instead(f"Nothing was changed: only an approver can edit {title(request)}.")
        if result == "outdated":
            by = mention(request.edits[-1].by)
            return _instead(f"Nothing was changed: {by} edited it first. Read the card of {title(request)}.")
        if not request.edit_made_by(message):
            return _instead(f"Nothing was changed. {notices.standing(request)}")
        if request.status == "denied" or (approves and request.status == "pending" and not request.votes):
            why = "" if request.status == "denied" else ", but it does not count as your yes"
            return _instead(f"Your edit is saved{why}. {notices.standing(request)}")
        return {}

    async def _catch_up(self, request: Request) -> None:
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(_CATCH_UP_S):
                return await self._inbox.require_caught_up(request)
        raise Refused("I am still reading its thread, where someone may have said no. Save again in a moment.")


def _initial_texts(request: Request) -> dict[str, str | None]:
    """None for a value that a field cannot hold exactly: it is masked, too long, or has invisible characters."""
    args, masked, room = request.args, shown_args(request), _ROOM
    texts: dict[str, str | None] = {}
    for name in request.editable:
        text = _as_text(args[name])
        size = len(json.dumps(text))
        fits = len(text) <= _LONGEST_INPUT and size <= room and masked[name] == args[name] and reveal(text) == text
        texts[name], room = (text, room - size) if fits else (None, room)
    return texts


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def _inputs(request: Request) -> list[Json]:
    blocks = []
    for name, text in _initial_texts(request).items():
        element: Json = {"type": "plain_text_input", "action_id": "value"}
        element["multiline"] = text is None or "\n" in text or len(text) > 80
        block = {"type": "input", "block_id": name, "optional": True, "label": _plain(reveal(name)[:200])}
        if text is None:
            block["hint"] = _plain("It cannot be shown here. Leave this blank to keep it, or give the whole new value.")
        blocks.append(block | {"element": element | ({"initial_value": text} if text else {})})
    return blocks


def _typed(request: Request, view: Json) -> dict[str, str]:
    """The fields that the person has changed. Slack may trim a field that they have not touched."""
    fields, initial = view["state"]["values"], _initial_texts(request)
    texts = {name: (fields[name]["value"].get("value") or "").replace("\r\n", "\n") for name in initial}
    return {name: text for name, text in texts.items() if text not in (initial[name], (initial[name] or "").strip())}


def _error(field: str, problem: str) -> Json:
    return {"response_action": "errors", "errors": {field: shown(problem.replace("`", ""), 500)}}


def _instead(text: str) -> Json:
    return {"response_action": "update", "view": _message(text)}


def _message(text: str) -> Json:
    return _modal(sections(text))


def _modal(blocks: list[Json]) -> Json:
    return {"type": "modal", "title": _plain("Edit request"), "close": _plain("Close"), "blocks": blocks}


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}
