"""`sayso admin`."""

import json
import re

import click

from sayso.cli.api import make_transport, run_or_exit
from sayso.cli.terminal import harmless
from sayso.gate.errors import Refused

_REPLY_S = 90  # the server may have to list a large workspace
_QUOTES = tuple("\"'“‘`")
_MORE_OF_THE_RULE = re.compile(r"(?i)\s(tool:|client:|because\s|when\s+\W*(args|tool|client|requester|has|size)\b)")
_FIELD_ALONE = re.compile(r"args(\.\w+)+")
_BARE_VARIABLE = re.compile(r"[=!]=\s*(args|tool|client|requester)(\s|$)")
_ADVICE = "Put the whole rule in single quotes, as in: sayso admin 'deny command:\"rm *\" when args.n > 1'"


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("words", nargs=-1, type=click.UNPROCESSED)
def admin(words: tuple[str, ...]) -> None:
    """See or change the rules, with the words of /sayso.

    Needs an admin token: add NAME:admin:SECRET to the server's SAYSO_TOKENS, and set SAYSO_TOKEN to the secret.

    \b
    sayso admin rules
    sayso admin set timeout 30m
    sayso admin deny command:"rm -rf *"
    sayso admin 'allow tool:refund when args.amount < 100'
    sayso admin 'set approvers @sre #deploys'

    Put a rule with a #channel or a condition in single quotes. A shell takes # for a comment, and <, > and && for its
    own, so the rule would be wider than you meant.
    """
    from sayso.api_models import Said, Words

    async def send() -> Said:
        text = as_one_line(words).encode(errors="backslashreplace").decode()
        return await make_transport().call("v1/admin", Said, within_s=_REPLY_S, body=Words(text=text))

    click.echo(harmless(run_or_exit(send).text, keep="\n"))


def as_one_line(words: tuple[str, ...]) -> str:
    """Puts back the quotes that the shell took from a command pattern or a reason."""
    line = list(words[:1])
    for at, word in enumerate(words[1:], 1):
        before = words[at - 1].lower()
        if before in ("because", "command:") and " " in word:
            line.append(_quoted(word))
        elif word.lower().startswith("command:") and (pattern := word[len("command:") :]):
            line.append(f"command:{_quoted(pattern)}")
        elif word.lower() == "when":
            return " ".join([*line, word, _condition(words[at + 1 :])])
        else:
            line.append(word)
    return " ".join(line)


def _quoted(text: str) -> str:
    if text.startswith(_QUOTES):
        return text
    if found := _MORE_OF_THE_RULE.search(text):
        raise Refused(f"It is not clear whether `{found[1].split()[0]}` is part of {text!r}. {_ADVICE}")
    return json.dumps(text, ensure_ascii=False)


def _condition(words: tuple[str, ...]) -> str:
    condition = " ".join(words)
    if _FIELD_ALONE.fullmatch(condition):  # all that is left of `args.amount > 100`
        raise Refused(f"The shell may have taken a `>` or a `<` after `{condition}`. {_ADVICE}")
    if len(words) > 1 and _BARE_VARIABLE.search(condition):
        raise Refused(f"The shell may have taken quotes out of the condition. {_ADVICE}")
    return condition
