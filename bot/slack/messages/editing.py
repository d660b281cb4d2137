"""What cards and replies say about edits."""

from collections.abc import Callable
from xml.sax.saxutils import escape

from sayso.bot.slack.client import Json
from sayso.bot.slack.messages.markup import inline, link, literal, mention, mentions, reveal, section, shown
from sayso.gate.editing.values import describe
from sayso.gate.request import MOST_EDITS, Request
from sayso.gate.routing.actions import Tell

EDIT = "sayso:edit"
VERSION = "@"  # in the `block_id` of an edited request's buttons, before its code
_ROOM = 500  # characters for the changes. The new values are also in the action, in full


def can_be_edited(request: Request) -> bool:
    return bool(request.editable) and request.status == "pending" and len(request.edits) < MOST_EDITS


def code_in(block_id: str) -> str | None:
    return block_id.rpartition(VERSION)[2] if VERSION in block_id else None


def changes_blocks(request: Request) -> list[Json]:
    """Old and new, from what was first asked."""
    if not request.edits:
        return []
    line = f":pencil2: *Edited by {mentions(request.editors)}.* This replaces `{request.edits[-1].code}`."
    stale = " The summary was written before the edit." if request.summary.strip() else ""
    return [section(line + stale), _changes(request.before_edit(0), request)]


def replaced_card(request: Request, number: int, url: str | None, standing: str) -> Json:
    """The card that this edit replaced. `standing` is shown while there is no `url` of a new card."""
    old, new = request.before_edit(number), request.before_edit(number + 1)
    line = f"{mention(request.edits[number].by)} edited {inline(old.tool, 80)}, and it is now `{new.code}`."
    if url is None:
        line += f" {standing}"
    else:
        line += f" See {link(url, 'its new card')}."
    blocks = [section(f":pencil2: *Replaced*  ·  `{old.code}`"), section(line), _changes(old, new)]
    return {
        "text": f":pencil2: *Replaced* {old.code} is now {new.code}.",
        "blocks": blocks,
    }


def _changes(old: Request, new: Request) -> Json:
    lines = [reveal(each) for each in describe(old, new, 80)] or ["The values are again those that were asked for."]
    kept = lines[:1]
    while len(kept) < len(lines) and sum(map(len, lines[: len(kept) + 1])) <= _ROOM:
        kept.append(lines[len(kept)])
    more = [f"and {len(lines) - len(kept)} more"] if len(lines) > len(kept) else []
    return literal("\n".join([*kept, *more]), "preformatted")


def example(request: Request, *, by_code: bool = False) -> str:
    return inline(f"edit {f'{request.code} ' if by_code else ''}{request.editable[0]}=…", 80)


def how_to_edit(request: Request, *, by_code: bool = False) -> str:
    """A sentence to add to a reply, or nothing."""
    if not can_be_edited(request):
        return ""
    return f" To change a value, an approver can press *Edit* or reply {example(request, by_code=by_code)}."


def words(tell: Tell, title: Callable[[Request], str]) -> str | None:
    match tell.topic, tell.requests:
        case "outdated", [first, *_]:
            what = "Your edit changed nothing" if tell.detail else "Your yes did not count"
            then = example(first, by_code=True) if tell.detail else f"`yes {first.code}`"
            edited = f"{mention(first.edits[-1].by)} edited the request, which is now {title(first)}"
            return f"{what}, because {edited}. Read its new card, and then reply {then}."
        case "not-edited", [first, *_]:
            how = f" Reply as in {example(first)}." if "name=value" in tell.detail else ""
            return (
                f"{title(first)} is unchanged{'.' if tell.detail[:1].isupper() else ':'} {_as_text(tell.detail)}{how}"
            )
        case "not-editable", [first, *_] if first.editable:
            return f"{title(first)} has been approved, so it can no longer be edited."
        case "not-editable", [first, *_]:
            return f"{title(first)} cannot be edited, because its asker has not allowed that."
        case "cannot-edit", [first, *_]:
            return f"Only an approver can edit {title(first)}."
        case "edit-which", [first, *_]:
            titles = "".join(f"\n• {title(each)}" for each in tell.requests[:8])
            return f"Nothing was edited. Say which, as in {example(first, by_code=True)}:{titles}"
    return None


def _as_text(problem: str) -> str:
    """It may quote a name or a schema. mrkdwn has no escape for its marks, so then it goes in a code span."""
    return inline(problem, 400) if any(mark in problem for mark in "*~`@#") else escape(shown(problem, 400))
