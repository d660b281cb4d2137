"""`open_gate`: the gate without Slack or a server, on a database of its own."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sayso.files import read_text
from sayso.gate.answers import DirectAnswers
from sayso.gate.errors import Refused
from sayso.gate.gate import Gate
from sayso.gate.policy.files import NoRules, read_rules
from sayso.gate.policy.people import Directory
from sayso.gate.tasks import Tasks
from sayso.rule_models import LARGEST_FILE
from sayso.storage.store import open_store

RuleSource = str | os.PathLike[str] | list[str]


@asynccontextmanager
async def open_gate(database: str | os.PathLike[str], *, rules: RuleSource | None = None) -> AsyncIterator[Gate]:
    """Open a gate in this process, without Slack. Use it with `async with`.

    Your code shows each request to people, and passes their answer to `gate.decide`. The gate trusts the `by` that you
    pass, so you must check who is answering.

    Args:
        database: The path of a SQLite file, which is created if it is missing, or a postgresql:// URL.
        rules: A rule file's path or text, or a list of its lines. They replace the rules in the database.

    Raises:
        SetupError: The database cannot be opened, or another process is using it.
        Refused: The rules cannot be read, or have a bad line. The database keeps those that it had.
    """
    async with open_store(database) as store:
        gate, watch = Gate(store, Directory(), DirectAnswers()), Tasks()

        async def close_once_lost() -> None:
            await store.lock.lost.wait()
            await gate.close()  # otherwise its callers would wait for ever

        try:
            await gate.load()
            if rules is not None:
                await _replace_rules(gate, rules)
            await gate.recover()
            gate.start_timers()
            watch.spawn(close_once_lost())
            yield gate
        finally:
            await watch.close()
            await gate.close()


class _NamesInRules(Directory):
    async def resolve(self, name: str) -> str:
        """`@alice` is how rules write the person who answers with `by="alice"`."""
        return name.removeprefix("@")


async def _replace_rules(gate: Gate, source: RuleSource) -> None:
    try:
        rules = await read_rules(_text_of(source), _NamesInRules(), gate.rules, allow_empty=source == [])
    except NoRules as error:
        raise Refused(f"{error} If you mean that, pass `rules=[]`.") from None
    await gate.rules.replace_all(rules, by=None, via="open_gate")


def _text_of(source: RuleSource) -> str:
    if isinstance(source, list):
        return "\n".join(source)
    # No rule is a single word, so that is a path even if the file is missing.
    if isinstance(source, str) and len(source.split(maxsplit=1)) != 1 and not os.path.isfile(source):
        return source
    try:
        with open(os.fspath(source), "rb") as file:
            return read_text(file, LARGEST_FILE)
    except OSError as error:
        raise Refused(f"Cannot read the rule file {os.fspath(source)!r} ({error.strerror}).") from None
