"""Who people are, according to Slack. Answers are cached briefly; failures are not, and never admit anyone."""

import re
from typing import Any

from async_lru import alru_cache

from sayso.bot.slack.web import Json, SlackError, Web
from sayso.bot.slack.workspace.places import Places
from sayso.gate.asking import Ask
from sayso.gate.errors import Refused, SetupError
from sayso.gate.people import ADMINS, Directory, Person, Place, Standing
from sayso.gate.request import Request

_USER = re.compile(r"[UW][A-Z0-9]{2,}")
_GROUP = re.compile(r"S[A-Z0-9]{2,}")
_MENTION = re.compile(r"<(?:@|!subteam\^|mailto:)([^<>|]+)(?:\|[^<>]*)?>")
UNKNOWN = "Slack does not know this account"
_ROSTER_CACHE_S = 300  # listing a whole workspace is slow, and only ever finds names to look up


class People(Directory):
    def __init__(self, web: Web, places: Places) -> None:
        self._web, self._places = web, places
        self._admins: frozenset[str] | None = None
        briefly = alru_cache(maxsize=10_000, ttl=web.limits.people_cache_s)
        self._user = briefly(self._fetch_user)
        self._group = briefly(self._fetch_group)
        self._with_email = briefly(self._fetch_with_email)
        self._groups = briefly(self._fetch_groups)
        self._roster = alru_cache(ttl=_ROSTER_CACHE_S)(self._fetch_roster)

    async def close(self) -> None:
        for cache in (self._user, self._group, self._with_email, self._groups, self._roster):
            await cache.cache_close()
            cache.cache_clear()

    async def appoint(self, names: list[str]) -> None:
        """Make these the admins, in place of the workspace's own."""
        try:
            ids = await self.everyone([await self.resolve(name) for name in names])
            for id in ids:
                if barred := (await self.person(id)).barred:
                    raise Refused(f"{id} cannot be an admin: {barred}.")
        except (Refused, SlackError) as error:
            raise SetupError(f"{error} Set SAYSO_ADMINS to member ids (Profile, ⋮, Copy member ID).") from None
        self._admins = frozenset(ids) if names else None

    async def place(self, ask: Ask, client: str | None) -> Place:
        return await self._places.find(ask, client, self)

    async def person(self, id: str) -> Person:
        user = await self._user(id) if _USER.fullmatch(id) else None
        if user is None:
            return Person(id, id, barred=UNKNOWN)
        barred = _barred(user, self._web.team)
        admin = _runs_workspace(user) if self._admins is None else id in self._admins
        name = user.get("real_name") or user.get("name") or id
        return Person(id, name, admin=admin and not barred, bot=_is_bot(user), barred=barred)

    async def members(self, id: str) -> frozenset[str]:
        if id == ADMINS:
            return self._admins if self._admins is not None else (await self._roster())[1]
        return (await self._group(id) or frozenset()) if _GROUP.fullmatch(id) else frozenset({id})

    async def standing(self, id: str, request: Request) -> Standing:
        standing = await super().standing(id, request)
        # Anyone may have been in an excluded group that Slack no longer shows.
        lost = {each for each in request.terms.exclude if _GROUP.fullmatch(each) and await self._group(each) is None}
        return Standing(standing.person, standing.roles | lost)

    async def handles(self) -> dict[str, str]:
        """Of everyone, by id."""
        return {id: handle for handle, ids in (await self._roster())[0].items() for id in ids}

    async def group_handles(self) -> dict[str, str]:
        return await self._groups()

    async def resolve(self, name: str) -> str:
        name = _MENTION.sub(r"\1", name.strip())
        handle = name.removeprefix("@").casefold()
        found: str | None
        if "@" in handle:
            found = await self._with_email(handle)
        elif _USER.fullmatch(name) and await self._user(name):
            found = name
        elif _USER.fullmatch(name) and any(map(str.isdigit, name)):
            found = None  # a mistyped id is not worth listing the workspace for
        else:
            groups = {id for id, each in (await self._groups()).items() if name == id or handle == each}
            matches = groups if name in groups else groups | (await self._roster())[0].get(handle, set())
            if len(matches) > 1:
                raise Refused(f"{name!r} could be any of {', '.join(sorted(matches))}; give the id or the email.")
            found = next(iter(matches), None)
        if found is None:
            raise Refused(f"Slack knows no person or group called {name!r}.")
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
        return user

    async def _fetch_with_email(self, email: str) -> str | None:
        user = await self._look_up("users.lookupByEmail", "user", ("users_not_found",), email=email)
        return user["id"] if user else None

    async def _fetch_group(self, id: str) -> frozenset[str] | None:
        users = await self._look_up("usergroups.users.list", "users", ("no_such_subteam",), usergroup=id)
        return None if users is None else frozenset(users)

    async def _fetch_groups(self) -> dict[str, str]:
        groups = await self._look_up("usergroups.list", "usergroups", ("plan_upgrade_required", "paid_teams_only"))
        return {group["id"]: group["handle"].casefold() for group in groups or ()}

    async def _fetch_roster(self) -> tuple[dict[str, set[str]], frozenset[str]]:
        """Ids by handle, and the workspace's admins and owners."""
        by_handle: dict[str, set[str]] = {}
        users = await self._web.pages("users.list", "members", limit=1000, throttled_s=60)
        for user in users:
            # Not display names: anyone can take someone else's.
            by_handle.setdefault(user.get("name", "").casefold(), set()).add(user["id"])
        admins = (user["id"] for user in users if _runs_workspace(user) and not _barred(user, self._web.team))
        return by_handle, frozenset(admins)


def _is_bot(user: Json) -> bool:
    return bool(user.get("is_bot") or user.get("is_app_user") or user["id"] == "USLACKBOT")


def _runs_workspace(user: Json) -> bool:
    return bool(user.get("is_admin") or user.get("is_owner"))


def _barred(user: Json, team: str) -> str | None:
    if _is_bot(user):
        return "bots cannot do that"
    if user.get("deleted"):
        return "this account is deactivated"
    if user.get("is_restricted") or user.get("is_ultra_restricted"):
        return "guests cannot do that"
    teams = [user.get("team_id"), *(user.get("enterprise_user") or {}).get("teams", ())]
    if user.get("is_stranger") or team not in teams:
        return "people from other organisations cannot do that"
    return None
