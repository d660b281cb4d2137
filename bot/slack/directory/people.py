"""Who people are, according to Slack. Answers are cached briefly; a failed look-up is not, and permits nothing."""

import re
from typing import Any, NamedTuple

from async_lru import alru_cache

from sayso.bot.slack.client import SYSTEM_USERS, Json, SlackClient, SlackError
from sayso.bot.slack.directory.channels import Channels
from sayso.gate.asking import Ask
from sayso.gate.errors import Refused, SetupError
from sayso.gate.policy.people import ADMINS, Directory, Permissions, Person, Place
from sayso.gate.request import Request, Vote

_USER = re.compile(r"[UW][A-Z0-9]{2,}")
_GROUP = re.compile(r"S[A-Z0-9]{2,}")
_MENTION = re.compile(r"<(?:@|!subteam\^|mailto:)([^<>|]+)(?:\|[^<>]*)?>")
_BOT = "bots cannot do that"
UNKNOWN = "Slack does not know this account"
_ROSTER_CACHE_S = 300  # listing a whole workspace is slow, and only ever finds names to look up
_EXCHANGE_CACHE_S = 24 * 3600  # a person's ids do not change
_MOST_EXCHANGED = 400  # Slack's limit for one call


class _Roster(NamedTuple):
    by_handle: dict[str, set[str]]
    admins: frozenset[str]  # and owners
    global_ids: dict[str, str]  # each member's id in the organisation, on Enterprise Grid


class People(Directory):
    def __init__(self, web: SlackClient, channels: Channels) -> None:
        self._web, self._channels = web, channels
        self._admins: frozenset[str] | None = None
        briefly = alru_cache(maxsize=10_000, ttl=web.limits.people_cache_s)
        self._user = briefly(self._fetch_user)
        self._group = briefly(self._fetch_group)
        self._with_email = briefly(self._fetch_with_email)
        self._groups = briefly(self._fetch_groups)
        self._roster = alru_cache(ttl=_ROSTER_CACHE_S)(self._fetch_roster)
        self._exchanged = alru_cache(maxsize=10_000, ttl=_EXCHANGE_CACHE_S)(self._fetch_exchanged)

    async def close(self) -> None:
        for cache in (self._user, self._group, self._with_email, self._groups, self._roster, self._exchanged):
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
        return await self._channels.find(ask, client, self)

    async def person(self, id: str) -> Person:
        if id in SYSTEM_USERS:
            return Person(id, "Slack", bot=True, barred=_BOT)
        user = await self._user(id) if _USER.fullmatch(id) else None
        if user is None:
            return Person(id, id, barred=UNKNOWN)
        barred = _barred(user, self._web)
        ids = {id, user["id"], _on_grid(user).get("id") or id}
        if len(ids) == 1 and _on_grid(user) and not barred:
            # Asked by the organisation's id, Slack need not mention the workspace's.
            ids |= await self._exchanged((id,), to_old=True)
        admin = _runs_workspace(user, self._web) if self._admins is None else not ids.isdisjoint(self._admins)
        name = user.get("real_name") or user.get("name") or id
        others = tuple(sorted(ids - {id}))
        return Person(
            id,
            name,
            admin=admin and not barred,
            bot=_is_bot(user),
            barred=barred,
            handle=_handle(user),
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
            return self._admins if self._admins is not None else (await self._roster()).admins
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

    async def handles(self) -> dict[str, str]:
        """Everyone's handle, by id."""
        return {id: handle for handle, ids in (await self._roster()).by_handle.items() for id in ids}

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
            matches = groups if name in groups else groups | (await self._roster()).by_handle.get(handle, set())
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
        if user and user.get("team_id") == self._web.team and not self._web.organisation:
            self._web.organisation = _on_grid(user).get("enterprise_id", "")  # the workspace has just joined one
        return user

    async def _fetch_exchanged(self, ids: tuple[str, ...], *, to_old: bool) -> frozenset[str]:
        """These people's ids in the organisation or, with `to_old`, in this workspace."""
        try:
            found = await self._web.read("migration.exchange", users=",".join(ids), to_old=to_old, throttled_s=60)
        except SlackError as error:
            if not error.final:
                raise
            # Much slower, but the list of members holds both ids too.
            pairs = (await self._roster()).global_ids.items()
            return frozenset(id for pair in pairs if not set(pair).isdisjoint(ids) for id in pair)
        return frozenset(found.get("user_id_map", {}).values())

    async def _fetch_with_email(self, email: str) -> str | None:
        user = await self._look_up("users.lookupByEmail", "user", ("users_not_found",), email=email)
        return user["id"] if user else None

    async def _fetch_group(self, id: str) -> frozenset[str] | None:
        users = await self._look_up("usergroups.users.list", "users", ("no_such_subteam",), usergroup=id)
        return None if users is None else frozenset(users)

    async def _fetch_groups(self) -> dict[str, str]:
        groups = await self._look_up("usergroups.list", "usergroups", ("plan_upgrade_required", "paid_teams_only"))
        return {group["id"]: group["handle"].casefold() for group in groups or ()}

    async def _fetch_roster(self) -> _Roster:
        by_handle: dict[str, set[str]] = {}
        users = await self._web.pages("users.list", "members", limit=1000, throttled_s=60)
        for user in users:
            # Not display names: anyone can take someone else's.
            by_handle.setdefault(user.get("name", "").casefold(), set()).add(user["id"])
        admins = (user["id"] for user in users if _runs_workspace(user, self._web) and not _barred(user, self._web))
        global_ids = {user["id"]: id for user in users if (id := _on_grid(user).get("id"))}
        return _Roster(by_handle, frozenset(admins), global_ids)


def _handle(user: Json) -> str:
    """Slack shows the display name. The account's own name serves where it is the same word."""
    account: str = user.get("name") or user["id"]
    shown: str = user.get("profile", {}).get("display_name") or user.get("real_name") or account
    return account if shown.casefold() == account else shown


def _is_bot(user: Json) -> bool:
    return bool(user.get("is_bot") or user["id"] in SYSTEM_USERS)


def _on_grid(user: Json) -> Json:
    """What their Enterprise Grid organisation knows of them. Empty without one."""
    return user.get("enterprise_user") or {}


def _in_workspace(user: Json, web: SlackClient) -> bool:
    return web.team in (user.get("team_id"), *_on_grid(user).get("teams", ()))


def _runs_workspace(user: Json, web: SlackClient) -> bool:
    """A colleague from a sibling workspace may be an admin there, which is worth nothing here."""
    return bool(user.get("is_admin") or user.get("is_owner")) and _in_workspace(user, web)


def _barred(user: Json, web: SlackClient) -> str | None:
    if _is_bot(user):
        return _BOT
    if user.get("deleted"):
        return "this account is deactivated"
    if user.get("is_restricted") or user.get("is_ultra_restricted"):
        return "guests cannot do that"
    theirs = _on_grid(user).get("enterprise_id") or user.get("enterprise_id")
    colleague = theirs and theirs == web.organisation
    if user.get("is_stranger") or not (colleague or _in_workspace(user, web)):
        return "people from other organisations cannot do that"
    return None
