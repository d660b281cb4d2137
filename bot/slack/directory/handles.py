"""Finds the one person or group that an `@name` means. Stored names give the candidates, and Slack confirms each."""

import asyncio
from collections.abc import Awaitable, Callable

from sayso.bot.slack.client import Json, SlackClient
from sayso.bot.slack.directory.entries import fold, full_name, in_workspace, person_entry
from sayso.bot.slack.directory.workspace import Workspace
from sayso.gate.errors import Refused
from sayso.storage.directory import Entry

_MOST_CANDIDATES = 6


class NotListedYet(Refused):
    pass


class Handles:
    def __init__(
        self,
        web: SlackClient,
        workspace: Workspace,
        user: Callable[[str], Awaitable[Json | None]],
        forget: Callable[[str], None],
    ) -> None:
        """`user` asks Slack, or gives a recent answer. `forget` drops that answer."""
        self._web, self._workspace, self._user, self._forget = web, workspace, user, forget

    async def find(self, name: str, groups: set[str], *, as_shown: bool) -> str | None:
        """`groups` are those with this handle. Without `as_shown`, a person is found only by their account name."""
        members = self._workspace.members
        await members.refresh()
        found, is_unique = await self._find(name, groups, as_shown=as_shown and not groups)
        if is_unique:
            return found
        # A display name, or no name, is only as sure as the list: its real owner may have joined since.
        await (members.look_again() if members.is_current else members.make_current())
        is_current = members.is_current  # before the reads, during which a pass may end
        found, is_unique = await self._find(name, groups, as_shown=as_shown)
        if is_unique or is_current:
            return found
        raise members.failure or NotListedYet(
            f"Sayso is still listing this workspace's members, so it cannot yet tell who {name!r} is."
            " Give their member id or email, or try again in a few minutes."
        )

    async def _find(self, name: str, groups: set[str], *, as_shown: bool) -> tuple[str | None, bool]:
        """Also says whether it is an account name or a group's handle. Slack keeps those unique."""
        wanted, stored = fold(name.removeprefix("@")), self._workspace.stored
        owners = await stored.named("person", wanted)
        alike = await stored.shown_as(wanted, _MOST_CANDIDATES) if as_shown else []
        candidates = {each.id: each for each in (*owners, *alike)}
        confirmed = list(filter(None, await asyncio.gather(*map(self._confirm, candidates.values()))))

        owners = [each for each in confirmed if each.name == wanted]
        shown = [each for each in confirmed if as_shown and each.shown == wanted]
        # An account name counts whoever has it, or a leaver's name would pass to anyone who took it.
        # The display name of a guest, a bot or a leaver counts only if nothing else fits.
        fitting = [*owners, *(each for each in shown if each.eligible)] or shown
        people = {each.global_id or each.id: each.id for each in fitting}
        more = len(alike) == _MOST_CANDIDATES and alike[-1].eligible
        if len(matches := sorted({*groups, *people.values()})) > 1 or (matches and more):
            listed = ", ".join([await self._describe(id, groups) for id in matches]) + (" and perhaps others" * more)
            raise Refused(f"{name!r} could be any of {listed}; give the id or the email.")
        return next(iter(matches), None), bool(groups or owners)

    async def _confirm(self, stored: Entry) -> Entry | None:
        if await self._current(stored.id) == stored:
            return stored
        self._forget(stored.id)  # the recent answer may be the older of the two
        await self._workspace.correct(stored.id, current := await self._current(stored.id))
        return current

    async def _current(self, id: str) -> Entry | None:
        user = await self._user(id)
        return person_entry(user, self._web)._replace(id=id) if user and in_workspace(user, self._web) else None

    async def _describe(self, id: str, groups: set[str]) -> str:
        user = None if id in groups else await self._user(id)
        return f"{id} ({full_name(user) if user else 'a group'})"
