"""The `/sayso` commands that any full member may use about themselves. The rest are about the rules."""

import re
from xml.sax.saxutils import escape

from sayso.bot.slack.reach.away import Away
from sayso.bot.slack.reach.pending import Pending
from sayso.gate.errors import Refused, SaysoError
from sayso.gate.policy.people import Directory
from sayso.gate.policy.typed import split

_OURS = re.compile(r"[\s`\ufeff]*(?:/sayso\s+)?((?a:pending|away|back))(?![\w-])[.!:]?", re.IGNORECASE)


class OwnCommands:
    def __init__(self, people: Directory, pending: Pending, away: Away) -> None:
        self._people = people
        self._commands = {"pending": pending.reply, "away": away.reply, "back": away.back}

    async def in_slack(self, text: str, user: str) -> str | None:
        """The reply, in mrkdwn. None if it is some other command."""
        if (found := _OURS.match(text)) is None:
            return None
        verb = found[1].casefold()
        try:
            person = await self._people.person(user)
            if person.barred:
                raise Refused(f"I can't act on that: {person.barred}.")
            typed = split(text[found.end() :].rstrip(".! "), from_slack=True)
            if typed.command or typed.because or typed.when:
                raise Refused(f"`{verb}` takes no reason or condition. `/sayso help` shows how to use it.")
            return await self._commands[verb](person, typed.words)
        except SaysoError as error:
            return escape(str(error)) + ("" if verb == "pending" else " Nothing was changed.")
