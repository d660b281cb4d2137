"""The routing table, row by row. Times are seconds; the message is typed at 100."""

from itertools import product

import pytest
from msgspec.structs import replace

from sayso.gate.policy.people import Person
from sayso.gate.replies import read
from sayso.gate.request import Request, Terms, Vote
from sayso.gate.routing.actions import Control, Decide, Object, Tell, ToAgent
from sayso.gate.routing.incoming import Incoming, Mark, moment
from sayso.gate.routing.relevance import relevance
from sayso.gate.routing.reply import BY_APP, Scene
from sayso.gate.routing.table import route


def at(seconds):
    return moment(str(seconds))


def request(code, card=50, **fields):
    terms = Terms(approvers=("U1",))
    made = Request(id=code, code=code, tool="t", args_json="{}", terms=terms, created_at=at(card), card=str(card))
    return replace(made, **{"expires_at": at(900), **fields})


def denied(code, when, by="U2", message=None):
    vote = Vote(by, "no", at(when), "typed", message)
    return request(code, 10, status="denied", cause="person", by=by, votes=(vote,), closed_at=at(when))


def expired(code, when):
    return request(code, 10, status="denied", cause="expired", expires_at=at(when), closed_at=at(when))


def routed(text, *requests, marks=(), person=None, said=None, **scene):
    message = Incoming(key="m", kind="typed", at=at(100), user="U1", channel="C", thread="1", text=text, **said or {})
    return route(message, read(text), Scene(person or Person("U1", "Ann"), requests, tuple(marks), **scene))


A, B = request("A2A2"), request("B3B3", 60)
OPEN = request("Q4Q4", question="Which?")
CHOICE = request("C5C5", question="Which?", choices=("Red", "Blue"))
MENTION = {"mention": True}
HAD_A_TURN = [Mark("turn", at(5))]


def test_row_1_bots_and_replays_do_nothing():
    assert routed("yes", A, person=Person("B1", "bot", bot=True), said=MENTION) == []
    assert routed("no", denied("D6D6", 100, "U1", message="m"), B) == []
    assert routed("no D6D6 B3B3", denied("D6D6", 100, "U1", message="m"), B) == [Decide(B, "no")]


def test_row_2_control_words_act_only_where_something_is_live():
    assert routed("stop", OPEN) == [Control("stop", (OPEN,))]
    assert routed("pause", turn_since=at(1)) == [Control("pause", ())]
    assert routed("extend 30m B3B3", A, B) == [Control("extend", (B,), "30m")]
    assert routed("extend 30m Z9Z9", A) == [Tell("unknown", (A,), "Z9Z9")]
    assert routed("stop", A, said={"by_app": True}) == [Tell("barred", (A,), BY_APP)]
    assert routed("status", said=MENTION) == [ToAgent()]
    assert routed("stop", turn_since=at(101)) == []


def test_row_3_codes_and_all_name_their_requests():
    gone = expired("E7E7", 99)
    assert routed("yes B3B3", A, B, gone) == [Decide(B, "yes")]
    assert routed("yes all", A, B, OPEN) == [Decide(A, "yes"), Decide(B, "yes"), Tell("left", (OPEN,))]
    assert routed("no all, later", A, OPEN) == [Decide(A, "no", "later"), Decide(OPEN, "no", "later")]
    assert routed("yes E7E7 Z9Z9", A, gone) == [Tell("status", (gone,)), Tell("unknown", (A,), "Z9Z9")]
    assert routed("yes A2A2", A, replace(A, id="twin"))[0].topic == "unknown"


def test_row_4_a_bare_answer_decides_the_one_approval():
    assert routed("yes", A) == [Decide(A, "yes")]
    assert routed("no, too big", A) == [Decide(A, "no", "too big")]
    assert routed("yes", A, said={"by_app": True}) == [Decide(A, "yes", refusal=BY_APP)]


def test_row_5_any_text_answers_the_one_question():
    assert routed("no", OPEN) == [Decide(OPEN, "yes", answer="no")]
    assert routed("blue.", CHOICE) == [Decide(CHOICE, "yes", answer="Blue")]
    assert routed("green", CHOICE) == [Tell("choose", (CHOICE,))]
    assert routed("lunch?", OPEN, cannot_approve={OPEN.id: "not an approver"}) == []


def test_a_code_picks_one_question_among_several():
    assert routed("c5c5: red", OPEN, CHOICE) == [Decide(CHOICE, "yes", answer="Red")]
    assert routed("Q4Q4: no, use staging", OPEN, A) == [Decide(OPEN, "yes", answer="no, use staging")]
    assert routed("C5C5 no", OPEN, CHOICE) == [Decide(CHOICE, "no")]


@pytest.mark.parametrize(
    ("other", "asked", "held"),
    [(B, (A, B), (A, B)), (OPEN, (A, OPEN), (A,)), (denied("D6D6", 101), (A,), (A,))],  # live when it was typed
)
def test_row_6_a_bare_answer_among_several_decides_nothing(other, asked, held):
    assert routed("yes", A, other) == [Tell("which", asked)]
    assert routed("no", A, other) == [Object(held, is_no=True)]


def test_row_7_an_unclear_answer_gets_a_hint():
    assert routed("ok", A, turn_since=at(1)) == [Tell("hint", (A,))]
    assert routed("ok", turn_since=at(1)) == [ToAgent()]


def test_rows_8_and_9_what_is_for_the_bot_reaches_the_agent():
    assert routed("why?", A, turn_since=at(1)) == [ToAgent()]
    assert routed("hello", said=MENTION) == routed("hello", said={"direct": True}) == [ToAgent()]
    assert routed("hello", marks=HAD_A_TURN) == routed("yes", denied("D6D6", 20)) == [ToAgent()]
    assert routed("hello", said=MENTION, has_agent=False) == [Tell("no-agent")]
    assert routed("hi", said=MENTION, person=Person("U1", "g", barred="a guest")) == [Tell("barred", detail="a guest")]


def test_row_10_anything_else_does_nothing():
    assert routed("hello", A) == routed("yes") == []
    assert routed("hello", marks=HAD_A_TURN, said={"to_other": True}) == []


def test_a_huddles_chat_needs_a_mention_except_for_a_verdict():
    assert routed("blue", OPEN, huddle=True) == [Tell("mention", (OPEN,))]
    assert routed("hello", huddle=True, marks=HAD_A_TURN) == []
    assert routed("blue", OPEN, huddle=True, said=MENTION) == [Decide(OPEN, "yes", answer="blue")]
    assert routed("yes", A, huddle=True) == [Decide(A, "yes")]


def test_a_late_answer_is_told_so_and_starts_a_turn():
    gone, overdue = expired("E7E7", 90), replace(A, expires_at=at(100))
    assert routed("yes", gone) == [Tell("late", (gone,)), ToAgent(gone)]
    assert routed("yes", gone, has_agent=False) == [Tell("late", (gone,))]
    assert not any(isinstance(action, Decide) for action in routed("yes", overdue) + routed("yes A2A2", overdue))


def test_an_answer_that_another_beat_gets_the_status():
    beaten = denied("D6D6", 101)
    assert routed("yes", beaten) == [Tell("status", (beaten,))]


def test_a_message_acts_only_on_cards_that_existed_when_it_was_typed():
    newer = request("N8N8", 101)
    assert routed("yes", newer) == routed("yes", replace(A, card=None)) == []
    assert routed("yes all", A, newer) == routed("yes", A, newer) == [Decide(A, "yes")]


def test_an_edited_yes_never_approves():
    assert routed("yes A2A2", A, marks=[Mark("retracted", at(101), about="m")]) == [Tell("edited", (A,))]


@pytest.mark.parametrize(
    ("others", "marks", "doubtful"),
    [
        ([expired("E7E7", 91)], [], True),
        ([expired("E7E7", 90)], [], False),
        ([denied("D6D6", 91)], [], True),
        ([denied("D6D6", 97, "U1")], [], False),
        ([denied("D6D6", 99, "U1")], [], True),
        ([], [Mark("agent", at(60))], True),
        ([], [Mark("agent", at(40)), Mark("agent", at(101))], False),
        ([], [Mark("remark", at(60), "U2")], True),
        ([], [Mark("remark", at(60), "U1")], False),
        ([expired("E7E7", 95)], [Mark("agent", at(60)), Mark("named", at(97), "U1", "A2A2")], False),
        ([], [Mark("agent", at(60)), Mark("named", at(70), "U2", "A2A2")], True),
        ([], [Mark("agent", at(60)), Mark("named", at(70), "U1", "B3B3")], True),
        ([], [Mark("named", at(70), "U1", "A2A2"), Mark("agent", at(80))], True),
    ],
)
def test_a_bare_yes_can_be_doubtful_but_a_no_or_a_code_never_is(others, marks, doubtful):
    assert routed("yes", A, *others, marks=marks) == [Tell("which", (A,)) if doubtful else Decide(A, "yes")]
    assert routed("no", A, *others, marks=marks) == [Decide(A, "no")]
    assert routed("yes A2A2", A, *others, marks=marks) == [Decide(A, "yes")]


TEXTS = ["yes", "no", "yes A2A2", "sure", "ok", "hold off", "wait", "stop", "status", "reason: x", "lunch at one"]


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("live", [(), (A,), (OPEN,), (CHOICE,), (A, OPEN)], ids=len)
def test_the_router_would_ignore_whatever_is_not_stored(text, live):
    for ts, to_other, has_turn, huddle in product(["1", "2"], *[[False, True]] * 3):
        said = {"ts": ts, "to_other": to_other}
        message = Incoming(key="m", kind="typed", at=at(100), user="U1", channel="C", thread="1", text=text, **said)
        here, turn = (live, has_turn) if not message.top_level else ((), False)  # a new thread has neither
        verdict = relevance(message, read(text), list(here), has_turn=turn, huddle=huddle)
        if verdict != "store":
            closed = (denied("D6D6", 99), expired("E7E7", 99)) if verdict == "drop" and not message.top_level else ()
            scene = {"marks": HAD_A_TURN, "turn_since": at(5)} if turn else {}
            assert routed(text, *closed, *here, said=said, huddle=huddle, **scene) == []
