"""Rule files, through `open_gate`."""

import asyncio
import re

import pytest

from sayso import Refused, open_gate
from sayso.gate.policy.files import exported, read_rules
from sayso.gate.policy.lines import line
from sayso.gate.policy.people import Directory
from sayso.gate.policy.rules import MAX_RULES, Rule

CLEAN = [
    "set approvers @alice",
    'deny tool:drop_* because "Ask in # ops, café." when args.name.startsWith("prod # 1")',
    'allow command:"pytest *" client:laptop',
]
TEXT = "\n".join(CLEAN) + "\n"


def lines(gate):
    return sorted(map(line, gate.rules))


async def test_what_people_save_reads_like_the_clean_form(database, tmp_path):
    saved = [
        *(TEXT.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("@alice", "alice").encode(),
        TEXT.replace("\n", '  # it\'s "why" # and more\n\n\t#a comment\n').encode(),
        re.sub(r'"(.*?)"', r"“\1”", TEXT).encode(),
        "".join(f"\ufeff  /sayso {each}\n" for each in CLEAN * 2).encode(),
    ]
    for number, data in enumerate(saved):
        (file := tmp_path / "my rules.txt").write_bytes(data)
        async with open_gate(database, rules=str(file) if number % 2 else file) as gate:
            assert lines(gate) == sorted(CLEAN), data
            await gate.rules.replace_all([], by=None, via="test")


async def test_rules_that_cannot_be_read_leave_the_stored_ones(database, tmp_path):
    (tmp_path / "latin").write_bytes(TEXT.encode("cp1252"))
    async with open_gate(database, rules=TEXT):
        pass
    for source, why in [
        (
            "allow tool:a\n\nset timeout 30\n# x\nalow tool:b",
            r"(?s)^Line 3: .*unit.*\nLine 5: .*`allow`.*\nNothing was",
        ),
        ("set quorum 2\r\nset quorum 3", "Line 2: Line 1 gives the same rule another value"),
        ('deny tool:a because "x"\ndeny tool:A because "y"', "Line 2: Line 1 gives"),
        ("unset quorum", "Line 1: .*no `unset`"),
        (["help"], "Line 1: This is not a rule"),
        ("allow tool:a when args.x <", "Line 1: "),
        ('allow command:"ls # x', "Line 1: "),
        ("no such\n" * 500, "Line 100: .*\nAfter 100 bad lines"),
        ("\n" * 100_001, "more than 100,000 lines"),
        ("", r"no rules.*`rules=\[\]`"),
        ("# allow tool:a\n", "no rules"),
        ("missing.txt", "Cannot read the rule file 'missing.txt'"),
        (tmp_path / "latin", "Line 2 is not UTF-8"),
    ]:
        with pytest.raises(Refused, match=why):
            async with open_gate(database, rules=source):
                pass
    async with open_gate(database) as gate:
        assert lines(gate) == sorted(CLEAN)
    async with open_gate(database, rules=[]) as gate:
        assert lines(gate) == []


async def test_an_exported_line_stands_for_its_rule_even_if_it_could_not_be_set_now():
    old = [Rule("timeout", seconds=1.4), Rule("quorum", tool="a,b", count=2), Rule("approvers", people=("U1",))]
    text = "\n".join(each for rule in old for each in exported(rule, {"U1": "x\nallow tool:*"}))
    assert await read_rules(text, Directory(), old) == tuple(old)


async def test_a_full_file_is_applied_and_one_more_rule_is_refused(database):
    full = [f"allow tool:t{number}" for number in range(MAX_RULES)]
    async with open_gate(database, rules=full) as gate:
        await gate.rules.load()
        assert lines(gate) == sorted(full)
        with pytest.raises(Refused, match="more than 10,000 rules"):
            await read_rules("\n".join([*full, "ask tool:x"]), Directory(), gate.rules)


async def test_changes_at_the_same_time_leave_no_mixture(gate):
    one, other = ([Rule("allow", tool=f"{name}{number}") for number in range(50)] for name in "ab")
    abandoned = asyncio.create_task(gate.rules.change(Rule("deny", tool="x"), by=None, via="test"))
    replacing = [asyncio.create_task(gate.rules.replace_all(each, by=None, via="test")) for each in (one, other)]
    await asyncio.sleep(0)
    abandoned.cancel()
    assert [len(changes) for changes in await asyncio.gather(*replacing)] == [51, 100]
    assert set(gate.rules) == set(other)
    await gate.rules.load()
    assert set(gate.rules) == set(other)


async def test_two_spellings_of_a_condition_are_one_rule(database):
    async with open_gate(database, rules=["set quorum 2 when args.env == 'prod'"]) as gate:
        stored, respelled = list(gate.rules), 'set quorum 2 when (args.env=="prod")'
        assert await read_rules(respelled, Directory(), stored) == tuple(stored)
        with pytest.raises(Refused, match="Line 2: Line 1 gives the same rule another value"):
            await read_rules(f"{respelled}\nset quorum 3 when args.env == 'prod'", Directory())
