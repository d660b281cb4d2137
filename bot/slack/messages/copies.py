"""What a card says of its copies, and of the people who stand in for others."""

from sayso.bot.slack.client import Json
from sayso.bot.slack.messages.markup import context, mention, mentions
from sayso.gate.files import lacks_a_file
from sayso.gate.reach import seen_in
from sayso.gate.request import Request

_COPY = "This was asked in a conversation that you cannot see. Your answer counts here."


def reach_blocks(request: Request) -> list[Json]:
    """For a request that waits."""
    lines = [_COPY] if request.shown_copy else _copies(request)
    if request.stand_ins:
        pairs = (f"{mention(each.by)} for {mention(each.away)}" for each in request.stand_ins)
        lines.append(f"Standing in for someone who is away: {', '.join(pairs)}.")
    return [context(" ".join(lines))] if lines else []


def _copies(request: Request) -> list[str]:
    lines = []
    current = [c for c in request.copies if c.due == len(request.edits) or not seen_in(request, c.channel).awaits_card]
    if asked := [each.person for each in current if not each.failed]:
        lines.append(
            f"I am asking {mentions(asked)} by direct message. They see this card, and nothing else from here."
        )
    if missed := [each.person for each in current if each.failed]:
        lines.append(f"Slack would not take my message to {mentions(missed)}, who can find this with `/sayso pending`.")
    if lacking := [each.person for each in request.copies if lacks_a_file(seen_in(request, each.channel))]:
        lines.append(f"I could not get its files to {mentions(lacking)}, who can only say no.")
    return lines
