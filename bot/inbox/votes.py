"""Takes a person's yes, no, objection or change of mind to the gate, and notes what to tell them of the result."""

from msgspec.structs import replace

from sayso.bot.chat import Chat
from sayso.bot.inbox.amendments import amend
from sayso.bot.inbox.inbox import Inbox
from sayso.bot.inbox.response import Response
from sayso.gate.files import lacks_a_file
from sayso.gate.gate import Gate
from sayso.gate.reach import seen_in
from sayso.gate.request import Hold, Request
from sayso.gate.routing.actions import Amend, Decide, Explain, Object, Tell
from sayso.gate.routing.incoming import Incoming
from sayso.gate.routing.reply import Scene


class Votes:
    def __init__(self, gate: Gate, inbox: Inbox, chat: Chat) -> None:
        self._gate, self._inbox, self._chat = gate, inbox, chat

    async def decide(self, message: Incoming, decide: Decide, scene: Scene, response: Response) -> bool:
        """Whether it counted."""
        assert message.kind != "retraction"
        id, verdict = decide.request.id, decide.verdict
        if verdict == "yes" and not decide.refusal:
            self._inbox.require_read(self._gate.peek(id) or decide.request)
        result = await self._gate.decide(
            id,
            verdict,
            by=message.user,
            reason=decide.reason and await self._chat.with_names(decide.reason),
            answer=decide.answer,
            note=decide.note and await self._chat.with_names(decide.note),
            via=message.kind,
            at=message.at,
            message=message.source,
            grant_s=decide.grant_s,
            code=decide.code,
            refusal=decide.refusal,
            shown_at=decide.shown_at,
            permissions=scene.permissions.get(id),
        )
        if result in ("ok", "counted"):
            return True
        request = await self._gate.get(id)
        votes = filter(None, (*request.votes, request.veto))
        repeats_a_vote = any(vote.by in scene.person.ids and vote.verdict == verdict for vote in votes)
        if result in ("held", "lifted"):
            response.tells.append(Tell("turned-back" if result == "held" else "lifted", (request,)))
        elif result == "outdated" and id not in scene.cannot_approve:  # the edit may have changed who approves
            response.tells.append(Tell("outdated", (request,)))
        elif result == "early":
            came = "may have come" if message.untimed else "came"
            why = f"it {came} before its files were in the thread. Read them there, and then answer again"
            if any(lacks_a_file(seen_in(request, c.channel)) for c in request.copies if c.person in scene.person.ids):
                why = "I could not get its files to you, so you can only say no"
            response.tells.append(Tell("refused", (request,), why))
        elif result in ("forbidden", "outdated"):
            why = decide.refusal or scene.cannot_approve.get(id, "you may not answer it")
            response.tells.append(Tell("refused", (request,), why))
        elif verdict == "no" and request.has_started:
            response.tells.append(Tell("started", (request,)))
        elif not (repeats_a_vote and message.kind in ("button", "reaction")):  # a double click gets no reply
            response.tells.append(Tell("late" if request.unanswered else "status", (request,)))
        return False

    async def hold(self, message: Incoming, action: Object, scene: Scene, response: Response) -> None:
        link = self._chat.link(message) if message.kind == "typed" else None
        hold = Hold(message.user, message.at, message.kind, message.retracts or message.source, link)
        for request in action.requests:
            # The people at its card could not open a link into another DM.
            is_hidden = message.direct and (request.shown_copy or request.channel != message.channel)
            await self._gate.hold(
                request.id, replace(hold, link=None) if is_hidden else hold, scene.permissions[request.id]
            )
        after = tuple([await self._gate.get(each.id) for each in action.requests])
        held = tuple(each for each in after if each.unstarted and message.user in each.objectors)
        # An earlier hold shows that they have been told. One from this very message may be from before a crash.
        told = {r.id for r in action.requests if any(h.by == hold.by and h.message != hold.message for h in r.holds)}
        if held and not action.is_no and all(each.id in told for each in held):
            self._chat.react(message, "raised_hand")
        else:
            response.tells.append(Tell("held", held) if held else Tell("status", after))
        response.explained = True

    async def amend(self, message: Incoming, action: Amend, scene: Scene, response: Response) -> None:
        """If the edit does not go through, its writer still does not want the request to run as it is."""
        if await amend(self._gate, self._inbox, message, action, response) or action.request.id in scene.cannot_deny:
            return
        if (request := self._gate.peek(action.request.id)) and request.unstarted:
            await self.hold(message, Object((action.request,)), scene, response)

    async def lift(self, message: Incoming, request: Request, response: Response) -> None:
        if await self._gate.lift(request.id, message.act):
            response.tells.append(Tell("lifted", (await self._gate.get(request.id),)))

    async def explain(self, message: Incoming, action: Explain, response: Response) -> None:
        await self._gate.explain(action.request.id, message.act, await self._chat.with_names(action.reason))
        response.tells.append(Tell("explained", (action.request,)))

    async def withdraw(self, message: Incoming, request: Request, response: Response) -> None:
        """Undo what came of the message that this one edits or deletes: a hold, a vote, or an approval that waits."""
        assert message.retracts
        await self._gate.lift(request.id, message.act, message=message.retracts)
        if await self._gate.withdraw(request.id, by=message.user, message=message.retracts):
            return
        request = self._gate.peek(request.id) or request
        if request.state == "approved" and request.vote_cast_by(message.retracts):
            reason = f"{(await self._gate.directory.person(message.user)).name} changed or removed their yes."
            if (await self._gate.cancel(request.id, reason, act=message.act)).run == "unused":
                response.tells.append(Tell("taken-back", (request,)))
