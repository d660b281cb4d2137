"""Reads Slack's user and channel objects: what someone may do, and what is stored about each."""

import unicodedata

from sayso.bot.slack.client import SYSTEM_USERS, Json, SlackClient
from sayso.storage.directory import Entry

BOT = "bots cannot do that"


def fold(name: str) -> str:
    """The form in which names are stored and compared."""
    valid = name.encode(errors="replace").decode()  # one name that cannot be stored would stop a whole listing
    return " ".join(unicodedata.normalize("NFKC", valid).casefold().split())


def channel_entry(channel: Json) -> Entry:
    return Entry(channel["id"], "channel", fold(channel.get("name", "")))


def person_entry(user: Json, web: SlackClient) -> Entry:
    eligible = why_barred(user, web) is None
    return Entry(
        user["id"],
        "person",
        fold(user.get("name", "")),
        shown=fold(_shown(user)),
        global_id=on_grid(user).get("id"),
        eligible=eligible,
        admin=eligible and runs_workspace(user, web),
    )


def handle(user: Json) -> str:
    """Slack shows the display name. The account's own name serves where it is the same word."""
    account: str = user.get("name") or user["id"]
    return account if _shown(user).casefold() == account else _shown(user)


def full_name(user: Json) -> str:
    return str(user.get("real_name") or user.get("profile", {}).get("real_name") or user.get("name") or user["id"])


def _shown(user: Json) -> str:
    return user.get("profile", {}).get("display_name") or full_name(user)


def is_bot(user: Json) -> bool:
    return bool(user.get("is_bot") or user["id"] in SYSTEM_USERS)


def on_grid(user: Json) -> Json:
    """What their Enterprise Grid organisation knows of them. Empty without one."""
    return user.get("enterprise_user") or {}


def in_workspace(user: Json, web: SlackClient) -> bool:
    return web.team in (user.get("team_id"), *on_grid(user).get("teams", ()))


def runs_workspace(user: Json, web: SlackClient) -> bool:
    """A colleague from a sibling workspace may be an admin there, which is worth nothing here."""
    return bool(user.get("is_admin") or user.get("is_owner")) and in_workspace(user, web)


def why_barred(user: Json, web: SlackClient) -> str | None:
    if is_bot(user):
        return BOT
    if user.get("deleted"):
        return "this account is deactivated"
    if user.get("is_restricted") or user.get("is_ultra_restricted"):
        return "guests cannot do that"
    theirs = on_grid(user).get("enterprise_id") or user.get("enterprise_id")
    colleague = theirs and theirs == web.organisation
    if user.get("is_stranger") or not (colleague or in_workspace(user, web)):
        return "people from other organisations cannot do that"
    return None
