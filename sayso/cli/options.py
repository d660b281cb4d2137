"""Options that several commands share."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import click

from sayso.gate.errors import Refused

if TYPE_CHECKING:
    from sayso.gate.asking import Options

Command = TypeVar("Command", bound=Callable[..., Any])


class Duration(click.ParamType):  # type: ignore[type-arg]  # older versions of click take no argument here
    """Seconds, from text such as `30 min`."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        from sayso.gate.clock import parse_duration

        try:
            return parse_duration(value) if isinstance(value, str) else float(value)
        except Refused as error:
            self.fail(str(error), param, ctx)


def split_people(given: tuple[str, ...]) -> list[str]:
    """Split a repeated, comma-separated option into names. A blank name is kept, for the caller to drop or refuse."""
    return [name.strip() for each in given for name in each.split(",")]


def _people(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    names = [name for name in split_people(given) if name]
    if given and not names:  # an unset shell variable must not widen who may answer
        raise click.BadParameter("it names nobody.")
    return names or None


def read_links(given: tuple[str, ...]) -> dict[str, str]:
    links: dict[str, str] = {}
    for each in given:
        is_bare = each.lower().startswith(("http://", "https://"))
        label, equals, url = (f"Link {len(links) + 1}", "=", each) if is_bare else each.partition("=")
        if not equals or label in links:  # the text is not quoted, since a URL may hold a secret
            raise click.BadParameter("each must be LABEL=URL, with a label of its own.", param_hint="--link")
        links[label] = url
    return links


def _metadata(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    metadata = dict(each.split("=", 1) for each in given if "=" in each)
    if len(metadata) < len(given):
        raise click.BadParameter("each must be NAME=VALUE, with a name of its own.")
    return metadata or None


def _unless_blank(ctx: click.Context, param: click.Parameter, given: str | None) -> str | None:
    return (given or "").strip() or None


def option_group(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_PEOPLE: dict[str, Any] = {"metavar": "PEOPLE", "multiple": True, "callback": _people}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")

# `read_arguments` joins these two.
named_argument_options = option_group(
    click.option("--arg", "pairs", metavar="NAME=VALUE", multiple=True, help="An argument to show on the card."),
    click.option("--args", "args_json", metavar="JSON", help="Arguments to show, as one JSON object."),
)
argument_options = option_group(
    named_argument_options,
    click.option("--shell", metavar="NAME", help="The argument that is a command line, which `command:` rules match."),
)

# Each option reaches the command under its name in `gate.asking.Options`. `given_options` drops the unset ones.
request_options = option_group(
    click.option("--channel", help="An id, a #name or a person. Default: the server's SAYSO_CHANNEL."),
    click.option("--thread", help="A Slack ts, or any name that keeps your cards in one thread."),
    click.option("--meeting", help="A huddle, its channel, or an outside meeting's key."),
    click.option("--timeout", type=Duration(), help="As in 90s, 30 min or 2h. Default: the admins' rule."),
    click.option("--requester", metavar="PERSON", help="Who this is for: an id or an email."),
    click.option("--approvers", "--approver", "approvers", help="Who may answer, comma-separated.", **_PEOPLE),
    click.option("--exclude", help="Who may not answer, comma-separated.", **_PEOPLE),
    click.option("--quorum", type=click.IntRange(min=1), metavar="N", help="How many must say yes."),
    click.option("--auto-approvable", is_flag=True, help="Let an admin's auto-approve rule apply."),
    click.option("--key", help="An idempotency key: the same key and action find the same request."),
    click.option("--pickup", type=Duration(), help="How long an approval can be collected. Default: 15 min."),
    click.option(
        "--metadata", metavar="NAME=VALUE", multiple=True, callback=_metadata, help="For events, logs and webhooks."
    ),
    click.option("--traceparent", callback=_unless_blank, help="A W3C trace context, for the same."),
)

link_option = click.option("--link", "links", metavar="LABEL=URL", multiple=True, help="A link to show on the card.")

# `read_evidence` reads the first two.
evidence_options = option_group(
    link_option,
    click.option(
        "--attach", "attached", metavar="[NAME=]FILE", multiple=True, help="A text file for the thread. - is stdin."
    ),
    click.option("--secret", metavar="NAME", multiple=True, help="An argument that nobody may be shown."),
    click.option(
        "--pin",
        "pins",
        metavar="FILE",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False),
        help="Show this file's hash. The yes counts only if the file has not changed.",
    ),
)

patience_option = click.option(
    "--patience", type=Duration(), default=30, help="How long to try to reach the server. Default: 30s."
)

# These arrive as `lease` and `patience`, for `Client`.
client_options = option_group(
    click.option(
        "--lease", type=Duration(), default=30, help="How soon the card closes if this is killed. Default: 30s."
    ),
    patience_option,
)


def given_options(values: dict[str, Any]) -> "Options":
    return cast("Options", {name: value for name, value in values.items() if value is not None})


def read_evidence(options: dict[str, Any], *, keep_stdin: bool = False) -> None:
    """Replace what `--link` and `--attach` gave with the options that an ask takes."""
    options["links"] = read_links(options["links"]) or None
    if attached := options.pop("attached"):
        from sayso.cli.attachments import read_attachments

        options["attachments"] = read_attachments(attached, keep_stdin=keep_stdin)


def read_arguments(args_json: str | None, pairs: tuple[str, ...]) -> dict[str, Any]:
    try:
        args = {} if args_json is None else json.loads(args_json)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"that is not JSON: {error}.", param_hint="--args") from None
    if not isinstance(args, dict):
        raise click.BadParameter('give a JSON object, as in {"env": "prod"}.', param_hint="--args")
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals) or name in args:  # the value is left out, since it may be a secret
            raise click.BadParameter(
                f"{name + equals!r} must be NAME=VALUE, with a name of its own.", param_hint="--arg"
            )
        args[name] = value
    return args
