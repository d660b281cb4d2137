"""Finds the card that an answer outside any card's thread was probably meant for."""

from sayso.bot.slack.showing import cards
from sayso.gate.gate import Gate
from sayso.gate.incoming import Incoming, moment
from sayso.gate.replies import Reading
from sayso.gate.request import Request
from sayso.gate.router import shown_before

_FILE_AND_CARD_S = 60  # a long request's file is posted within this time of its card


class Strays:
    def __init__(self, gate: Gate, bot: str) -> None:
        self._gate, self._bot = gate, bot
        self._last_post: dict[str, str] = {}  # by channel: the newest top-level message seen while a card waited

    def card_above(self, message: Incoming, reading: Reading, parent_user: str | None) -> Request | None:
        """Call it for every message, since it also notes where each channel ends."""
        before = self._last_post.get(message.channel, "")
        if message.top_level and message.ts > before:
            self._last_post[message.channel] = message.ts
        if message.direct or not reading.verdict:
            return None
        live = shown_before(message.at, self._gate.pending(channel=message.channel))
        if message.top_level:
            just_above = (each for each in live if (each.thread or "") >= before and not reading.codes)
            return max(just_above, key=lambda each: each.thread or "", default=None)
        return _with_its_file(live, message.thread) if parent_user == self._bot else None


def _with_its_file(live: list[Request], root: str) -> Request | None:
    def seconds_apart(request: Request) -> float:
        return abs((moment(request.card or "") - moment(root)).total_seconds())

    near = (each for each in live if each.card == each.thread and seconds_apart(each) < _FILE_AND_CARD_S)
    return min((each for each in near if not cards.fits(each)), key=seconds_apart, default=None)
