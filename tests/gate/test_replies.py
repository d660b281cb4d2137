import re
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.gate import vocabulary
from sayso.gate.durations import parse_duration
from sayso.gate.replies import addressed, coded_answer, plain, read

LINES = Path(__file__).with_name("replies.tsv").read_text("utf-8").splitlines()[2:]


def phrases(text):
    return [phrase.strip() for phrase in text.split(",")]


YES, NO, POLITE = phrases(vocabulary.YES), phrases(vocabulary.NO), phrases(vocabulary.POLITE)
ACKNOWLEDGEMENTS = phrases(vocabulary.ACKNOWLEDGEMENTS)


@pytest.mark.parametrize(("text", "kind", "codes", "reason"), [[*line.split("\t"), "", ""][:4] for line in LINES])
def test_a_reply_reads_as_labelled(text, kind, codes, reason):
    reading = read(plain(text, "UBOT"))
    assert (reading.kind, "all" if reading.all else " ".join(reading.codes)) == (kind, codes)
    assert (reading.reason or "") == reason


@pytest.mark.parametrize(("words", "kind"), [(YES, "yes"), (NO, "no"), (ACKNOWLEDGEMENTS, "unclear")])
def test_every_phrase_reads_the_same_however_it_is_dressed(words, kind):
    for form in ("{}", "*{}*", "`{}`.", " {}!\r\n", "{}, thanks"):
        assert {word: read(form.format(word.upper())).kind for word in words} == dict.fromkeys(words, kind)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("extend 30m", 1800), ("Extend by 1.5 hours please", 5400), ("extend K7Q2 1h and 5 min.", 3900)],
)
def test_extend_carries_its_length(text, seconds):
    assert parse_duration(read(text).length) == seconds


@pytest.mark.parametrize(
    ("spoken", "rest"), [("Sayso, yes", "yes"), ("Hey say so. No", "No"), ("yes", None), ("if you say so, yes", None)]
)
def test_speech_must_open_with_the_bots_name(spoken, rest):
    assert addressed(spoken) == rest


def test_a_yes_cannot_hide_a_condition_behind_padding():
    for padding in (" ", "*", "!", " yes", "\n"):
        assert read("yes" + padding * 5000 + " unless it is prod").kind == "unclear"


PIECES = [*YES, *NO[:12], *POLITE, *ACKNOWLEDGEMENTS[:5], "K7Q2", "all", "and", "not", "but", *" ,.!?~>*_`\n\u200b-:"]
REPLIES = st.lists(st.sampled_from(PIECES) | st.sampled_from(YES) | st.text(max_size=2), max_size=4).flatmap(
    lambda pieces: st.sampled_from(["", " ", ", "]).map(lambda between: between.join(pieces))
)
_FILLER = "|".join(map(re.escape, sorted([*YES, *POLITE, "to all", "all", "and"], key=len, reverse=True)))
ONLY_YES = re.compile(rf"(?:{_FILLER}|[a-z]\d|[\s,.!:;&*_`、。–—\ufe0f🏻-🏿-])+")


@settings(max_examples=1500)
@given(REPLIES)
def test_nothing_outside_the_vocabulary_is_a_yes(text):
    if read(text).kind == "yes":
        folded = unicodedata.normalize("NFKC", text).casefold()
        assert ONLY_YES.fullmatch(folded)
        assert any(phrase.split()[-1] in folded for phrase in YES)


@given(st.text(st.characters()) | REPLIES)
def test_any_text_can_be_read_and_a_reason_is_as_typed(text):
    for typed in (text, f"no, {text}", f"K7Q2 {text}"):
        assert (read(plain(typed, "UBOT")).reason or "") in plain(typed, "UBOT")
        assert typed.endswith((coded_answer(typed) or ("", ""))[1])
        assert typed.endswith(addressed(typed) or "")
