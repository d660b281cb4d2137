"""How replies to `/sayso` name a rule."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from xml.sax.saxutils import escape

from msgspec.structs import replace

from sayso.bot.slack.messages.markup import mention
from sayso.gate.clock import describe_duration
from sayso.gate.masking import mask
from sayso.gate.policy.lines import line, typed_value
from sayso.gate.policy.people import ADMINS
from sayso.gate.policy.rules import VERDICTS, Rule

_BACKTICK = "\\x60"  # a backtick would end the code span. Rules, CEL and regular expressions all read this as one.
_LONGEST_LINE = 2200  # a section in Slack holds 3,000 characters, and mentions are longer than ids
_LONGEST_CITED = 200


@dataclass(frozen=True, slots=True)
class Wording:
    """Rules in Slack's markup, or in plain text with whatever `names` are known."""

    markup: bool = False
    names: Mapping[str, str] = field(default_factory=dict)
    masks: bool = False  # whether secrets are left out

    def value(self, rule: Rule) -> str:
        people = ", ".join(map(self._person, rule.people))
        match rule.name:
            case "allow" | "ask" | "deny":
                return rule.name
            case "approvers":
                return people
            case "channel":
                return self.channel(rule.to) if rule.to else "where it is asked"
            case "escalate" if rule.seconds is not None:
                return f"after {describe_duration(rule.seconds)} to {people}"
            case "grants" if rule.seconds is not None:
                return f"up to {typed_value(rule)}"
            case _:
                return typed_value(rule)

    def scope(self, rule: Rule) -> str:
        rule = self._shown(rule)
        named = line(Rule("ask", None, rule.tool, rule.client, rule.command)).removeprefix("ask").strip()
        parts = (
            named and f"for {self.code(named)}",
            rule.channel and f"in {self.channel(rule.channel)}",
            rule.when and f"when {self.code(rule.when)}",
        )
        return " ".join(filter(None, parts)) or "for the workspace"

    def whole(self, rule: Rule) -> str:
        """For the middle of a sentence."""
        if rule.name in VERDICTS:
            return self.line(replace(rule, because=None), _LONGEST_CITED)
        return f"`{rule.name}` {self.value(rule)} {self.scope(rule)}"

    def line(self, rule: Rule, longest: int = _LONGEST_LINE) -> str:
        """The line that sets it, which `unset` takes too."""
        rule = self._shown(rule)
        if not self.markup:
            return f"`{line(rule, lambda id: self.names.get(id, id))}`"
        # No rule holds a control character, so one can mark each id until the text around it is escaped.
        pieces = _as_code(line(rule, lambda id: f"\0{id}\0"), longest).split("\0")
        for at in range(1, len(pieces) - 1, 2):
            pieces[at - 1], sign = pieces[at - 1][:-1], pieces[at - 1][-1]
            pieces[at] = self.channel(pieces[at]) if sign == "#" else mention(pieces[at])
        return "".join(pieces)

    def code(self, text: str) -> str:
        """An admin's own text. Marks cannot be escaped in Slack, so it goes in a code span."""
        return _as_code(text, _LONGEST_CITED) if self.markup else f"`{text}`"

    def prose(self, text: str) -> str:
        return escape(text) if self.markup else text

    def channel(self, id: str) -> str:
        return f"<#{id}>" if self.markup else f"#{self.names.get(id, id)}"

    def _shown(self, rule: Rule) -> Rule:
        if not self.masks:
            return rule
        command, when, because = (text and mask(text) for text in (rule.command, rule.when, rule.because))
        return replace(rule, command=command, when=when, because=because)

    def _person(self, id: str) -> str:
        if self.markup or id == ADMINS:
            return mention(id)
        return f"@{self.names[id]}" if id in self.names else id


def without_backticks(text: str) -> str:
    return text.replace("`", _BACKTICK)


def _as_code(text: str, longest: int) -> str:
    text = escape(without_backticks(text))
    if len(text) > longest:
        kept, sign, rest = text[:longest].rpartition("&")
        text = (kept if sign and ";" not in rest else text[:longest]) + "…"
    return f"`{text}`"


IDS, MARKUP = Wording(), Wording(markup=True)
