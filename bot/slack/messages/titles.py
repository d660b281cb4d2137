"""How a request is named in a notification, a reply or a list."""

from threading import Lock

from cachetools import LRUCache, cached

from sayso.bot.slack.messages.markup import inline, shown
from sayso.gate.masking import mask, shown_args
from sayso.gate.request import Request
from sayso.gate.titles import WIDTH, action_title


def title(request: Request) -> str:
    """One line of mrkdwn: its code, and then its action or question."""
    return f"*{request.code}* {inline(request.question or action_in_a_line(request), WIDTH + 10)}"


def full_title(request: Request) -> str:
    """The title and then the summary, for where a request is read about for the first time, or among others."""
    summary = request.summary.strip()
    if request.edits:  # the summary may still give the old values
        return f"{title(request)} (edited)"
    is_said = request.question is not None or not request.args_json.strip("{}")
    is_said = is_said or action_in_a_line(request).startswith(shown(summary, 30).rstrip("…"))
    return title(request) if is_said else f"{title(request)} {inline(summary, 80)}"


def _key(request: Request) -> tuple[str, int]:
    return request.id, hash((request.tool, request.args_json, request.shell, request.secret, request.summary))


# Masking large arguments is too slow to repeat for each message.
@cached(LRUCache[tuple[str, int], str](4096), key=_key, lock=Lock())
def action_in_a_line(request: Request) -> str:
    """Masked, but not yet escaped."""
    return action_title(mask(request.tool), shown_args(request), request.shell, mask(request.summary))
