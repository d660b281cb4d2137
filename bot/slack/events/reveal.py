"""Shows an approver, alone in a modal, the values that were masked by a guess. A `secret` argument is never one."""

import json
import logging
from collections.abc import Iterator
from typing import Any

from sayso.bot.slack.client import Json, SlackClient
from sayso.bot.slack.messages.markup import context, inline, literal, section
from sayso.gate.asking import is_command_line
from sayso.gate.errors import SaysoError, UnknownRequest
from sayso.gate.gate import Gate
from sayso.gate.masking import mask, shown_args
from sayso.gate.masking.declared import without_secrets
from sayso.gate.masking.files import MOST_LINES, masked_lines
from sayso.gate.request import Act, Request
from sayso.gate.routing.incoming import moment
from sayso.gate.titles import command_line

log = logging.getLogger("sayso")

_MOST_PLACES = 40  # each takes two of a modal's 100 blocks
_ROOM = 60_000  # characters of JSON
_IN_A_BLOCK = 8000


class Reveal:
    def __init__(self, web: SlackClient, gate: Gate) -> None:
        self._web, self._gate = web, gate

    async def open(self, click: Json) -> None:
        """The modal opens at once, since Slack allows only three seconds for that, and a large file takes longer."""
        try:
            waiting = _modal([section("Reading the request…")])
            view = (await self._web.call("views.open", trigger_id=click["trigger_id"], view=waiting))["view"]
            try:
                blocks = await self._blocks(click)
            except UnknownRequest:
                blocks = [section("I have no record of that request.")]
            except SaysoError as error:
                log.warning("Masked values could not be read: %s", error)
                blocks = [section("I could not read them just now. Close this, and try again.")]
            await self._web.read("views.update", view_id=view["id"], view=_modal(blocks))
        except SaysoError as error:
            log.warning("The modal for masked values could not be shown: %s", error)

    async def _blocks(self, click: Json) -> list[Json]:
        action, user = click["actions"][0], click["user"]["id"]
        request = await self._gate.get(action.get("value", ""))
        permissions = await self._gate.directory.permissions(user, request)
        if why := await self._gate.files.reveal(
            request.id, Act(user, moment(action["action_ts"]), "button"), permissions
        ):
            return [section(f"I can't show them: {why}.")]
        places = list(_guesses(request))
        for file in request.attachments:
            if file.masked:
                places.append((file.name, (await self._gate.files.read(request, file)).masked_lines))
        intro = (
            f"The lines of *{request.code}* that hold a masked value. Only you see this, and the audit trail says so."
        )
        return [context(intro), *_drawn(places)]


def _guesses(request: Request) -> Iterator[tuple[str, list[str]]]:
    """Each place in which something is masked, and its lines as they are."""
    texts = [("tool", request.tool), ("summary", request.summary), ("question", request.question or "")]
    for place, text in (*texts, *(("choice", each) for each in request.choices), *request.links):
        if lines := masked_lines(text, mask(text)):
            yield place, lines
    shown = shown_args(request)
    for name, value in without_secrets(request.args, request.secret).items():
        if value != shown[name]:
            is_command = name == request.shell and is_command_line(value) and is_command_line(shown[name])
            as_text = command_line if is_command else _text
            yield name, masked_lines(as_text(value), as_text(shown[name]))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def _drawn(places: list[tuple[str, list[str]]]) -> list[Json]:
    blocks: list[Json] = []
    room, is_cut = _ROOM, len(places) > _MOST_PLACES
    for place, lines in places[:_MOST_PLACES]:
        text = "\n".join(lines)[:_IN_A_BLOCK] or " "
        pair = [section(inline(place, 100)), literal(text, "preformatted")]
        is_cut |= len(lines) == MOST_LINES or len(text) == _IN_A_BLOCK or len(json.dumps(pair)) > room
        if (size := len(json.dumps(pair))) <= room:
            blocks, room = blocks + pair, room - size
    return blocks + ([section("More is masked than fits here. If you need the rest, deny the request.")] * is_cut)


def _modal(blocks: list[Json]) -> Json:
    title, close = ({"type": "plain_text", "text": text} for text in ("Masked values", "Close"))
    return {"type": "modal", "title": title, "close": close, "blocks": blocks}
