"""Writes out, or takes out, the characters that a reader could not see."""

import regex

# Invisible and direction-changing characters, and the bracket used to show them. An emoji's selector is left.
_HIDDEN = regex.compile(
    r"[^ -~\n\t](?<=[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800⟨])(?<!\p{Extended_Pictographic}\ufe0f)"
)


def reveal(text: str) -> str:
    return _HIDDEN.sub(lambda match: f"⟨U+{ord(match[0]):04X}⟩", text)


def visible_name(name: str) -> str:
    """A name as it looks, with no invisible character, tab, line break or outer space."""
    return _HIDDEN.sub("", name).replace("\n", "").replace("\t", "").strip()
