"""Who people are, according to Slack. Answers are cached briefly; a failed look-up is not, and permits nothing."""

import asyncio
import logging
import re
from typing import Any

from async_lru import alru_cache

from sayso.bot.slack.client import SYSTEM_USERS, Json, SlackClient, SlackError
from sayso.bot.slack.directory import entries
from sayso.bot.slack.directory.channels import Channels
from sayso.bot.slack.directory.entries import BOT, fold, on_grid
from sayso.bot.slack.directory.handles import Handles, NotListedYet
from sayso.bot.slack.directory.workspace import Workspace
from sayso.gate.asking import Ask
from sayso.gate.errors import Refused, SetupError, Unavailable
from sayso.gate.policy.people import ADMINS, Admins, Directory, Permissions, Person, Place
from sayso.gate.request import Request, Vote
from sayso.gate.tasks import backoff

log = logging.getLogger("sayso")

_USER = re.compile(r"[UW][A-Z0-9]{2,}")
_GROUP = re.compile(r"S[A-Z0-9]{2,}")
_LIKE_AN_ID = re.compile(r"[suw](?=.*[0-9])[a-z0-9]{8,}")
_MENTION = re.compile(r"<(?:@|!subteam\^|mailto:)([^<>|]+)(?:\|[^<>]*)?>")
UNKNOWN = "Slack does not know this account"
_EXCHANGE_CACHE_S = 24 * 3600  # a person's ids do not change
_MOST_EXCHANGED = 400  # Slack's limit for one call


class People(Directory):
    def __init__(self, web: SlackClient, workspace: Workspace, channels: Channels) -> None:
        self._web, self._workspace, self._channels = web, workspace, channels
        self._admins: frozenset[str] | None = None
        briefly = alru_cache(maxsize=10_000, ttl=web.limits.people_cache_s)
        self._user = briefly(self._fetch_user)
        self._group = briefly(self._fetch_group)
        self._with_email = briefly(self._fetch_with_email)
        self._groups = briefly(self._fetch_groups)
        self._handles = Handles(web, workspace, self._user, self.forget)
        self._exchanged = alru_cache(maxsize=10_000, ttl=_EXCHANGE_CACHE_S)(self._fetch_exchanged)

    async def close(self) -> None:
        for cache in (self._user, self._group, self._with_email, self._groups, self._exchanged):
            await cache.cache_close()
            cache.cache_clear()

    def forget(self, id: str) -> None:
        """They have changed, so ask Slack again."""
        self._user.cache_invalidate(id)

    async def appoint(self, names: list[str]) -> list[str]:
        """Make these the admins, in place of the workspace's own. Gives the id of each."""
        try:
            named = [await self._resolve_admin(name) for name in names]
            ids = await self.everyone(named)
            for id in ids:
                if barred := (await self.person(id)).barred:
                    raise Refused(f"{id} cannot be an admin: {barred}.")
        except (Refused, SlackError) as error:
            raise SetupError(f"{error} Set SAYSO_ADMINS to member ids (Profile, ⋮, Copy member ID).") from None
        self._admins = frozenset(ids) if names else None
        return named

    async def _resolve_admin(self, name: str) -> str:
        """Never by display name. This is read at each start, so whoever took the name would become an admin."""
        for attempt, pause_s in enumerate(backoff(self._web.limits.admin_names_s, longest_s=1)):
            try:
                return await self._resolve(name, as_shown=False)
            except NotListedYet:
                if not attempt:
                    log.warning("Listing members to find %r. An id or email in SAYSO_ADMINS needs no wait.", name)
                await asyncio.sleep(pause_s)
        return await self._resolve(name, as_shown=False)

    async def admins(self) -> Admins:
        if self._admins is not None:
            return Admins(self._admins)
        members = self._workspace.members
        await members.refresh()
        fresh = members.is_fresh  # before the read, during which a pass may end
        return Admins(await self._workspace.stored.admins(), fresh=fresh)

    async def channel(self, name: str) -> str:
        return await self._channels.existing(name, self)

    async def place(self, ask: Ask, client: str | None) -> Place:
        return await self._channels.find(ask, client, self)

    async def person(self, id: str) -> Person:
        if id in SYSTEM_USERS:
            return Person(id, "Slack", bot=True, barred=BOT)
        user = await self._user(id) if _USER.fullmatch(id) else None
        if user is None:
            return Person(id, id, barred=UNKNOWN)
        barred = entries.why_barred(user, self._web)
        ids = {id, user["id"], on_grid(user).get("id") or id}
        if len(ids) == 1 and on_grid(user) and not barred:
            # Asked by the organisation's id, Slack need not mention the workspace's.
            ids |= await self._exchanged((id,), to_old=True)
        appointed = self._admins
        admin = entries.runs_workspace(user, self._web) if appointed is None else not ids.isdisjoint(appointed)
        others = tuple(sorted(ids - {id}))
        return Person(
            id,
            entries.full_name(user),
            admin=admin and not barred,
            bot=entries.is_bot(user),
            barred=barred,
            handle=entries.handle(user),
            other_ids=others,
        )

    async def other_ids(self, ids: set[str]) -> set[str]:
        found: set[str] = set()
        listed = sorted(ids) if self._web.organisation else []
        for start in range(0, len(listed), _MOST_EXCHANGED):
            for to_old in (False, True):
                found |= await self._exchanged(tuple(listed[start : start + _MOST_EXCHANGED]), to_old=to_old)
        return found - ids

    async def members(self, id: str) -> frozenset[str]:
        if id == ADMINS:
            return self._admins or frozenset()  # the stored ones may be out of date, so `Person.admin` decides
        return (await self._group(id) or frozenset()) if _GROUP.fullmatch(id) else frozenset({id})

    async def permissions(self, id: str, request: Request) -> Permissions:
        permissions = await super().permissions(id, request)
        # Anyone may have been in an excluded group that Slack no longer shows.
        lost = {each for each in request.terms.exclude if _GROUP.fullmatch(each) and await self._group(each) is None}
        return Permissions(permissions.person, permissions.roles | lost, await self._void_votes(request))

    async def _void_votes(self, request: Request) -> tuple[Vote, ...]:
        """Yeses that got in under someone's second id. A request stored by Sayso 0.1.1 may hold some."""
        if not self._web.organisation:
            return ()
        void, taken = [], {*request.authors, *request.terms.exclude}
        for vote in request.votes:
            if (await self.person(vote.by)).among(taken):
                void.append(vote)
            taken.add(vote.by)
        return tuple(void)

    async def group_handles(self) -> dict[str, str]:
        return await self._groups()

    async def resolve(self, name: str) -> str:
        return await self._resolve(name, as_shown=True)

    async def _resolve(self, name: str, *, as_shown: bool) -> str:
        is_mention = bool(_MENTION.fullmatch(name.strip()))
        name = _MENTION.sub(r"\1", name.strip())
        handle = name.removeprefix("@").casefold()
        found: str | None
        cure = ""
        if "@" in handle:
            found = await self._with_email(handle)
        elif _USER.fullmatch(name) and await self._user(name):
            found = name
        elif _USER.fullmatch(name) and any(map(str.isdigit, name)):
            found = None  # a mistyped id
        else:
            groups = {id for id, each in (await self._groups()).items() if name == id or handle == each}
            # Someone could take the id of a deleted group or person as their display name.
            as_shown &= not (is_mention or _LIKE_AN_ID.fullmatch(fold(handle)))
            found = name if name in groups else await self._handles.find(name, groups, as_shown=as_shown)
            cure = " If the name is new, give the id or the email." if as_shown else " Display names do not count here."
        if found is None:
            raise Refused(f"Slack knows no person or group called {name!r}.{cure}")
        return found

    async def _look_up(self, method: str, key: str, missing: tuple[str, ...], **arguments: Any) -> Any:
        try:
            return (await self._web.read(method, **arguments))[key]
        except SlackError as error:
            if error.code in missing:
                return None
            raise

    async def _fetch_user(self, id: str) -> Json | None:
        user: Json | None = await self._look_up("users.info", "user", ("user_not_found", "user_not_visible"), user=id)
        if user and user.get("team_id") == self._web.team and not self._web.organisation:
            self._web.organisation = on_grid(user).get("enterprise_id", "")  # the workspace has just joined one
        return user

    async def _fetch_exchanged(self, ids: tuple[str, ...], *, to_old: bool) -> frozenset[str]:
        """These people's ids in the organisation or, with `to_old`, in this workspace."""
        try:
            found = await self._web.read("migration.exchange", users=",".join(ids), to_old=to_old, throttled_s=60)
        except SlackError as error:
            if not error.final:
                raise
            return await self._stored_ids(ids)
        return frozenset(found.get("user_id_map", {}).values())

    async def _stored_ids(self, ids: tuple[str, ...]) -> frozenset[str]:
        """The list of members holds both ids too. A member who is not on it yet could get round a bar, so must wait."""
        members, stored = self._workspace.members, self._workspace.stored
        await members.refresh()
        for last_look in (False, True):
            found = frozenset(id for each in await stored.with_ids(ids) for id in (each.id, each.global_id) if id)
            users = filter(None, [await self._user(id) for id in ids if id not in found])
            if not any(entries.in_workspace(user, self._web) for user in users):
                return found
            if not last_look:
                await members.look_again()
        raise Unavailable("Sayso has yet to list this member, so it cannot tell which ids are theirs. Try again later.")

    async def _fetch_with_email(self, email: str) -> str | None:
        user = await self._look_up("users.lookupByEmail", "user", ("users_not_found",), email=email)
        return user["id"] if user else None

    async def _fetch_group(self, id: str) -> frozenset[str] | None:
        users = await self._look_up("usergroups.users.list", "users", ("no_such_subteam",), usergroup=id)
        return None if users is None else frozenset(users)

    async def _fetch_groups(self) -> dict[str, str]:
        groups = await self._look_up("usergroups.list", "usergroups", ("plan_upgrade_required", "paid_teams_only"))
        return {group["id"]: group["handle"].casefold() for group in groups or ()}
