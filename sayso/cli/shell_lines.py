"""Splits a shell line into its simple commands. Nothing is run or expanded."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_BASH = Language(tree_sitter_bash.language())


class Simple(NamedTuple):
    words: list[str]  # with any NAME=value ahead of them
    fed: list[str]  # files that are its standard input


def simple_commands(line: str) -> Iterator[Simple]:
    """In the order written, those in substitutions, loops and functions included."""
    nodes = [Parser(_BASH).parse(line.encode(errors="replace")).root_node]
    while nodes:
        node = nodes.pop()
        if node.type == "command":
            yield Simple(_words(node), _fed(node))
        elif node.type == "variable_assignment" and node.parent and node.parent.type != "command":
            yield Simple([_unquoted(node)], [])
        nodes.extend(reversed(node.named_children))


def _words(command: Node) -> list[str]:
    words = [_unquoted(each) for each in command.named_children if not each.type.endswith("_redirect")]
    # In `bash >log x.sh`, the grammar takes x.sh for a second destination.
    late = (each for redirect in _redirects(command) for each in redirect.children_by_field_name("destination")[1:])
    return [*words, *map(_unquoted, late)]


def _fed(command: Node) -> list[str]:
    """From `< FILE`, or `cat FILE |`."""
    inward = (each for each in _redirects(command) if any(part.type == "<" for part in each.children))
    files = [_unquoted(each) for redirect in inward for each in redirect.children_by_field_name("destination")[:1]]
    before = command.prev_named_sibling
    if before and command.parent and command.parent.type == "pipeline" and _words(before)[:1] == ["cat"]:
        files += _words(before)[1:]
    return files


def _redirects(command: Node) -> list[Node]:
    """The grammar hangs the last command's redirections on the whole list or pipeline."""
    outer = command
    while outer.parent and outer.parent.type in ("list", "pipeline") and not outer.next_named_sibling:
        outer = outer.parent
    around = outer.parent.named_children if outer.parent and outer.parent.type == "redirected_statement" else []
    return [each for each in (*command.named_children, *around) if each.type == "file_redirect"]


def _unquoted(word: Node) -> str:
    text = (word.text or b"").decode(errors="replace")
    try:
        return " ".join(shlex.split(text))
    except ValueError:  # quoting that only bash knows
        return text
