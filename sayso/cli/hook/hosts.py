"""The hook format of each host, which is a coding agent such as Claude Code.

This is needed to block a call when other imports fail, so it imports only the standard library.
"""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

PERMISSION = "PermissionRequest"


class Verdict(NamedTuple):
    allowed: bool
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Host:
    name: str
    title: str
    events: tuple[str, ...]  # the first one fires before each tool call
    limit_s: int  # when the host gives up on a hook, unless told otherwise
    ticks_per_s: int = 1  # the unit of `timeout` in its settings
    home_variable: str  # the environment variable that sets its config folder
    home_is_folder: bool = True  # if False, the variable names that folder's parent
    file: str
    changing_tools: str  # a matcher for the tools that run or write something
    extras: dict[str, str]  # further fields of an installed hook
    then: str  # what to do after installing

    def reply(self, event: str, verdict: Verdict) -> str:
        """Return the text that gives the host this verdict."""
        word = "allow" if verdict.allowed else "deny"
        body: dict[str, Any]
        if self.name == "gemini":
            return json.dumps({"decision": word, "reason": verdict.reason})
        if event == PERMISSION:
            body = {"decision": {"behavior": word} | ({} if verdict.allowed else {"message": verdict.reason})}
        elif verdict.allowed and self.name == "codex":
            return ""  # Codex rejects `allow` for this event
        else:
            body = {"permissionDecision": word, "permissionDecisionReason": verdict.reason}
        return json.dumps({"hookSpecificOutput": {"hookEventName": event, **body}})


HOSTS = {
    host.name: host
    for host in (
        Host(
            name="claude",
            title="Claude Code",
            events=("PreToolUse", PERMISSION),
            limit_s=600,
            home_variable="CLAUDE_CONFIG_DIR",
            file="settings.json",
            changing_tools="^(Bash|PowerShell|Edit|MultiEdit|Write|NotebookEdit|mcp__.*)$",
            extras={"onFailure": "block"},
            then="Restart Claude Code, and look for it under /hooks.",
        ),
        Host(
            name="codex",
            title="Codex",
            events=("PreToolUse", PERMISSION),
            limit_s=600,
            home_variable="CODEX_HOME",
            file="hooks.json",
            changing_tools="^(Bash|apply_patch|mcp__.*)$",
            extras={"statusMessage": "Waiting for a yes in Slack"},
            then="Start Codex and trust it under /hooks. Until then Codex skips it, and asks nobody.",
        ),
        Host(
            name="gemini",
            title="Gemini CLI",
            events=("BeforeTool",),
            limit_s=60,
            ticks_per_s=1000,
            home_variable="GEMINI_CLI_HOME",
            home_is_folder=False,
            file="settings.json",
            changing_tools="^(run_shell_command|write_file|replace|mcp_.*)$",
            extras={"name": "sayso"},
            then="Restart Gemini CLI, and look for it under /hooks.",
        ),
    )
}
