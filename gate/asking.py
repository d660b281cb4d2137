"""`ask`, `approved` and `question`, written once for the gate, the bot, a turn and the client."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from os import PathLike
from typing import Annotated, Any, TypedDict, TypeGuard, Unpack

import msgspec
from msgspec import Meta, Struct

from sayso.gate.arguments import expand_arguments
from sayso.gate.clock import LONGEST_S, SHORTEST_S, parse_duration
from sayso.gate.errors import Refused
from sayso.gate.request import Decision, Denied, FileBefore, Request

MAX_TEXT = 4000
MAX_REPLY = 40_000  # the longest message that Slack carries
FRESH_S = 2.0  # for this long after a poll begins, we trust that its caller is still running

Name = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$(?!\n)")]
Names = Annotated[tuple[Name, ...], Meta(max_length=50)]
Tag = Annotated[str, Meta(max_length=200, pattern=r"^[^\x00-\x1f]*$(?!\n)")]
Metadata = Annotated[dict[Name, Tag], Meta(max_length=20, description="Short texts for events, logs and webhooks.")]
Traceparent = Annotated[str, Meta(pattern=r"^00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}$(?!\n)")]
Choice = Annotated[str, Meta(min_length=1, max_length=75)]


class Ask(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """An action to approve (`tool` and `args`) or a `question` to answer.

    `shell` names the argument that is a command line: text, or a list of words.
    """

    tool: Name | None = None
    args: dict[str, Any] = {}
    summary: Annotated[str, Meta(max_length=MAX_TEXT)] = ""
    question: Annotated[str, Meta(min_length=1, max_length=MAX_TEXT)] | None = None
    choices: Annotated[tuple[Choice, ...], Meta(max_length=20)] = ()
    links: Annotated[dict[str, str], Meta(description="Up to 10 http(s) URLs, by label.")] = {}
    attachments: Annotated[dict[str, str], Meta(description="Texts by file name: up to 10, and 10 MiB in all.")] = {}
    secret: Annotated[Names, Meta(description="The arguments that are never shown, to anyone.")] = ()
    channel: Name | None = None
    thread: Name | None = None
    meeting: Name | None = None
    requester: Name | None = None
    timeout_s: Annotated[float, Meta(ge=SHORTEST_S, le=LONGEST_S)] | None = None
    pickup_s: (
        Annotated[float, Meta(ge=SHORTEST_S, le=LONGEST_S, description="How long an approval can be collected.")] | None
    ) = None
    metadata: Metadata = {}
    traceparent: Traceparent | None = None
    approvers: Names | None = None
    exclude: Names = ()
    quorum: Annotated[int, Meta(ge=1, le=50)] | None = None
    auto_approvable: bool = False
    shell: (
        Annotated[Name, Meta(description="The argument that is a command line: text, or a list of words.")] | None
    ) = None
    editable: Annotated[Names, Meta(description="The arguments that an approver may change. Apply `changes`.")] = ()
    schema: Annotated[dict[str, Any], Meta(description="A JSON Schema for `args`, which edits must meet.")] | None = (
        None
    )
    key: Name | None = None
    lease_s: Annotated[float, Meta(ge=1, le=3600)] | None = None
    holder: Annotated[Name, Meta(description="As in `wait`. It collects at once what a rule approves.")] | None = None
    file_before: FileBefore | None = None
    asked_elsewhere: Annotated[bool, Meta(description="A yes from outside Sayso could also run the action.")] = False
    will_report: Annotated[
        bool, Meta(description="The asker will post a `result`, and renew its lease with `wait` until then.")
    ] = False

    def __post_init__(self) -> None:
        if self.will_report and self.lease_s is None:
            raise Refused("`will_report` needs a `lease_s`, which tells Sayso when the action's process has gone.")
        if self.tool is None and self.question is None:
            raise Refused("Give a `tool` to approve or a `question` to answer.")
        if self.choices and self.question is None:
            raise Refused("`choices` need a `question`.")
        if self.question is not None and (self.quorum or 1) > 1:
            raise Refused("A question takes one answer, so it cannot have a `quorum`.")
        if self.choices and len({choice.strip().casefold() for choice in self.choices} - {""}) < len(self.choices):
            raise Refused("`choices` must differ from each other, and none may be blank.")
        if self.shell is not None and not is_command_line(self.args.get(self.shell)):
            raise Refused(f"`shell` names the argument {self.shell!r}, which must be text or a list of words.")
        if self.editable and self.question is not None:
            raise Refused("A question cannot be `editable`.")
        for name in self.editable:
            if name not in self.args:
                raise Refused(f"`editable` names {name!r}, which is not one of the arguments.")
            if name in self.secret:
                raise Refused(f"{name!r} cannot be both `secret` and `editable`, since an editor has to see it.")
        if self.links or self.attachments or self.secret:
            from sayso.gate import evidence

            evidence.check(self.args, self.links, self.attachments, self.secret)


def is_command_line(value: object) -> TypeGuard[str | list[str]]:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(word, str) for word in value))


class Options(TypedDict, total=False):
    """The options of `ask`, `approved` and `question`. `docs/python.md` describes each."""

    summary: str | None
    links: Mapping[str, str] | None
    attachments: Mapping[str, str | bytes] | None
    secret: Sequence[str] | None
    pins: Sequence[str | PathLike[str]] | None
    channel: str | None
    thread: str | None
    meeting: str | None
    requester: str | None
    timeout: float | timedelta | str | None
    pickup: float | timedelta | str | None
    metadata: Mapping[str, str] | None
    traceparent: str | None
    approvers: Sequence[str] | None
    exclude: Sequence[str] | None
    quorum: int | None
    auto_approvable: bool
    shell: str | None
    file_before: FileBefore | None
    asked_elsewhere: bool
    editable: Sequence[str] | None
    schema: Mapping[str, Any] | None
    key: str | None


_OPTIONS = {*Options.__annotations__, "timeout_s", "pickup_s"}  # the last two are names over HTTP


def make_ask(options: Options, **action: Any) -> Ask:
    """Check what a Python caller passed against the model that also checks HTTP bodies."""
    # Only these: an option such as `question` would turn an approval into a question, which any reply answers.
    if unknown := options.keys() - _OPTIONS:
        raise Refused(f"There is no option `{min(unknown)}`. The options are {', '.join(Options.__annotations__)}.")
    given = {name: value for name, value in {**options, **action}.items() if value is not None}
    if given.pop("pins", None):
        raise Refused("`pins` are for an action that this call waits for or queues, so that they can be checked again.")
    for name in ("summary", "question"):
        if isinstance(text := given.get(name), str) and len(text) > MAX_TEXT:
            raise Refused(
                f"The {name} has {len(text):,} characters, and the limit is {MAX_TEXT:,}."
                " Send a long text as a file, with `--attach` or `attachments`."
            )
    for name in ("approvers", "exclude", "editable", "secret"):
        if isinstance(given.get(name), str):
            given[name] = [given[name]]
    if "attachments" in given:
        from sayso.gate import evidence

        given["attachments"] = evidence.as_texts(given["attachments"])
    for name in ("links", "metadata"):
        if isinstance(given.get(name), Mapping):
            given[name] = dict(given[name])
    for name in ("timeout", "pickup"):
        if name in given:
            given[f"{name}_s"] = as_seconds(given.pop(name))
    args = expand_arguments(given.pop("args", {}))
    try:
        plain = msgspec.to_builtins(given) | {"args": args}
        msgspec.json.encode(plain)  # finds text that cannot be stored
        return msgspec.convert(plain, Ask)
    except (msgspec.ValidationError, TypeError, ValueError, RecursionError) as error:
        raise Refused(f"Cannot ask this: {error}".replace("`$.", "`")) from None


def fingerprint(action: Ask | Request) -> str:
    """Equal for two asks of the same action or question, whatever the order of their arguments. Edits do not count."""
    action = action.before_edit(0) if isinstance(action, Request) else action
    return json.dumps([action.tool or "question", action.args, action.question], sort_keys=True)


def as_seconds(timeout: object) -> object:
    if isinstance(timeout, str):
        return parse_duration(timeout)
    return timeout.total_seconds() if isinstance(timeout, timedelta) else timeout


class Asker(ABC):
    """The ways to ask a person. `Gate`, `Bot`, `Turn` and `Client` all have them."""

    @abstractmethod
    async def _ask(self, ask: Ask, *, reports: bool = False) -> Decision: ...

    @abstractmethod
    async def report(self, id: str, ok: bool | None, detail: str = "") -> None:
        """Put an approved action's result on its card. `ok=None` means that it was interrupted."""

    @abstractmethod
    async def hand_back(self, id: str, reason: str) -> None:
        """Return an approval that was granted but has not been used. Its card then says that nothing ran."""

    async def _ask_about(self, tool: str, args: Mapping[str, Any] | None, options: Options, reports: bool) -> Decision:
        if not (paths := options.pop("pins", None)):
            return await self._ask(make_ask(options, tool=tool, args=args), reports=reports)
        from sayso.gate.pins import PINNED, unless_changed, with_pins

        ask = make_ask(options, tool=tool, args=args)
        ask = msgspec.structs.replace(ask, args=await with_pins(ask.args, paths))
        decision = await self._ask(ask, reports=reports)
        return await unless_changed(decision, ask.args[PINNED], self.hand_back) if decision.granted else decision

    async def ask(self, tool: str, args: Mapping[str, Any] | None = None, **options: Unpack[Options]) -> Decision:
        """Ask for approval to run `tool` with `args`, and wait for the decision.

        Run the action only if the returned `Decision` is true. Leaving the wait in any way, such as by a timeout,
        cancels the request. Raises `Refused` if the input is wrong.
        """
        return await self._ask_about(tool, args, options, reports=False)

    async def ask_to_run(
        self, tool: str, args: Mapping[str, Any] | None = None, **options: Unpack[Options]
    ) -> Decision:
        """Like `ask`, for a caller that will `report` the result. Until it does, the card says "Running"."""
        return await self._ask_about(tool, args, options, reports=True)

    async def question(self, text: str, choices: Sequence[str] | None = None, **options: Unpack[Options]) -> Decision:
        """Ask a question, and wait for the reply, which is in the decision's `answer`.

        With `choices`, the answer must be one of them. If nobody answers, the decision is false.
        """
        return await self._ask(make_ask(options, question=text, choices=choices))

    @asynccontextmanager
    async def approved(
        self, tool: str, args: Mapping[str, Any] | None = None, **options: Unpack[Options]
    ) -> AsyncIterator[Decision]:
        """Ask, and run the `async with` block only after a yes. Raises `Denied` otherwise.

        The card then shows whether the block succeeded or failed.
        """
        decision = await self.ask_to_run(tool, args, **options)
        async with self.running(decision):
            yield decision

    @asynccontextmanager
    async def running(self, decision: Decision) -> AsyncIterator[None]:
        """Run the block only if the decision is a granted approval, and report how it went."""
        if not decision.granted:
            raise Denied(decision)
        try:
            yield
        except BaseException as error:
            # Report only the type. An exception's text may hold things that a channel should not see.
            await self.report(decision.id, False if isinstance(error, Exception) else None, type(error).__name__)
            raise
        await self.report(decision.id, True)
