"""Wraps a function so that each call asks first."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from sayso.blocking import blocking
from sayso.gate.arguments import expand_arguments, freeze_args
from sayso.gate.asking import Options, make_ask
from sayso.gate.errors import Refused
from sayso.gate.request import Decision, Denied

if TYPE_CHECKING:
    from sayso.client import Client


class GuardOptions(Options, total=False):
    tool: str
    omit: Sequence[str]


class ArgumentsChanged(Denied):
    """The arguments are no longer those that the card showed."""


def guarded(client: "Client", function: Callable[..., Any], given: GuardOptions) -> Callable[..., Any]:
    _check(function)
    signature = inspect.signature(function)
    options: Any = dict(given)
    tool = options.pop("tool", None) or function.__qualname__.rpartition("<locals>.")[2]
    omitted = _omitted(function, signature, options.pop("omit", ()))
    options.setdefault("summary", (inspect.getdoc(function) or "").partition("\n")[0])
    make_ask(options, tool=tool)  # a wrong option fails where it is written

    @asynccontextmanager
    async def approval(args: Sequence[Any], kwargs: dict[str, Any]) -> AsyncIterator[None]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = {name: value for name, value in bound.arguments.items() if name not in omitted}
        shown = make_ask({}, tool=tool, args=arguments).args
        frozen = freeze_args(shown)
        decision = await client.ask(tool, shown, **options)
        if decision.granted and _changed(arguments, frozen):
            reason = "The arguments changed while the request waited, so nothing ran."
            await client.hand_back(decision.id, reason)
            raise ArgumentsChanged(Decision.failure(reason, id=decision.id, cause="cancelled"))
        async with client.running(decision):
            yield

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        async with approval(args, kwargs):
            return await function(*args, **kwargs)

    def call_sync(*args: Any, **kwargs: Any) -> Any:
        with blocking(approval(args, kwargs)):
            return function(*args, **kwargs)

    # A plain wrapper around an `async def` only makes the coroutine; the work is done when that is awaited.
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
