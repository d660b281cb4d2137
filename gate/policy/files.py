"""A rule file: every rule, one to a line, in the words of `/sayso`."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping

from msgspec.structs import replace

from sayso.gate.errors import Refused
from sayso.gate.policy.commands import parse
from sayso.gate.policy.difference import is_same
from sayso.gate.policy.lines import cite
from sayso.gate.policy.lookup import looked_up
from sayso.gate.policy.people import Directory, Person
from sayso.gate.policy.rules import MAX_RULES, Rule
from sayso.gate.policy.scopes import identity
from sayso.gate.tasks import yielding

MAX_LINES = 100_000
_MOST_PROBLEMS = 100
_LONGEST_PROBLEM = 400
_LINE_END = re.compile(r"\r\n?|\n")
# `#ops` is a channel, so a comment after a rule needs a space after its `#`. Quoted text is passed over.
_QUOTED_OR_COMMENT = re.compile(
    r"""
    "(?:\\.|[^"\\])*+" | [“„][^"“”]*+["“”] | `[^`]*+`
    | (?<!\w)[rRbB]?(?:'(?:\\.|[^'\\])*+' | ‘[^'‘’]*+['‘’])
    | (?P<comment>\s\#(?!\S))
    """,
    re.VERBOSE,
)
_LONGEST_SEARCHED = 10_000  # far more than the parser takes


class BadLines(Refused):
    """Its text has a line for each bad line of the file."""


class NoRules(Refused):
    """An empty file is more often a failed command's output than a wish to have no rules."""


def ids_in(rule: Rule) -> list[str]:
    return [id for id in (*rule.people, rule.to, rule.channel) if id]


def exported(rule: Rule, names: Mapping[str, str]) -> Iterator[str]:
    """A rule's lines in a file. Names are only in a comment, because a name can pass to someone else."""
    known = (f"{id} is {'@' if id in rule.people else '#'}{names[id]}" for id in ids_in(rule) if id in names)
    if comment := ", ".join(filter(str.isprintable, known)):
        yield f"# {comment}"
    yield cite(rule)


async def read_rules(
    text: str, directory: Directory, current: Iterable[Rule] = (), *, allow_empty: bool = False
) -> tuple[Rule, ...]:
    """The rules that the file gives, with names looked up. Raises `BadLines`, another `Refused`, or `Unavailable`."""
    lines = _LINE_END.split(text, maxsplit=MAX_LINES + 1)
    if len(lines) - (not lines[-1]) > MAX_LINES:
        raise Refused(f"The file has more than {MAX_LINES:,} lines, which is the limit.")
    # A line that is exactly a current rule stands for it, even if its channel or one of its people has since gone.
    unchanged = {cite(rule): rule async for rule in yielding(current)}
    spellings = {identity(rule): rule.when async for rule in yielding(unchanged.values())}
    found: dict[tuple[object, ...], tuple[int, Rule]] = {}
    problems: list[str] = []
    directory = _AskedOnce(directory)
    async for number, words in yielding(enumerate(lines, 1)):
        words = words.lstrip("\ufeff").strip()  # a mark is in the middle of files that were joined
        if not words or words.startswith("#"):
            continue
        try:
            rule = unchanged.get(words) or await _read_line(words, directory)
            rule = replace(rule, when=spellings.get(key := identity(rule), rule.when))
            first, same = found.setdefault(key, (number, rule))
            if not is_same(same, rule):
                raise Refused(f"Line {first} gives the same rule another value. Keep one of the two.")
        except Refused as error:
            problems.append(f"Line {number}: {' '.join(str(error).split())[:_LONGEST_PROBLEM]}")
        if len(found) > MAX_RULES:
            raise Refused(f"The file has more than {MAX_RULES:,} rules, which is the limit.")
        if len(problems) == _MOST_PROBLEMS:
            problems.append(f"After {_MOST_PROBLEMS} bad lines, the rest was not checked.")
            break
    if problems:
        raise BadLines("\n".join([*problems, "Nothing was changed."]))
    if unchanged and not (found or allow_empty):
        raise NoRules("The file has no rules, so it would remove them all. Nothing was changed.")
    return tuple(rule for _, rule in found.values())


async def _read_line(words: str, directory: Directory) -> Rule:
    comments = (each for each in _QUOTED_OR_COMMENT.finditer(words[:_LONGEST_SEARCHED]) if each["comment"])
    command = parse(words[: comment.start()] if (comment := next(comments, None)) else words)
    if command.verb == "unset":
        raise Refused("A file lists the rules that hold, so it has no `unset`. Leave that rule out.")
    if command.verb != "set":
        raise Refused("This is not a rule. Start it with `set`, `allow`, `ask` or `deny`, or with `#` for a comment.")
    return await looked_up(command.rule, directory)


class _AskedOnce(Directory):
    """Thousands of lines may name one channel. Each name is looked up once, even a wrong one."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._answers: dict[tuple[object, str], str | Refused] = {}

    async def resolve(self, name: str) -> str:
        return await self._once(self._directory.resolve, name)

    async def channel(self, name: str) -> str:
        return await self._once(self._directory.channel, name)

    async def members(self, id: str) -> frozenset[str]:
        return await self._directory.members(id)

    async def person(self, id: str) -> Person:
        return await self._directory.person(id)

    async def _once(self, look_up: Callable[[str], Awaitable[str]], name: str) -> str:
        if (key := (look_up, name)) not in self._answers:
            try:
                self._answers[key] = await look_up(name)
            except Refused as error:
                self._answers[key] = error
        if isinstance(answer := self._answers[key], Refused):
            raise answer
        return answer
