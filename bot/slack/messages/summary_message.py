"""Draws a running summary. It mentions nobody, so that it notifies nobody."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from sayso.bot.slack.client import Json
from sayso.bot.slack.messages.counting import OTHER_GIVERS
from sayso.bot.slack.messages.markup import context, inline, section, shown, when
from sayso.bot.slack.messages.titles import action_in_a_line
from sayso.bot.slack.messages.why_asked import with_mentions
from sayso.gate.request import Request
from sayso.storage.summaries import Summary, Tally

_ENDINGS = {"failed": "failed", "interrupted": "ended with no known result", "unused": "did not run"}
_WIDTH = 160


def draw(summary: Summary, latest: Sequence[Request], names: Mapping[str, str], *, is_root: bool) -> Json:
    """The `text` and `blocks`. `names` has those of the givers. `is_root` means that it starts a named thread."""
    tally = summary.tally
    through = f"  ·  asked through {inline(tally.client, 40)}" if tally.client and not tally.thread else ""
    counts = _counts(tally, names)
    # It begins with a section, which is how `history` tells Sayso's own lines from the agent's words.
    blocks = [section(f":scroll: *Decided without asking*{through}\n{counts}")]
    if latest:
        blocks.append({"type": "rich_text", "elements": [_line(each) for each in latest]})
    since = f"--since {tally.first_at - timedelta(seconds=1):%Y-%m-%dT%H:%M:%SZ}"
    footer = f"Latest: {when(tally.last_at)}. See all with `sayso audit --channel {summary.channel} {since}`"
    if is_root:
        footer += "\nAnything that needs a person is asked in this thread."
    return {"text": f"Decided without asking: {counts}", "blocks": [*blocks, context(footer)]}


def twin() -> Json:
    text = "Slack posted a summary twice. This copy is not kept up to date: see the other."
    return {"text": text, "blocks": [section(text)]}


def _counts(tally: Tally, names: Mapping[str, str]) -> str:
    decided = [(tally.allowed, "allowed by rules")]
    for giver, count in tally.granted.items():
        whose = "other people's grants" if giver == OTHER_GIVERS else f"a grant from {inline(names[giver], 40)}"
        decided.append((count, f"approved under {whose}"))
    decided.append((tally.denied, "denied by rules"))
    counts = ", ".join(f"{count:,} {words}" for count, words in decided if count)
    ended = [f"{tally.endings[run]:,} {words}" for run, words in _ENDINGS.items() if run in tally.endings]
    sentences = counts, ended and f"Of those let through, {', '.join(ended)}"
    return " ".join(f"{each}." for each in sentences if each)


def _line(request: Request) -> Json:
    verdict = "Denied" if request.status == "denied" else "Approved" if request.under_grants else "Allowed"
    if ending := _ENDINGS.get("interrupted" if request.restored else request.run or ""):
        verdict += f", but {ending}"
    why = (request.reason or "") if request.under_grants else "Rule: " + "; ".join(request.decided_by_rules)
    parts = [
        {"type": "text", "text": f"{verdict}: ", "style": {"bold": True}},
        {"type": "text", "text": _one_line(action_in_a_line(request)), "style": {"code": True}},
        *with_mentions(f"  {_one_line(why)}", request),
    ]
    return {"type": "rich_text_section", "elements": parts}


def _one_line(text: str) -> str:
    """A line break is shown as a sign, so that a caller's text cannot pass for another entry."""
    return shown(text, _WIDTH).replace("\n", " ↵ ")
