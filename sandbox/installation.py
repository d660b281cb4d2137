"""The app as installed: its secrets, and what its manifest lets it do and hear."""

import secrets

from .wire import Json, SlackError

_EVENT_SCOPES = {
    "app_home_opened": None,
    "app_mention": "app_mentions:read",
    "file_shared": "files:read",
    "message.channels": "channels:history",
    "message.groups": "groups:history",
    "message.im": "im:history",
    "message.mpim": "mpim:history",
    "reaction_added": "reactions:read",
    "reaction_removed": "reactions:read",
    "subteam_members_changed": "usergroups:read",
    "user_change": "users:read",
}
_ALL_SCOPES = [
    *(f"{kind}:{use}" for kind in ("channels", "groups", "im", "mpim") for use in ("history", "read")),
    *("app_mentions:read", "chat:write", "commands", "files:write", "im:write", "reactions:read"),
    *("files:read", "mpim:write", "reactions:write", "usergroups:read", "users:read", "users:read.email"),
]


class Installation:
    """Without a manifest, everything is allowed."""

    def __init__(self, manifest: Json | None) -> None:
        self.bot_token = f"xoxb-sandbox-{secrets.token_hex(12)}"
        self.app_token = f"xapp-sandbox-{secrets.token_hex(12)}"
        self.signing_secret = secrets.token_hex(16)
        self.scopes = list(_ALL_SCOPES)
        self.home_tab = self.interactive = True
        self._events: set[str] | None = None
        self._commands: dict[str, Json] | None = None
        if manifest is not None:
            features, settings = manifest.get("features", {}), manifest.get("settings", {})
            self.scopes = list(manifest.get("oauth_config", {}).get("scopes", {}).get("bot", []))
            self.home_tab = features.get("app_home", {}).get("home_tab_enabled", False)
            self.interactive = settings.get("interactivity", {}).get("is_enabled", False)
            self._events = set(settings.get("event_subscriptions", {}).get("bot_events", []))
            self._commands = {entry["command"]: entry for entry in features.get("slash_commands", [])}

    def authenticate(self, token: str, *, app_level: bool) -> None:
        if not token:
            raise SlackError("not_authed")
        if token not in (self.bot_token, self.app_token):
            raise SlackError("invalid_auth")
        if app_level != (token == self.app_token):
            raise SlackError("not_allowed_token_type")

    def require(self, scope: str) -> None:
        if scope not in self.scopes:
            raise SlackError("missing_scope", needed=scope, provided=",".join(self.scopes))

    def hears(self, subscription: str) -> bool:
        scope = _EVENT_SCOPES.get(subscription)
        subscribed = self._events is None or subscription in self._events
        return subscribed and (scope is None or scope in self.scopes)

    def command(self, name: str) -> Json | None:
        if self._commands is None:
            return {"command": name, "should_escape": True}
        return self._commands.get(name) if "commands" in self.scopes else None
