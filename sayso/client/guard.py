"""`guard`: wraps a function, plain or async, so that each call asks first."""

import asyncio
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Any, TypeVar

from sayso.gate.arguments import expand_arguments, freeze_args
from sayso.gate.asking import Asker, Options, make_ask
from sayso.gate.errors import Refused, SaysoError
from sayso.gate.request import Decision, Denied

T = TypeVar("T")
HandBack = Callable[[str, str], Awaitable[None]]  # `Client.hand_back`


class GuardOptions(Options, total=False):
    tool: str
    omit: Sequence[str]


class ArgumentsChanged(Denied):
    """The arguments are no longer those that the card showed."""


def guarded(asker: Asker, hand_back: HandBack, function: Callable[..., Any], given: GuardOptions) -> Callable[..., Any]:
    _check(function)
    signature = inspect.signature(function)
    options: Any = dict(given)
    tool = options.pop("tool", None) or function.__qualname__.rpartition("<locals>.")[2]
    omitted = _omitted(function, signature, options.pop("omit", ()))
    options.setdefault("summary", (inspect.getdoc(function) or "").partition("\n")[0])
    # Check the options now, so that a wrong one fails at the decorator.
    make_ask(
        options | {"pins": None}, tool=tool, args={name: "" for name in signature.parameters if name not in omitted}
    )
    edits = None
    if options.get("editable"):
        from sayso.gate.editing.signatures import Editable  # here, so that other clients do not load it

        edits = Editable(function, options["editable"])

    @asynccontextmanager
    async def approval(args: Sequence[Any], kwargs: dict[str, Any]) -> AsyncIterator[inspect.BoundArguments | None]:
        """Gives the arguments to call with, if an approver has edited them."""
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {name: value for name, value in bound.arguments.items() if name not in omitted}
        shown = make_ask({}, tool=tool, args=arguments).args
        frozen = freeze_args(shown)
        decision = await asker.ask_to_run(
            tool, shown, **(edits.options(arguments, shown, options) if edits else options)
        )
        try:
            if decision.granted and _changed(arguments, frozen):
                raise Refused("The arguments changed while the request waited, so nothing ran.")
            if edits:
                bound.arguments.update(edits.restored(arguments, decision.changes))
        except Refused as error:
            await hand_back(decision.id, str(error))
            raise ArgumentsChanged(Decision.failure(str(error), id=decision.id, cause="cancelled")) from None
        async with asker.running(decision):
            yield bound if decision.changes else None

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        async with approval(args, kwargs) as edited:
            return await (function(*edited.args, **edited.kwargs) if edited else function(*args, **kwargs))

    def call_sync(*args: Any, **kwargs: Any) -> Any:
        with blocking(approval(args, kwargs)) as edited:
            return function(*edited.args, **edited.kwargs) if edited else function(*args, **kwargs)

    # Look through other decorators too: a plain wrapper around an `async def` returns before the work is done.
    is_async = any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))
    return functools.wraps(function)(call_async if is_async else call_sync)


def _changed(arguments: dict[str, Any], frozen: str) -> bool:
    try:
        return freeze_args(expand_arguments(arguments)) != frozen
    except (Refused, UnicodeError):
        return True


def _check(function: Callable[..., Any]) -> None:
    if not (inspect.isfunction(function) or inspect.ismethod(function) or inspect.isbuiltin(function)):
        raise Refused(
            "`guard` takes a function or method. Give options by name, and put it below @staticmethod or @classmethod."
        )
    for layer in (function, inspect.unwrap(function)):
        if inspect.isgeneratorfunction(layer) or inspect.isasyncgenfunction(layer):
            raise Refused("`guard` cannot take a generator, whose body runs later. Use `approved` inside it.")


def _omitted(function: Callable[..., Any], signature: inspect.Signature, omit: Sequence[str]) -> set[str]:
    omitted = {omit} if isinstance(omit, str) else set(omit)
    if unknown := omitted - set(signature.parameters):
        raise Refused(f"`omit` names {', '.join(sorted(unknown))}, which {function.__name__} does not take.")
    in_class = "." in function.__qualname__.rpartition("<locals>.")[2]
    return omitted | ({"self", "cls"} & set(list(signature.parameters)[:1]) if in_class else set())


def own_loop() -> asyncio.Runner:
    """Make an event loop for one blocking call. The thread's own loop is unchanged, and Ctrl-C cancels the call."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.Runner(loop_factory=asyncio.new_event_loop)
    raise SaysoError(
        "Waiting here would freeze the running event loop. Use `await client.ask(...)`, guard an `async def`,"
        " or make this call through `asyncio.to_thread`."
    )


@contextmanager
def blocking(manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """Use an async context manager from plain code. No loop runs inside the block, so the block may start one."""
    with own_loop() as loop:
        entered = loop.run(manager.__aenter__())
        try:
            yield entered
        except BaseException as error:
            loop.run(manager.__aexit__(type(error), error, error.__traceback__))
            raise
        loop.run(manager.__aexit__(None, None, None))
