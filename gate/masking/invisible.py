"""Writes out the characters that a reader could not see."""

import regex

# Invisible and direction-changing characters, and the bracket used to show them. An emoji's selector is left.
_HIDDEN = regex.compile(
    r"[^ -~\n\t](?<=[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800⟨])(?<!\p{Extended_Pictographic}\ufe0f)"
)


def reveal(text: str) -> str:
    return _HIDDEN.sub(lambda match: f"⟨U+{ord(match[0]):04X}⟩", text)
