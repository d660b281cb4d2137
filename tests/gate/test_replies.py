import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import assume, given, seed
from hypothesis import strategies as st

from sayso.gate.clock import parse_duration
from sayso.gate.replies import addressed, coded_answer, plain, read, read_reaction
from sayso.gate.replies.phrases import Patterns, tree
from sayso.gate.replies.vocabulary import LANGUAGES, vocabulary
from tests.properties import times_the_examples

LINES = Path(__file__).with_name("replies.tsv").read_text("utf-8").splitlines()[2:]
APPROVING = ("yes", "agreement")


def quick(test):
    return seed(1)(times_the_examples(2)(test))


def places(root):
    """Every node of a tree, with the shortest phrase that leads there."""
    found, queue = {root: ""}, [root]
    for node in queue:
        for word, following in node.next.items():
            if following not in found:
                found[following] = f"{found[node]} {word.replace('#', '7')}".strip()
                queue.append(following)
    return found


def listed(root, *meanings):
    """A phrase for each way into a node with this meaning, so that every last word is tried."""
    return sorted(
        f"{phrase} {word.replace('#', '7')}".strip()
        for node, phrase in places(root).items()
        for word, following in node.next.items()
        if following.meaning in meanings
    )


ANSWERS, WARNINGS, ORDINARY = vocabulary()
YES, POLITE = listed(ANSWERS, *APPROVING), listed(ANSWERS, "polite")
OBJECTIONS = [phrase for phrase in listed(WARNINGS, "objection") if phrase not in ORDINARY]
YESES = st.builds(
    str.join, st.sampled_from([", ", ". ", "! "]), st.lists(st.sampled_from(YES), min_size=1, max_size=3)
) | st.builds("{}, {}".format, st.sampled_from(YES), st.sampled_from([*POLITE, "K7Q2", "note: all checked"]))


@pytest.mark.parametrize(("text", "kind", "codes", "reason"), [[*line.split("\t"), "", ""][:4] for line in LINES])
def test_a_reply_reads_as_labelled(text, kind, codes, reason):
    reading = read(plain(text, "UBOT"))
    assert (reading.kind, "all" if reading.all else " ".join(reading.codes)) == (kind, codes)
    assert (reading.reason or "") == reason


@pytest.mark.parametrize("text", [line.split("\t")[0] for line in LINES])
def test_away_from_a_card_only_a_hold_or_a_hint_is_missed(text):
    near, far = read(text), read(text, near_card=False)
    assert far == near or (far.kind == "other" and near.kind in ("objection", "acknowledgement") and not near.halts)


@pytest.mark.parametrize(
    ("meaning", "kind"),
    [
        *((kind, kind) for kind in ("yes", "agreement", "acknowledgement", "no")),
        ("cancel", "no"),
        ("unclear", "acknowledgement"),
        ("polite", "other"),
    ],
)
def test_every_phrase_reads_the_same_however_it_is_dressed(meaning, kind):
    for form in ("{}", "*{}*", "`{}`.", " {}!\r\n", "{}, thanks"):
        assert [each for each in listed(ANSWERS, meaning) if read(form.format(each.upper())).kind != kind] == []


@pytest.mark.parametrize("root", [ANSWERS, WARNINGS], ids=["answers", "warnings"])
def test_no_phrase_is_listed_with_two_meanings(root):
    assert {phrase: node.meanings for node, phrase in places(root).items() if len(node.meanings) > 1} == {}
    assert root.meaning is None  # a pattern that is all optional


def test_a_phrase_with_two_meanings_would_not_approve():
    patterns = Patterns({})
    assert tree([patterns.ways("go", "yes"), patterns.ways("[no] go", "no")]).longest(["go"], 0) == ("unclear", 1)


@pytest.mark.parametrize("pattern", ["(a|b", "a]", "{missing}", "[a)", "{a"])
def test_a_bad_pattern_is_named(pattern):
    with pytest.raises(ValueError, match="unknown part or a stray bracket"):
        Patterns({}).ways(pattern, "yes")


def test_an_emoji_reads_the_same_typed_named_and_as_a_reaction():
    lists = tomllib.loads((LANGUAGES / "emoji.toml").read_text("utf-8"))
    for name, lines in lists.items():
        kind = {"unclear": "acknowledgement", "polite": "other", "question": "other"}.get(name, name)
        for emoji in " | ".join(lines).split(" | "):
            assert read(emoji).kind == kind
            if emoji.startswith(":"):
                assert read_reaction(emoji[1:-1]) == read_reaction(f"{emoji[1:]}:skin-tone-4") == read(emoji)
    assert {read_reaction(name).kind for name in ("taco", "yes-but", "no_bell", "wait_what")} == {"other"}


@pytest.mark.parametrize(
    ("text", "codes", "note"),
    [
        ("yes, note: I checked *Staging*", (), "I checked *Staging*"),
        ("approve K7Q2. NB: backup is in s3://b/x", ("K7Q2",), "backup is in s3://b/x"),
        ("yes *note:* Ticket 41", (), "Ticket 41"),
    ],
)
def test_a_note_is_as_typed(text, codes, note):
    reading = read(text)
    assert (reading.kind, reading.codes, reading.note) == ("yes", codes, note)


@pytest.mark.parametrize("near_card", [True, False])
@pytest.mark.parametrize(
    ("texts", "halts", "cancels"),
    [
        (["stop counting", "wait", "hold on a bit", "pause that", "ok wait", "please stop typing"], True, False),
        (["cancel the export please", "cancel, wrong table", "cancel K7Q2"], True, False),
        (["cancel", "Abort!", "please cancel that", "取消"], True, True),
        (["stop", "pause", "stop, wrong table", "no", "don't stop", "wait times are up", "para ti"], False, False),
    ],
)
def test_a_call_to_halt(texts, halts, cancels, near_card):
    for text in texts:
        reading = read(text, near_card=near_card)
        assert (text, reading.halts, reading.cancels) == (text, halts, cancels)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("extend 30m", 1800),
        ("Extend by 1.5 hours please", 5400),
        ("extend K7Q2 1h and 5 min.", 3900),
        ("extend for 10 minutes", 600),
        ("extend it by 1h", 3600),
        ("extend by an hour", 3600),
        ("extend 5 more minutes", 300),
    ],
)
def test_extend_carries_its_length(text, seconds):
    assert parse_duration(read(text).length) == seconds


@pytest.mark.parametrize(
    ("spoken", "rest"),
    [
        ("Sayso, yes", "yes"),
        ("Hey say so. No", "No"),
        ("yes", None),
        ("Sayso did not post it", None),
        ("Sayso wait", "wait"),
        ("if you say so, yes", None),
    ],
)
def test_speech_must_open_with_the_bots_name(spoken, rest):
    assert addressed(spoken) == rest


def test_a_yes_cannot_hide_a_condition_behind_padding():
    for padding in (" ", "*", "!", " yes", "\n"):
        assert read("yes" + padding * 5000 + " if it is staging").kind == "objection"


def test_an_objection_is_found_at_the_end_of_a_long_message():
    reading = read("lorem ipsum, " * 3100 + "so hold off on k7q2")
    assert (reading.kind, reading.codes) == ("objection", ("K7Q2",))


def test_importing_loads_no_word_list():
    code = "import sayso.gate.replies.vocabulary as v; assert not v.vocabulary.cache_info().currsize"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_yeses_still_approve_side_by_side():
    whole = [each for each in YES if not each.endswith((".", "!"))]
    assert [each for each in whole if read(f"{each}. LGTM! Sounds good").kind != "yes"] == []


SPOILERS = ["not {}", "don't {}", "never {}", "{}, not", "{} if it passed", "{} once Bob is back", "{}, but later"]
SPOILERS += ["if so, {}", "{}?", "{} ?!", "{}？", "{} ❓", '"{}"', "“{}”", "'{}'", "> {}", "~{}~", "Bob said {}"]


@quick
@given(YESES)
def test_a_negation_a_condition_a_question_or_a_quotation_leaves_no_yes(text):
    assume(read(text).kind in APPROVING)  # some yeses make a plea where they meet: `approve, please do`
    assert [form for form in SPOILERS if read(form.format(text)).kind in APPROVING] == []


@quick
@given(YESES, st.sampled_from(OBJECTIONS), st.sampled_from([" ", ", ", "\n", ", note: "]))
def test_no_message_with_an_objection_approves(text, objection, between):
    assert read(text + between + objection).kind not in APPROVING
    assert read(objection + between + text).kind not in APPROVING


@quick
@given(st.sampled_from(YES), st.sampled_from(YES), st.from_regex(r"[qxzж]{3,6}|[\u200b=%🙄]", fullmatch=True))
def test_an_unknown_word_leaves_no_yes(before, after, unknown):
    for text in (f"{unknown} {after}", f"{before} {unknown}", f"{before}, {unknown}, {after}"):
        assert read(text).kind not in APPROVING


PIECES = [*YES[::200], "no", "stop", "note:", "K7Q2", "M3X8", "all", "and", "İ", "ß", "👍🏽", *" ,.!?~>*_`\n\u200b-:"]
REPLIES = st.builds(str.join, st.sampled_from(["", " ", ", "]), st.lists(st.sampled_from(PIECES), max_size=6))


@quick
@given(st.text(st.characters()) | REPLIES)
def test_any_text_can_be_read_and_a_reason_is_as_typed(text):
    for typed in (text, f"no, {text}", f"K7Q2 {text}", f"yes, note: {text}"):
        assert (read(plain(typed, "UBOT")).reason or "") in plain(typed, "UBOT")
        assert (read(typed).note or "") in typed
        assert typed.endswith((coded_answer(typed) or ("", ""))[1])
        assert typed.endswith(addressed(typed) or "")
