"""Reads shell text into simple commands, whose words remember where they stood. It never runs anything.

tree-sitter-bash finds the quotes, substitutions, here-documents and comments. The bare text between them is split
here, because the grammar breaks a word at a line continuation, and can run the lines after a pipeline together.
Text that is not valid shell is read as far as it goes. `Script.doubt` is None only for plain text: words, quotes,
redirections, pipes, lists and subshells. That is checked here, character by character, without trusting the grammar.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import accumulate
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

# Stands in a word for what only the shell can know, such as a variable's value.
UNKNOWN = "\N{OBJECT REPLACEMENT CHARACTER}"
# Stands in `Word.bare` for a character that is quoted or escaped.
QUOTED = "\0"
INVALID = "text that is not plain, valid shell"

Span = tuple[int, int]
# Text, and the start and end of its source. An escape or an expansion is one character with a longer source.
Part = tuple[str, int, int]

_VALUES = {"expansion", "arithmetic_expansion"}
_HOLD_COMMANDS = {*_VALUES, "command_substitution", "process_substitution"}
_EXPANSIONS = {*_HOLD_COMMANDS, "simple_expansion"}
_NOT_BARE = {*_EXPANSIONS, "string", "raw_string", "ansi_c_string", "heredoc_body", "heredoc_end", "comment"}
_KEYWORDS = {"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "{", "}", "!"}
_RESERVED = {*_KEYWORDS, "for", "in", "case", "select", "function", "coproc", "[[", "]]"}
# After one of these, a command may end.
_COMPLETE = {"word", ")", "&>"}
_BARE = re.compile(
    r"""(?P<redirect>&(?:>>?)|(?:<<<|<<-?|>>|[<>][&|]?))|(?P<plain>[^ \t\r\n\\;&|()<>`$'"]+)[ \t]*
    |(?P<space>[ \t\r]+)|\\\r?\n|\\(?P<escaped>.)|(?P<pipe>\|(?!\|)&?)|(?P<end>\|\||&&|[;&()`\n]|\$\()
    |(?P<variable>\$[\w{]+)|(?P<dollar>\$\$?)|(?P<stray>.)""",
    re.VERBOSE,
)
# Text with none of these needs no grammar.
_NEEDS_GRAMMAR = re.compile(r"""['"`$#]|<<|[<>]\(""")
# A `$` is only a dollar sign before one of these, as in `grep "a$"`.
_PLAIN_QUOTES = re.compile(r"""'[^']*+'|"(?:[^"\\$`]|\\.|\$(?=[ \t\n"/|).,]|\\[^\n]))*+\"""", re.DOTALL)
_SUBSTITUTION = "a command substitution"
_DOUBTS = {
    "command_substitution": _SUBSTITUTION,
    "process_substitution": "a process substitution",
    "arithmetic_expansion": "arithmetic",
    "expansion": "a variable",
    "simple_expansion": "a variable",
    "ansi_c_string": "a string with escape codes",
}
_ESCAPES = {"string": re.compile(r'\\([$`"\\\n])'), "ansi_c_string": re.compile(r"\\(.)")}
_ESCAPED = {"\n": "", "n": "\n", "t": "\t"}
_HEREDOC = re.compile(r"""<<[-~]?\s*+(?:'(?:\\.|[^'])*+|"(?:\\.|[^"])*+|(?:\\.|\S)*+)""", re.DOTALL)
_PIECE = re.compile(r".{1,200}(?:\n|\Z)|.{1,200}\s|.{1,200}", re.DOTALL)
_MOST_PIPES = 32
_MOST_HEREDOC_BYTES = 900
_CHUNK = 128


@dataclass
class Word:
    parts: list[Part]
    # The indexes of the parts that were written with no quotes.
    bare_parts: Sequence[int] = ()
    # As the program receives it, without quotes or escapes.
    text: str = field(init=False)

    def __post_init__(self) -> None:
        self.text = self.parts[0][0] if len(self.parts) == 1 else "".join(part[0] for part in self.parts)

    @classmethod
    def verbatim(cls, text: str, start: int) -> "Word":
        return cls([(text, start, start + len(text))])

    @classmethod
    def joined(cls, words: Iterable["Word"]) -> "Word":
        """The words with spaces between them, as `eval` and `ssh` hand them to the next shell."""
        return cls([part for word in words for part in ((" ", 0, 0), *word.parts)])

    @property
    def is_bare(self) -> bool:
        return len(self.bare_parts) == len(self.parts)

    @property
    def bare(self) -> str:
        """`text`, with `QUOTED` for each character that cannot be a wildcard or a brace to the shell."""
        if self.is_bare:
            return self.text
        bare = set(self.bare_parts)
        return "".join(part[0] if at in bare else QUOTED * len(part[0]) for at, part in enumerate(self.parts))

    def source(self, start: int, end: int) -> list[Span]:
        """Where `text[start:end]` was written. It is several spans if quotes open or close within it."""
        spans: list[Span] = []
        for index in range(bisect_right(self._offsets, start) - 1, len(self.parts)):
            (text, first, last), offset = self.parts[index], self._offsets[index]
            if offset >= end:
                break
            if len(text) == last - first:
                first, last = first + max(start - offset, 0), min(last, first + end - offset)
            if text and first < last:
                spans.append((spans.pop()[0] if spans and spans[-1][1] == first else first, last))
        return spans

    def unexpanded(self, source: str) -> str:
        """`text`, with each expansion as `source` has it, for a caller that knows some variables."""
        return "".join(source[start:end] if text == UNKNOWN else text for text, start, end in self.parts)

    @cached_property
    def _offsets(self) -> list[int]:
        return [0, *accumulate(len(part[0]) for part in self.parts)]


@dataclass
class Command:
    # Leading assignments, the program and its arguments. Redirections are left out.
    words: list[Word] = field(default_factory=list)
    # Here-strings and here-documents.
    inputs: list[Word] = field(default_factory=list)
    # The files after `<`.
    input_files: list[Word] = field(default_factory=list)
    piped_from: "Command | None" = field(default=None, repr=False, compare=False)
    # The words inside `${…}` and `$((…))` are a value, which the shell does not run.
    is_value: bool = False


@dataclass
class Script:
    # Those in substitutions follow those around them.
    commands: list[Command] = field(default_factory=list)
    comments: list[Word] = field(default_factory=list)
    # Each operator, such as `2>`, and the word after it.
    redirections: list[tuple[str, Word]] = field(default_factory=list)
    # The first reason why bash may do more than run `commands` as they read. It completes "This line has …".
    doubt: str | None = None


def parse(text: str) -> Script:
    """Takes linear time. Text that would cost the grammar more is read in short pieces, each on its own."""
    script = Script()
    if not _NEEDS_GRAMMAR.search(text):
        _Reader(text, 0, script).read([], 0, len(text))
        return script
    for offset, length, root in _trees(text):
        if length < len(text):
            script.doubt = "text that is too complex to read"
        scopes = [(root, offset, offset + length)]
        for scope, start, end in scopes:  # grows as substitutions are found
            reader = _Reader(text, offset, script)
            first = len(script.commands)
            reader.read(scope.children, start, end)
            for command in script.commands[first:]:
                command.is_value = scope.type in _VALUES
            scopes += [(node, *reader.span(node)) for node in reader.substitutions]
    return script


@cache
def _bash() -> "Language":
    # Imported on first use, so that a client starts without it.
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _trees(text: str) -> Iterator[tuple[int, int, "Node"]]:
    """The offset, length and tree of the whole text, or else of each piece."""
    from tree_sitter import Parser

    # One byte for each character, so that the tree's offsets are the text's.
    source = re.sub(r"[^\x01-\x7f]", "_", text).encode()
    if source.count(b"|") > _MOST_PIPES:
        # A long pipeline costs the grammar quadratic time. `&` ends a command too, and operators are read from `text`.
        source = source.replace(b"|", b"&")
    reads_left = 200 + 8 * len(source) // _CHUNK

    def read(offset: int, _point: object) -> bytes:
        """Ends the text early if the grammar keeps going back over it."""
        nonlocal reads_left
        reads_left -= 1
        return source[offset : offset + _CHUNK] if reads_left > 0 else b""

    # The grammar keeps open here-documents in a 1 KiB buffer, and aborts the process if they overflow it.
    if sum(len(opening) + 8 for opening in _HEREDOC.findall(text)) + text.count("<<") * 8 < _MOST_HEREDOC_BYTES:
        tree = Parser(_bash()).parse(read)
        if reads_left > 0:
            yield 0, len(text), tree.root_node
            return
    parser = Parser(_bash())
    for piece in _PIECE.finditer(text):
        yield (
            piece.start(),
            len(piece[0]),
            parser.parse(source[piece.start() : piece.end()].replace(b"<<", b"< ")).root_node,
        )


class _Reader:
    """Adds the commands of one script or substitution to a `Script`."""

    def __init__(self, text: str, offset: int, script: Script) -> None:
        self.substitutions: list[Node] = []
        self._text, self._offset, self._script = text, offset, script
        self._command = self._awaits_heredoc = Command()
        self._parts: list[Part] = []
        self._bare_parts: list[int] = []
        self._redirect = ""
        # For checking the syntax: the last operator or kind of word, and how many subshells are open.
        self._last = "\n"
        self._depth = 0

    def span(self, node: "Node") -> Span:
        return self._offset + node.start_byte, self._offset + node.end_byte

    def read(self, nodes: list["Node"], position: int, end: int) -> None:
        # A stack rather than recursion, since the text decides how deep the tree is.
        stack = nodes[::-1]
        while stack:
            node = stack.pop()
            # The grammar makes up a missing closing quote, but what follows the opening one may be code.
            if node.type in _NOT_BARE and not (node.type == "string" and node.children[-1].is_missing):
                self._read_bare(position, self.span(node)[0])
                self._read_node(node)
                position = self.span(node)[1]
            elif node.child_count:
                stack += node.children[::-1]
        self._read_bare(position, end)
        self._end_command("\n")
        if self._depth or self._last != "\n":
            self._doubt(INVALID)

    def _doubt(self, reason: str) -> None:
        self._script.doubt = self._script.doubt or reason

    def _read_bare(self, start: int, end: int) -> None:
        if start > end:
            self._doubt(INVALID)
        for token in _BARE.finditer(self._text, start, end):
            match kind := token.lastgroup:
                case "plain":
                    if not self._parts and token[kind][0] == "#":  # a comment that the grammar missed
                        self._doubt(INVALID)
                    self._bare_parts.append(len(self._parts))
                    self._parts.append((token[kind], *token.span(kind)))
                    if token.end(kind) < token.end():
                        self._end_word()
                case "escaped":
                    self._parts.append((token[kind], *token.span()))
                case "dollar":
                    if token[0] == "$$" or self._text[token.end() : token.end() + 1] not in " \t\n/|":
                        self._doubt("a variable")
                    self._parts.append((token[kind], *token.span()))
                case "stray":
                    self._doubt(INVALID)
                case "variable":
                    self._doubt("a variable")
                    self._parts.append((UNKNOWN, *token.span()))
                case "space":
                    self._end_word()
                case "redirect":
                    self._start_redirect(token[0])
                case "pipe" | "end":
                    self._end_command(token[0])
                case None if self._parts and self._text[token.end() : token.end() + 1] not in " \t":
                    # bash joins the lines first, so the two halves may make one keyword, number or operator.
                    self._doubt("a word that is split across lines")

    def _start_redirect(self, operator: str) -> None:
        number = ""
        if len(self._parts) == len(self._bare_parts) == 1 and operator[0] != "&":
            text = self._parts[0][0]
            if len(text) == 1 and text in "0123456789" and not self._redirect:
                number, self._parts, self._bare_parts = text, [], []
            elif text.isdigit():
                self._doubt(INVALID)
        if self._parts and self._parts[-1][0].endswith("}"):  # `{name}>file` sets a variable
            self._doubt(INVALID)
        self._end_word()
        if self._redirect:
            self._doubt(INVALID)
        self._redirect = number + operator
        if operator in ("<<", "<<-"):
            self._doubt("a here-document")
            self._awaits_heredoc = self._command

    def _check_node(self, node: "Node", start: int, end: int) -> None:
        """Doubts all but a comment or a quoted string that starts and ends where bash would say."""
        if node.type == "comment":
            is_whole = self._text[end : end + 1] in "\n" and "\n" not in self._text[start:end]
            if self._parts or self._text[start] != "#" or not is_whole:
                self._doubt(INVALID)
        elif node.type not in ("string", "raw_string") or not _PLAIN_QUOTES.fullmatch(self._text, start, end):
            inner = (_DOUBTS[each.type] for each in (node, *node.children) if each.type in _DOUBTS)
            self._doubt(next(inner, INVALID))

    def _read_node(self, node: "Node") -> None:
        start, end = self.span(node)
        if not self._script.doubt:
            self._check_node(node, start, end)
        if node.type == "simple_expansion" and self._text[start:end] == "$$":
            self._parts.append(("$$", start, end))  # only ever a number, and often meant as written: `pa$$word`
        elif node.type in _EXPANSIONS:
            self._parts.append((UNKNOWN, start, end))
            if node.type in _HOLD_COMMANDS:
                self.substitutions.append(node)
        elif node.type == "comment":
            self._script.comments.append(Word.verbatim(self._text[start + 1 : end], start + 1))
        elif node.type == "heredoc_body":
            self._awaits_heredoc.inputs.append(Word.verbatim(self._text[start:end], start))
            self.substitutions += (child for child in node.children if child.type in _HOLD_COMMANDS)
        elif node.type != "heredoc_end":
            position = start + (2 if node.type == "ansi_c_string" else 1)
            for child in node.children:
                if child.type in _EXPANSIONS:
                    self._read_quoted(node.type, position, self.span(child)[0])
                    self._read_node(child)
                    position = self.span(child)[1]
            # A quote that is never closed has no last character to leave out.
            self._read_quoted(node.type, position, max(position, end - (self._text[end - 1] in "'\"")))

    def _read_quoted(self, kind: str, start: int, end: int) -> None:
        for escape in _ESCAPES[kind].finditer(self._text, start, end) if kind in _ESCAPES else ():
            character = _ESCAPED.get(escape[1], UNKNOWN if escape[1].isalnum() else escape[1])
            self._parts += [(self._text[start : escape.start()], start, escape.start()), (character, *escape.span())]
            start = escape.end()
        self._parts.append((self._text[start:end], start, end))

    def _end_word(self) -> None:
        if not self._parts:
            return
        word = Word(self._parts, self._bare_parts)
        self._check_word(word)
        if self._redirect:
            self._script.redirections.append((self._redirect, word))
        if self._redirect.endswith("<<<"):
            self._command.inputs.append(word)
        elif self._redirect in ("<", "0<"):
            self._command.input_files.append(word)
        elif word.text == "{" and self._command.words and self._command.words[0].text == "function":
            self._command.words.clear()  # the body's first command starts here
        elif not self._redirect and (self._command.words or word.text not in _KEYWORDS):
            self._command.words.append(word)
        self._parts, self._bare_parts, self._redirect = [], [], ""

    def _check_word(self, word: Word) -> None:
        if self._redirect.startswith("&"):
            self._last = "&>" if self._last in _COMPLETE else "redirection"
        elif self._redirect:
            self._last = self._last if self._last in _COMPLETE else "redirection"
        elif not self._command.words and word.text in _RESERVED:
            self._doubt("a loop, a condition or a group of commands")
        elif self._last in (")", "&>"):  # to `sh`, a word after `&>file` starts another command
            self._doubt(INVALID)
        else:
            self._last = "word"

    def _check_operator(self, operator: str) -> None:
        complete = self._last in _COMPLETE
        if operator in ("`", "$("):
            self._doubt(_SUBSTITUTION)
        elif self._redirect or self._last == "redirection":
            self._doubt("a redirection with no file or no command")
        elif operator == "(":
            if complete or self._last == "(":  # a function, an array or arithmetic
                self._doubt("a function or other unusual shell syntax")
            self._depth += 1
        elif operator == ")":
            if not self._depth or not (complete or self._last == "\n"):
                self._doubt(INVALID)
            self._depth -= 1
        elif not complete and operator != "\n":
            self._doubt(INVALID)
        # A line break ends nothing after `&&`, `|` or `(`.
        if complete or operator != "\n":
            self._last = "\n" if operator in (";", "&") else operator

    def _end_command(self, operator: str) -> None:
        self._end_word()
        self._check_operator(operator)
        self._redirect = ""
        # With no words yet it stays open, so that a pipe carries over a line break.
        if self._command.words:
            self._script.commands.append(self._command)
            self._command = Command(piped_from=self._command if operator in ("|", "|&") else None)
