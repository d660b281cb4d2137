"""The functions that `@bot.action` and `@bot.on` register."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sayso.gate.arguments import expand_arguments
from sayso.gate.asking import Ask, Options, make_ask
from sayso.gate.editing.signatures import Editable
from sayso.gate.errors import Refused
from sayso.gate.pins import PINNED
from sayso.gate.request import Request

Listener = Callable[[Request], object]
RESULTS = ("succeeded", "failed", "interrupted", "unused")
EVENTS = ("submitted", "approved", "denied", "finished", *RESULTS)


@dataclass(frozen=True, slots=True)
class Action:
    run: Callable[..., Any]
    auto_approvable: bool = False
    editable: tuple[str, ...] = ()


@dataclass(slots=True)
class Registry:
    actions: dict[str, Action] = field(default_factory=dict)  # by tool name
    listeners: dict[str, list[Listener]] = field(default_factory=dict)  # by event

    def ask_for(self, action: Callable[..., Any] | str, args: Mapping[str, Any] | None, options: Options) -> Ask:
        """Build the ask for a queued action. Raises `Refused` if it is not registered, or the arguments do not fit."""
        registered = (name for name, each in self.actions.items() if each.run is action)
        name = action if isinstance(action, str) else next(registered, "")
        if name not in self.actions:
            raise Refused(f"{getattr(action, '__name__', action)!r} is not an action. Register it with @bot.action.")
        names = options.get("editable")
        edits = Editable(self.actions[name].run, self.actions[name].editable if names is None else names)
        if edits.names:
            args = {**(args or {}), **{key: each for key, each in edits.defaults().items() if key not in (args or {})}}
            offered = [each for each in edits.names if each in args or names is not None]
            options = {**options, "editable": offered, "schema": options.get("schema") or edits.schema(args)}
        args = expand_arguments(args or {}, bytes_allowed=False)  # the action gets the stored JSON, which has no bytes
        if PINNED in args:
            raise Refused(f"No argument may be called {PINNED!r}. Use the option `pins`.")
        ask = make_ask({"auto_approvable": self.actions[name].auto_approvable, **options}, tool=name, args=args)
        try:
            inspect.signature(self.actions[name].run).bind(**ask.args)
        except TypeError as error:
            raise Refused(f"These arguments do not fit the action {name!r}: {error}.") from None
        return ask
