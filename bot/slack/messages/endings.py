"""The notices that say how an action ended. They begin with a section, so they make no later yes doubtful."""

from collections.abc import Sequence

from sayso.bot.slack.messages import cards
from sayso.bot.slack.messages.markup import inline, mentions
from sayso.bot.slack.messages.titles import title
from sayso.gate.endings import people_to_tell
from sayso.gate.request import Request

_ASK_AGAIN = "Ask again if you still want it."


def ending(request: Request) -> str:
    """What happened, and what to do next."""
    emoji, name = cards.emoji(request), title(request)
    if request.bypassed:
        return f"{emoji} {name} ran without this approval. Check what it changed."
    if request.asked_elsewhere and request.status == "denied":
        return f"{emoji} {name}: {cards.heading_words(request).lower()}. {cards.ELSEWHERE}"
    if request.veto or (request.status, request.cause) == ("denied", "person"):  # a mention would notify the denier
        if request.question is not None:
            return f"{emoji} {name} was declined, so it gets no answer. Ask someone else."
        return f"{emoji} {name} was denied, so nothing ran. Check with whoever said no before you ask again."
    if request.status == "denied":
        return f"{emoji} {name} {cards.outcome(request)}, so nothing ran. {_ASK_AGAIN}"
    then = {"failed": " Check what it changed before you ask again.", "unused": f" {_ASK_AGAIN}"}
    advice = "" if request.restored or request.overruled else then.get(request.state, "")
    return f"{emoji} {name}: {cards.what_ran(request)}{advice}"


def why(request: Request) -> str:
    """The asker's or the denier's own words."""
    said = request.reason if request.status == "denied" and not request.bypassed else request.detail
    return "" if request.restored else (said or "").strip()


def in_brief(request: Request) -> str:
    """One line of a list."""
    ran = cards.heading_words(request).lower()
    return f"{title(request)}: {ran}" + (f", {inline(said, 80)}" if (said := why(request)) else "")


def opening(requests: Sequence[Request]) -> str:
    """Goes above the list."""
    if any(each.has_started or each.bypassed or each.asked_elsewhere for each in requests):
        return f":x: {len(requests):,} requests did not succeed. Check what they changed before you ask again."
    return f":no_entry: {len(requests):,} requests did not run. Ask again for any that you still want."


def notify(requests: Sequence[Request]) -> str:
    return mentions(id for each in requests if each.run != "succeeded" for id in people_to_tell(each))
