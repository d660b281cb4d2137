"""The app asks for what the code uses, and no more."""

import ast
import re

import yaml

from sayso.bot.slack.events.listener import COMMAND
from sayso.bot.slack.manifest import EVENT_SCOPES, METHOD_SCOPES, SCOPES, manifest
from tests.docs import ROOT

METHOD = r"(admin|apps|assistant|auth|bots|chat|conversations|files|pins|reactions|team|usergroups|users|views)(\.\w+)+"
EVENT = r"message|(app|channel|group|im|member|reaction|subteam|team|tokens|user)_[a-z_]+"


def nodes():
    for path in (ROOT / "bot").rglob("*.py"):
        if path.name != "manifest.py":
            yield from ((path.name, node) for node in ast.walk(ast.parse(path.read_text("utf-8"))))


def strings(*trees):
    constants = (
        node.value for tree in filter(None, trees) for node in ast.walk(tree) if isinstance(node, ast.Constant)
    )
    return {value for value in constants if isinstance(value, str)}


def test_manifest_yml_is_the_manifest():
    assert yaml.safe_load((ROOT / "manifest.yml").read_text("utf-8")) == manifest()
    assert [each["command"] for each in manifest()["features"]["slash_commands"]] == [COMMAND]


def test_it_covers_exactly_the_methods_that_the_source_names():
    named = strings(*(node for _, node in nodes() if isinstance(node, ast.Module)))
    assert {each for each in named if re.fullmatch(METHOD, each)} == set(METHOD_SCOPES)


def test_it_subscribes_to_exactly_the_events_that_the_source_tests_for():
    def tests_a_type(node):
        return isinstance(node, ast.Compare) and re.search(r"^kind$|'type'", ast.unparse(node.left))

    tables = [key for name, node in nodes() if name == "intake.py" and isinstance(node, ast.Dict) for key in node.keys]
    named = strings(*tables, *(each for _, node in nodes() if tests_a_type(node) for each in node.comparators))
    assert {each for each in named if re.fullmatch(EVENT, each)} == {each.split(".")[0] for each in EVENT_SCOPES}


def test_the_manual_gives_a_reason_for_exactly_these_scopes():
    table = (ROOT / "docs/setup.md").read_text("utf-8").split("## Scopes")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"(?m)^\|([^|]+)\|", table))
    assert sorted(re.findall(r"`([^`]+)`", first_cells)) == SCOPES


def test_the_sandboxs_page_can_draw_every_emoji_that_the_bot_uses():
    text = " ".join(strings(*(node for _, node in nodes() if isinstance(node, ast.Module))))
    page = (ROOT / "sandbox/page/text.js").read_text("utf-8")
    used = set(re.findall(r"(?<!\S):([a-z_]+):(?!\S)", text))
    assert "raising_hand" in used
    assert {name for name in used if f" {name}: " not in page} == set()
