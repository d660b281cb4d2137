"""The hook format of each host, which is a coding agent such as Claude Code.

This is needed to block a call when other imports fail, so it imports only the standard library.
"""

import json
from typing import Any, NamedTuple

PERMISSION = "PermissionRequest"
FAILED = "PostToolUseFailure"
SESSION_END = "SessionEnd"


class Verdict(NamedTuple):
    allowed: bool
    reason: str


NO_SAY = Verdict(True, "")  # the host does what it would do with no hook


class Host(NamedTuple):
    name: str
    title: str
    events: tuple[str, ...]  # the first one fires before each tool call
    limit_s: int  # when the host gives up on a hook, unless told otherwise
    after_tool: tuple[str, ...]  # the events that say that a tool has run
    stops: tuple[str, ...]  # the events that say that a turn or a session is over
    home_variable: str  # the environment variable that sets its config folder
    file: str
    question_tool: str  # it asks the person at the terminal, and a yes would answer nothing
    harmless_tools: str  # they only read this machine, or keep the agent's own notes. Separated by spaces
    extras: dict[str, str]  # further fields of an installed hook
    then: str  # what to do after installing
    ticks_per_s: int = 1  # the unit of `timeout` in its settings
    home_is_folder: bool = True  # if False, `home_variable` names that folder's parent
    has_lookahead: bool = True  # in a matcher. Without it, the hook itself has to pass over harmless tools

    @property
    def harmless(self) -> list[str]:
        return [*self.harmless_tools.split(), self.question_tool]

    @property
    def matcher(self) -> str:
        """For every tool that is not known to be harmless, so that a new one is gated."""
        return f"^(?!({'|'.join(self.harmless)})$).*" if self.has_lookahead else ".*"

    def also_prompts(self, event: str) -> bool:
        """Whether its terminal asks while the hook waits, and acts on the first answer."""
        return self.name == "claude" and event == PERMISSION

    def reply(self, event: str, verdict: Verdict) -> str:
        """Return the text that gives the host this verdict."""
        word = "allow" if verdict.allowed else "deny"
        body: dict[str, Any]
        if verdict is NO_SAY:
            return ""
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
            after_tool=("PostToolUse", FAILED),
            stops=("Stop", SESSION_END),
            question_tool="AskUserQuestion",
            harmless_tools="Read Glob Grep ToolSearch TodoWrite TaskCreate TaskGet TaskList TaskUpdate TaskOutput "
            "ListAgents CronList EnterPlanMode ExitPlanMode ReportFindings",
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
            after_tool=("PostToolUse",),
            stops=("Stop", "Interrupt", SESSION_END),
            question_tool="request_user_input",
            harmless_tools="view_image tool_search update_plan list_agent_models wait_agent",
            has_lookahead=False,
            extras={"statusMessage": "Waiting for a yes in Slack"},
            then="Start Codex and trust Sayso's hooks under /hooks. It skips a new or changed one, and asks nobody.",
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
            after_tool=("AfterTool",),
            stops=("AfterAgent", SESSION_END),
            question_tool="ask_user",
            harmless_tools="read_file read_many_files list_directory glob grep_search write_todos update_topic "
            "list_background_processes read_background_output enter_plan_mode exit_plan_mode complete_task",
            extras={"name": "sayso"},
            then="Restart Gemini CLI, and look for it under /hooks.",
        ),
    )
}
