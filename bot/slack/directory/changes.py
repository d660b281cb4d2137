"""Applies Slack's events about people and channels. They only make news arrive sooner: an app need not get them."""

from contextlib import suppress

from sayso.bot.slack.client import Json, SlackClient
from sayso.bot.slack.directory.channels import Channels
from sayso.bot.slack.directory.entries import channel_entry, in_workspace, on_grid, person_entry
from sayso.bot.slack.directory.people import People
from sayso.bot.slack.directory.workspace import Workspace
from sayso.gate.errors import StoreError


class Changes:
    def __init__(self, web: SlackClient, workspace: Workspace, people: People, channels: Channels) -> None:
        self._web, self._workspace, self._people, self._channels = web, workspace, people, channels

    async def hear(self, event: Json) -> None:
        kind = event.get("type")
        with suppress(StoreError):  # the next pass makes up for it
            if kind in ("user_change", "team_join"):
                await self._person_changed(event["user"])
            elif kind in ("channel_created", "channel_rename", "group_rename"):
                self._channels.forget(event["channel"]["id"])
                await self._workspace.correct(event["channel"]["id"], channel_entry(event["channel"]))
            elif kind in ("channel_deleted", "group_deleted"):
                self._channels.forget(event["channel"])
                await self._workspace.correct(event["channel"], None)
            elif kind == "member_joined_channel" and event.get("user") == self._web.bot_user:
                self._channels.forget(event["channel"])
                self._workspace.joined.expect_change()

    async def _person_changed(self, user: Json) -> None:
        for id in {user["id"], on_grid(user).get("id") or user["id"]}:
            self._people.forget(id)
        # Slack also reports on outsiders who share a channel.
        entry = person_entry(user, self._web) if in_workspace(user, self._web) else None
        await self._workspace.correct(user["id"], entry)
