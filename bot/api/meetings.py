"""Speech that a transcript service relays, and the end of an outside meeting."""

import re
from datetime import datetime, timedelta
from typing import Literal

import msgspec
from msgspec import Struct

from sayso.api_models import Input, Text, Time
from sayso.bot.api.endpoints import Call, Endpoints
from sayso.bot.api.requests import person_id
from sayso.bot.inbox.conversations import is_direct
from sayso.bot.slack.directory.people import UNKNOWN
from sayso.gate.asking import Name
from sayso.gate.clock import now
from sayso.gate.errors import Refused
from sayso.gate.policy.people import Person
from sayso.gate.replies import addressed, read
from sayso.gate.request import Request
from sayso.gate.routing.incoming import Incoming
from sayso.gate.routing.reply import shown_before
from sayso.storage.driver import to_us

endpoints = Endpoints()

# If the caller's clock is ahead, old speech could answer a new card.
_CLOCK_AHEAD = timedelta(seconds=2)
_SPELT_CODE = re.compile(r"\b[A-Za-z][ -]?\d(?:[ -]?[A-Za-z][ -]?\d){1,2}\b")

Why = Literal["not_final", "not_addressed", "unknown_speaker", "repeat", "no_request", "before_card", "ended", "closed"]
_WHY: dict[Why, str] = {
    "not_final": "Only a final transcript counts.",
    "not_addressed": 'It was not addressed to Sayso, as in "Sayso, yes".',
    "unknown_speaker": "The speaker is no person that Slack knows. Give their id or email.",
    "repeat": "It has been taken already.",
    "no_request": "No request has been asked in this meeting.",
    "before_card": "It was begun before the card was posted.",
    "ended": "It was begun after the meeting's end. The request can be answered in its thread.",
    "closed": "It was begun after the request had closed or expired.",
}


class Utterance(Input, frozen=True, kw_only=True):
    """Something that a person said.

    `speaker` is a Slack id or an email, or null if unknown. `spoken_at` is when they began to speak.
    """

    speaker: Name | None
    text: Text
    spoken_at: Time
    final: bool


class Heard(Struct, frozen=True):
    """Whether the speech was taken. If so, it is read like a typed reply, and may still be unclear or refused."""

    taken: bool
    why: Why | None = None
    reason: str | None = None


class End(Input, frozen=True, kw_only=True):
    ended_at: Time | None = None


class Ended(Struct, frozen=True):
    """The requests that are still pending, and can now be answered only in Slack."""

    requests: list[str]


@endpoints.add("POST /v1/meetings/{key}/utterances", roles=["relay"], body=Utterance, replies={200: Heard})
async def relay_speech(call: Call, key: str, body: Utterance) -> Heard:
    """Relay what someone said. Nothing is stored unless it is taken."""
    why = await _take(call, _checked(key), body)
    return Heard(False, why, _WHY[why]) if why else Heard(True)


@endpoints.add("POST /v1/meetings/{key}/end", roles=["relay"], body=End, replies={200: Ended})
async def end_meeting(call: Call, key: str, body: End) -> Ended:
    """End a meeting, now or at `ended_at`. Its requests stay answerable in their threads."""
    gate = call.service.gate
    waiting = [each.id for each in gate.pending(meeting=_checked(key))]
    await gate.end_meeting(key, min(body.ended_at or now(), now()))
    return Ended(waiting)


async def _take(call: Call, meeting: str, speech: Utterance) -> Why | None:
    """Store the speech in the inbox. If it is not taken, returns the reason."""
    service = call.service
    if not speech.final:
        return "not_final"
    if not (text := addressed(speech.text.strip())):
        return "not_addressed"
    if speech.spoken_at > now() + _CLOCK_AHEAD:
        raise Refused("`spoken_at` is in the future. Check the relay's clock and time zone.")
    if (person := await _speaker(call, speech.speaker)) is None:
        return "unknown_speaker"
    key, at = f"speech:{meeting}:{person.id}:{to_us(speech.spoken_at)}", min(speech.spoken_at, now())
    if await service.store.threads.seen([key]):
        return "repeat"
    for request in service.gate.pending(meeting=meeting):
        if request.channel and request.card is None:  # people may see the card before Slack has told Sayso where it is
            await service.delivery.settled(request.channel, None)
    requests = await service.store.in_meeting(meeting)
    joined = _SPELT_CODE.sub(lambda code: re.sub("[ -]", "", code[0]), text)
    reading = read(joined)
    if not (
        waiting := [
            each
            for each in requests
            if _not_waiting(each, at, stops=reading.stops or reading.kind == "objection") is None
        ]
    ):
        return _not_waiting(requests[0], at) if requests else "no_request"
    codes = reading.codes
    # An outside meeting's cards may be in several threads. The bot replies in the one that was meant, or the newest.
    about = next((each for each in waiting if each.code in codes), waiting[0])
    assert about.channel
    assert about.thread
    message = Incoming(
        key=key,
        kind="speech",
        at=at,
        user=person.id,
        channel=about.channel,
        thread=about.thread,
        text=joined if about.code in codes else text,
        direct=is_direct(about.channel),
        mention=True,
        meeting=meeting,
    )
    service.inbox.missed_if_offline(waiting)
    await service.intake.keep(message)
    return None


async def _speaker(call: Call, name: str | None) -> Person | None:
    """A guest is returned too, so that their answer is refused and audited like a typed one."""
    try:
        person = await call.service.gate.directory.person(await person_id(call, name)) if name else None
    except Refused:
        return None
    return person if person and person.barred != UNKNOWN and not person.bot else None


def _not_waiting(request: Request, at: datetime, *, stops: bool = False) -> Why | None:
    if request.meeting_ended_at and at >= request.meeting_ended_at:
        return "ended"
    closed = request.overdue(at) or (request.closed_at and at >= request.closed_at)
    if (
        closed
        and not (request.state == "approved" and request.holds)
        and not (stops and request.state in ("approved", "started"))
    ):
        return "closed"
    return None if shown_before(at, [request]) else "before_card"


def _checked(key: str) -> str:
    try:
        key.encode()
        msgspec.convert(key, Name)
    except (msgspec.ValidationError, UnicodeError):
        raise Refused("A meeting's key is up to 200 characters, none of them a control character.") from None
    return key
