"""Ends grants for a message, and notes what to tell someone who has tried to give one."""

from collections.abc import Sequence

from sayso.bot.inbox import audit
from sayso.bot.inbox.conversations import conversation
from sayso.bot.inbox.response import Response
from sayso.gate.gate import Gate
from sayso.gate.policy.grants import why_no_grant, why_not_given
from sayso.gate.request import Request
from sayso.gate.routing.actions import Revoke, Tell
from sayso.gate.routing.grants import was_given_by
from sayso.gate.routing.incoming import Incoming
from sayso.gate.routing.reply import Scene

_NOT_THEIRS = "you are not the requester, an approver or an admin"
_REASONS = {
    "revoke": "Revoked by {}.",
    "stop": "Stopped by {}.",
    "objection": "{} objected.",
    "edit": "{} changed or removed the yes that gave it.",
}
_ASKS_AGAIN = ("which", "all", "turned-back", "edited")


class Grants:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    async def revoke(self, message: Incoming, action: Revoke, scene: Scene) -> Response:
        spared = tuple(each for each in action.requests if each.id in scene.cannot_revoke and action.why != "edit")
        response = await self._end(message, [each for each in action.requests if each not in spared], action.why)
        if spared:
            response.events += audit.refusals(message, action.why, _NOT_THEIRS, spared)
            response.tells.append(Tell("cannot-revoke", spared))
        elif action.why == "revoke" and not response.changed:  # it has ended meanwhile
            response.tells.append(Tell("nothing-to-revoke"))
        return response

    async def retract(self, message: Incoming) -> Response:
        """A message was deleted, and any grant that it gave ends."""
        here = conversation(message.channel, message.thread).granting(self._gate)
        return await self._end(message, [each for each in here if was_given_by(each, message.retracts)], "edit")

    async def _end(self, message: Incoming, granting: Sequence[Request], why: str) -> Response:
        ended = []
        for each in granting:
            reason = _REASONS[why].format((await self._gate.directory.person(message.user)).name)
            if await self._gate.revoke(each.id, reason, act=message.act):
                ended.append(await self._gate.get(each.id))
        return Response([Tell("revoked", tuple(ended), why)] if ended else [], changed=bool(ended))

    async def report(
        self, message: Incoming, seconds: float, scene: Scene, decided: Sequence[Request], response: Response
    ) -> None:
        """Say what came of a yes that asked for a grant. After a crash, its vote may be in the scene already."""
        ids = dict.fromkeys(each.id for each in (*decided, *scene.requests) if each in decided or _voted(each, message))
        counted = [each for each in [await self._gate.get(id) for id in ids] if each.question is None]
        if not counted:
            asked = next((tell for tell in response.tells if tell.topic in _ASKS_AGAIN), None)
            if asked and (grantable := tuple(each for each in asked.requests if not why_no_grant(each))):
                response.tells.append(Tell("grant-again", grantable, asked.topic, grant_s=seconds))
            elif asked or any(tell.topic in ("status", "lifted") for tell in response.tells):
                response.tells.append(Tell("grant-again"))
            return
        given = tuple(each for each in counted if was_given_by(each, message.source))
        tells = [Tell("granted", given, grant_s=seconds)] if given else []
        for each in counted:
            if each not in given:
                tells.append(Tell("no-grant", (each,), why_not_given(each, scene.permissions.get(each.id))))
        waiting = self._gate.pending(channel=counted[0].channel, thread=counted[0].thread)
        if left := tuple(each for each in waiting if each.card and each.id not in ids):
            tells.append(Tell("left", left))
        replaced = ("done", "left") if left else ("done",)
        response.tells = [*tells, *(tell for tell in response.tells if tell.topic not in replaced)]


def _voted(request: Request, message: Incoming) -> bool:
    return request.vote_cast_by(message.source) is not None
