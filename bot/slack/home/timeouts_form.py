"""The form in which an admin changes timeouts. Each field becomes a `/sayso` command."""

import asyncio
import logging
from collections.abc import Iterable

from sayso.bot.admin import IDS, MARKUP, Admin
from sayso.bot.slack.client import Json, SlackClient, SlackError
from sayso.bot.slack.messages.markup import context, section
from sayso.gate.errors import Refused, SaysoError
from sayso.gate.gate import Gate
from sayso.gate.policy.commands import EXAMPLES, Command, parse
from sayso.gate.policy.rules import DEFAULTS, RuleName

log = logging.getLogger("sayso")

CALLBACK = "sayso:timeouts"
_TIMEOUTS: dict[RuleName, str] = {"timeout": "Timeout", "meeting-timeout": "Timeout in a meeting"}
_CHECK_WITHIN_S = 2  # Slack waits 3 s for the reply


class TimeoutsForm:
    def __init__(self, web: SlackClient, gate: Gate, admin: Admin) -> None:
        self._web, self._gate, self._admin = web, gate, admin

    async def open(self, click: Json) -> None:
        """It shows only what `/sayso rules` would. Who may change that is checked on submission."""
        rules = DEFAULTS | self._gate.rules.applying(None, None)
        blocks = [
            *(
                _input(name, label, f"As in {EXAMPLES[name]}. For the workspace it is {IDS.value(rules[name])}.")
                for name, label in _TIMEOUTS.items()
            ),
            _input("channel", "Only in this channel", "Blank is every channel.", "conversations_select"),
            _input("tool", "Only for these tools", "As in drop_*. Blank is every tool."),
            context("A blank time stays as it is. `never` means no timeout, and `unset` removes the rule."),
        ]
        view = {"type": "modal", "callback_id": CALLBACK, "title": _plain("Timeouts"), "submit": _plain("Save")}
        try:
            await self._web.call("views.open", trigger_id=click["trigger_id"], view=view | {"blocks": blocks})
        except SlackError as error:
            log.warning("The timeouts form could not be opened: %s", error)

    async def submit(self, submission: Json) -> Json | None:
        """The reply to Slack, or None to close the form. Every field is checked before any is applied."""
        user, fields = submission["user"]["id"], submission["view"]["state"]["values"]
        typed = {name: _value(field[name]) for name, field in fields.items()}
        times = [name for name in _TIMEOUTS if typed[name]]
        if not times:
            return _error("timeout", "Give a time in this field or the next.")
        commands: dict[str, Command] = {}
        field: str = times[0]
        try:
            async with asyncio.timeout(_CHECK_WITHIN_S):
                await self._admin.admit(user, change=f"set {' and '.join(times)}", via="home")
                scope = ""
                for field, prefix in {"channel": "#", "tool": "tool:"}.items():
                    if typed[field]:
                        if len(typed[field].replace(",", " ").split()) > 1:
                            raise Refused("Give one pattern, with no spaces.")
                        scope += f" {prefix}{typed[field].removeprefix(prefix)}"
                        await self._admin.check(f"rules{scope}")
                for field in times:
                    words = f"unset {field}" if typed[field].lower() == "unset" else f"set {field} {typed[field]}"
                    if any(parse(words).rule.key[1:]):
                        raise Refused("Give only the time here. The channel and the tools have fields of their own.")
                    commands[field] = await self._admin.check(words + scope)
            for field in times:
                await self._admin.change(commands[field], by=user, via="home")
        except TimeoutError:
            return _error(field, "Slack was slow to answer a look-up, so nothing was changed. Save again.")
        except SaysoError as error:
            return _error(field, str(error).partition(" Example:")[0].replace("`", ""))
        return await self._warnings(commands.values())

    async def _warnings(self, commands: Iterable[Command]) -> Json | None:
        found = []
        for each in commands:
            found += await self._admin.caveats(each.rule, self._gate.rules, MARKUP, removed=each.verb == "unset")
        if not found:
            return None
        blocks = [section("Saved. This applies to new requests.")]
        blocks += [section(f"Warning: {caveat}") for caveat in dict.fromkeys(found)]
        view = {"type": "modal", "title": _plain("Timeouts"), "close": _plain("Close"), "blocks": blocks}
        return {"response_action": "update", "view": view}


def _error(field: str, problem: str) -> Json:
    return {"response_action": "errors", "errors": {field: problem}}


def _value(state: Json) -> str:
    return str(state.get("value") or state.get("selected_conversation") or "").strip()


def _input(name: str, label: str, hint: str, kind: str = "plain_text_input") -> Json:
    element: Json = {"type": kind, "action_id": name}
    element |= {"max_length": 80} if kind == "plain_text_input" else {"filter": {"include": ["public", "private"]}}
    texts = {"label": _plain(label), "hint": _plain(hint)}
    return {"type": "input", "block_id": name, "optional": True, "element": element, **texts}


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text}
