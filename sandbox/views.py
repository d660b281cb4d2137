"""App Home and modals: the views.* methods, and the trigger ids that open a modal."""

import secrets
import time
from typing import Any

from . import validation
from .installation import Installation
from .models import View
from .wire import APP, BOT_ID, TEAM, Json, SlackError
from .workspace import Workspace

TRIGGER_SECONDS = 3
MAX_TRIGGERS = 10_000
MAX_STACK = 3


class Views:
    def __init__(self, workspace: Workspace, installation: Installation) -> None:
        self._workspace = workspace
        self._installation = installation
        self._triggers: dict[str, tuple[str | None, float]] = {}  # the user is None once it is used

    def home(self, user: str) -> View:
        return self._workspace.homes.get(self._workspace.local_id(user)) or View(user)

    def modal(self, user: str) -> View | None:
        stack = self._workspace.modals.get(user)
        return stack[-1] if stack else None

    def issue_trigger(self, user: str) -> str:
        if len(self._triggers) >= MAX_TRIGGERS:
            del self._triggers[next(iter(self._triggers))]
        id = secrets.token_hex(12)
        self._triggers[id] = user, time.time() + TRIGGER_SECONDS
        return id

    def build(self, user: str, raw: Any, kind: str, replacing: View | None = None) -> View:
        id = replacing.wire["id"] if replacing else self._workspace.next_id("V")
        stamps = {
            "id": id,
            "hash": self._workspace.next_ts(),
            "team_id": TEAM,
            "app_id": APP,
            "bot_id": BOT_ID,
        }
        return View(user, {**validation.view(raw, kind), **stamps, "state": {"values": {}}})

    def publish(self, params: Json) -> Json:
        user = self._workspace.local_id(params.get("user_id", ""))
        if not self._installation.home_tab:
            raise SlackError("not_enabled")
        if user not in self._workspace.users:
            raise SlackError("user_not_found")
        _check_hash(params, self.home(user))
        view = self._workspace.homes[user] = self.build(user, params.get("view"), "home", self.home(user))
        return {"view": view.wire}

    def open(self, params: Json) -> Json:
        view = self._triggered(params)
        self._workspace.modals[view.user] = [view]
        return {"view": view.wire}

    def push(self, params: Json) -> Json:
        view = self._triggered(params)
        self.stack(view)
        return {"view": view.wire}

    def stack(self, view: View) -> None:
        stack = self._workspace.modals.get(view.user)
        if not stack:
            raise SlackError("not_found")
        if len(stack) >= MAX_STACK:
            raise SlackError("push_limit_reached")
        stack.append(view)

    def _triggered(self, params: Json) -> View:
        id = params.get("trigger_id", "")
        if id not in self._triggers:
            raise SlackError("invalid_trigger_id")
        user, deadline = self._triggers[id]
        if user is None:
            raise SlackError("exchanged_trigger_id")
        if time.time() > deadline:
            raise SlackError("expired_trigger_id")
        view = self.build(user, params.get("view"), "modal")
        self._triggers[id] = None, deadline
        return view

    def update(self, params: Json) -> Json:
        for stack in self._workspace.modals.values():
            for index, view in enumerate(stack):
                if view.wire["id"] == params.get("view_id"):
                    _check_hash(params, view)
                    stack[index] = self.build(view.user, params.get("view"), "modal", view)
                    return {"view": stack[index].wire}
        raise SlackError("not_found")


def _check_hash(params: Json, current: View) -> None:
    if params.get("hash") and params["hash"] != current.wire.get("hash"):
        raise SlackError("hash_conflict")
