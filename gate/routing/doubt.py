"""Whether a yes without a code may have been meant for something else."""

from datetime import datetime, timedelta

from sayso.gate.request import Request
from sayso.gate.routing.reply import Reply, closed_at, posted_at

DOUBT_AFTER_CLOSE = timedelta(seconds=10)
DOUBT_AFTER_OWN_CLOSE = timedelta(seconds=2)
TIME_TO_READ = timedelta(seconds=5)  # `yes all` skips a card that is newer than this
TALK_BEFORE_A_COPY = timedelta(minutes=10)  # a copy comes unasked, maybe as its reader answers the agent
ONE_BATCH = timedelta(seconds=2)  # if even the oldest card is that new, `yes all` covers the cards this close to it


def there_to_be_read(requests: tuple[Request, ...], at: datetime) -> tuple[Request, ...]:
    """The requests that `yes all` can mean. It skips cards that appeared while the person was typing."""
    oldest = min(map(posted_at, requests), default=at)
    latest = at - TIME_TO_READ if oldest <= at - TIME_TO_READ else oldest + ONE_BATCH
    return tuple(each for each in requests if posted_at(each) <= latest)


def could_count(reply: Reply, request: Request) -> bool:
    """Whether a yes would change anything. One that would only be refused is not worth asking about."""
    permitted = reply.may_approve(request) or reply.holds(request)
    return permitted and not (reply.refusal or reply.would_be_turned_back(request))


def last_asked_at(reply: Reply, request: Request) -> datetime | None:
    """When the bot last asked this person whether they mean this request."""
    marks = (mark for mark in reply.scene.marks if (mark.kind, mark.about) == ("named", request.id))
    times = (mark.at for mark in marks if mark.person == reply.message.user and mark.at < reply.message.at)
    return max(times, default=None)


def after_a_remark(reply: Reply, requests: tuple[Request, ...]) -> bool:
    """Whether a yes may be an answer to another person, who has spoken since the card or since the bot last asked."""
    message, named_at = reply.message, last_asked_at(reply, requests[-1])
    since, kinds = (named_at, ("remark",)) if named_at else (min(map(posted_at, requests)), ("remark", "unread"))
    remarks = (mark for mark in reply.scene.marks if mark.kind in kinds and mark.person != message.user)
    return any(since < mark.at < message.at for mark in remarks)


def talk_matters_from(request: Request, thread: str) -> datetime:
    """From when the agent's words can make a bare yes in this thread doubtful."""
    beside_a_copy = request.shown_copy and thread != request.thread
    return posted_at(request) - TALK_BEFORE_A_COPY if beside_a_copy else posted_at(request)


def has_rival(reply: Reply, request: Request, *, agent_too: bool) -> bool:
    """Whether a bare yes may be for a request that has just closed, or for something that the agent said."""
    message = reply.message
    spoken = (mark.at for mark in reply.scene.marks if agent_too and mark.kind == "agent")
    rivals = [at for at in spoken if talk_matters_from(request, message.thread) < at < message.at]
    for other in reply.shown:
        window = DOUBT_AFTER_OWN_CLOSE if other.by == message.user else DOUBT_AFTER_CLOSE
        ever_open = other.closed_at != other.created_at
        if other.id != request.id and other not in reply.live and ever_open and message.at < closed_at(other) + window:
            rivals.append(closed_at(other))
    named_at = last_asked_at(reply, request)
    return any(named_at is None or named_at < at for at in rivals) or was_just_edited(reply, request, named_at)


def was_just_edited(reply: Reply, request: Request, named_at: datetime | None) -> bool:
    """Whether someone else's edit may have swapped its card while the yes was being typed."""
    if not request.edits or request.awaits_card or (named_at and named_at > posted_at(request)):
        return False
    is_own = all(by in reply.scene.person.ids for by in request.editors)
    return not is_own and posted_at(request) < reply.message.at < posted_at(request) + DOUBT_AFTER_CLOSE
