"""Turns the last bytes of a command's output into a few masked lines, as a terminal would have left them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from sayso.gate.masking import MASK, mask, mask_args

LINES, CHARACTERS = 30, 2500
_CONTEXT = 32 * 1024  # characters that are masked, of which only the last are posted
_SHORTEST_SECRET = 6
_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|[\]PX^_][^\x07\x1b\n]*+(?:\x07|\x1b\\)?|[ -/]*+[0-~])|[\x07\x0e\x0f]"
)
_MOVE = re.compile(r"\x1b\[(\d{0,4})([AF])|\x1b\[[01]?G")
_BINARY = re.compile(r"[\x00-\x06\x10-\x1a\x1c-\x1f\ufffd]")
_KEY_EDGE = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_NOT_TEXT = "[binary output]"


def tail(data: bytes, *, is_cut: bool, secrets: Iterable[str] = ()) -> str:
    """`is_cut` means that there was more before `data`. Each of `secrets` is masked wherever it is."""
    text = data.decode(errors="replace")
    if is_cut:
        text = _from_a_whole_line(text)
    text = "\n".join(_without_binary(_drawn(text))).rstrip()
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    text = _without_keys(text)
    if len(text) > _CONTEXT:
        text, is_cut = _from_a_whole_line(text[-_CONTEXT:]), True
    masked = mask(text).lstrip("\n")
    end = "\n".join(masked.split("\n")[-LINES:])
    if len(end) > CHARACTERS:
        end = end[-CHARACTERS:]
        end = end.partition("\n")[2] or end
    return f"…\n{end}" if end and (is_cut or end != masked) else end


def known_secrets(argv: Sequence[str], environment: Mapping[str, str]) -> set[str]:
    """Those that the command is given. If it prints one alone, nothing else would show that it is a secret."""
    words = [*argv, *environment.values()]
    masked = [*mask_args(list(argv)), *(mask_args({name: each})[name] for name, each in environment.items())]
    found = set()
    for word, shown in zip(words, masked, strict=True):
        if word != shown and MASK in shown:
            before, after = shown.index(MASK), len(shown) - shown.rindex(MASK) - len(MASK)
            found.add(word[before : len(word) - after])
    return {each for each in found if len(each) >= _SHORTEST_SECRET}


def _from_a_whole_line(text: str) -> str:
    """What is left of a line may be the end of a secret, without the name that gives it away."""
    rest = re.split(r"[\r\n]", text, maxsplit=1)[1:]
    return rest[0] if rest and rest[0].strip() else text[len(text) // 2 :]


def _drawn(text: str) -> list[str]:
    """A progress bar draws over itself, so only its last state is kept."""
    lines: list[str] = []
    for line in text.split("\n"):
        for move in _MOVE.finditer(line):
            if move[2]:  # up
                del lines[-(int(move[1] or 1) or 1) :]
        states = _ESCAPE.sub("", _MOVE.sub("\r", line)).split("\r")
        lines.append(_typed(next((each for each in reversed(states) if each.strip()), "")).rstrip())
    return lines


def _typed(line: str) -> str:
    if "\b" not in line:
        return line
    kept: list[str] = []
    for each in line:
        if each == "\b":
            del kept[-1:]
        else:
            kept.append(each)
    return "".join(kept)


def _without_binary(lines: list[str]) -> list[str]:
    """One stray byte, as in text of another encoding, does not make a line binary."""
    kept: list[str] = []
    for line in lines:
        odd = len(_BINARY.findall(line))
        after_binary = kept[-1:] == [_NOT_TEXT]
        if not (odd > max(2, len(line) / 5) or (after_binary and (odd or len(line) < 4))):
            kept.append(line)
        elif not after_binary:
            kept.append(_NOT_TEXT)
    return kept


def _without_keys(text: str) -> str:
    """A private key goes whole, even if it is indented, or its first or last line is missing."""
    pieces, shown_to, inside = [], 0, False
    for edge in _KEY_EDGE.finditer(text):
        pieces += [MASK if inside or edge[1] == "END" else text[shown_to : edge.start()], edge[0]]
        shown_to, inside = edge.end(), edge[1] == "BEGIN"
    return "".join(pieces) + (MASK if inside else text[shown_to:])
