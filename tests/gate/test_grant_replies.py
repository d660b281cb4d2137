"""Which replies give or end a grant."""

import pytest

from sayso.gate.replies import read
from sayso.gate.routing.actions import Decide, Object, Tell, ToAgent
from sayso.gate.routing.incoming import Mark
from tests.gate.test_router import MENTION, OPEN, A, B, at, routed

GRANTS = {
    1800: [
        *("yes for 30m", "YES FOR 30M", "Yes for 30 min.", "yes for 30 mins please", "yes for 30min!", "y for 30m"),
        *("yes, for half an hour", "yes for the next half hour", "approved for thirty minutes", "yes - for 30 minutes"),
        *(
            "*yes* for `30m`",
            "ｙｅｓ ｆｏｒ ３０ｍ",
            "yes\u00a0for 30m",
            "lgtm for 0.5h :+1:",
            "sure, go ahead for 30m",
        ),
    ],
    900: ["approve for the next 15 minutes", "allow this for 15m", "yes for 15m, note: I read the diff"],
    3600: ["yes K7Q2 for 1 hour", "yes for an hour K7Q2", "yes for the next hour", "yes all for 1h", "yes for 1hr"],
    5400: ["yes for 1h30m", "yes for 1 hour and 30 minutes", "yes for 1.5 hours"],
}
WISHES = ["yes for 30", "yes always", "always allow", "yes 30m", "yes for today", "yes, don't ask again", "ok for 30m"]
WISHES += ["sounds good for 30m", "yes for 30m?", "yes for 0m", "yes for 45 days", "yes from now on"]
NEITHER = ["yes for now", "yes for 500", "yes for staging", "yes in 30m", "no for 30m", "wait 10 minutes", "for 30m"]
NEITHER += ["yes only for 30m", "yes for 30m if it passes", "she said yes for 30m", "hold for 30m", "always a pleasure"]
FOR_THE_ACTION = [
    "run it for 30m",
    "yes, book it for 2 days",
    "do it for an hour",
    "go ahead and run it for 10 minutes",
]
NOT_WHOLE = ["yes for 30m on staging", "~yes for 30m~", "> yes for 30m", "yes for 30m...", "yes for 30m for 1h"]


@pytest.mark.parametrize(("typed", "seconds"), [(each, seconds) for seconds in GRANTS for each in GRANTS[seconds]])
def test_a_yes_with_a_length_of_time_is_a_grant(typed, seconds):
    reading = read(typed)
    assert (reading.kind, reading.grant_s) == ("yes", seconds)
    assert (reading.codes, reading.all) == (("K7Q2",) * ("K7Q2" in typed), " all " in typed)


@pytest.mark.parametrize("typed", WISHES + NEITHER + FOR_THE_ACTION + NOT_WHOLE)
def test_nothing_else_is_a_grant_or_a_yes(typed):
    reading = read(typed)
    assert reading.kind not in ("yes", "agreement")
    assert reading.grant_s is None
    if typed in WISHES + NEITHER:
        assert reading.wants_grant == (typed in WISHES)


def test_a_note_stays_a_note():
    assert read("yes for 30m, note: I checked staging").note == "I checked staging"
    reading = read("yes, note: the lock was held for 30m")
    assert (reading.kind, reading.grant_s) == ("yes", None)


@pytest.mark.parametrize(
    ("typed", "codes"),
    [(each, ()) for each in ("revoke", "Revoke!", "revoke all", "please revoke the grant", "revoke all my grants")]
    + [("revoke k7q2", ("K7Q2",)), ("revoke the grant on K7Q2", ("K7Q2",)), ("revoke K7Q2, M3X8", ("K7Q2", "M3X8"))],
)
def test_revoke_is_a_control_word(typed, codes):
    assert (read(typed).control, read(typed).codes) == ("revoke", codes)


def test_with_no_grant_revoke_is_an_objection_or_a_task():
    assert read("revoke his access").kind == "objection"
    assert routed("revoke", A) == [Object((A,))]
    assert routed("revoke all", said=MENTION) == [ToAgent()]
    assert routed("revoke", OPEN) == [Decide(OPEN, "yes", answer="revoke")]


def test_a_grant_is_as_doubtful_as_any_yes():
    assert routed("yes for 30m", A) == [Decide(A, "yes", grant_s=1800)]
    assert routed("yes for 30m", A, B) == [Tell("which", (A, B))]
    assert routed("yes for 30m", A, marks=[Mark("remark", at(60), "U2")]) == [Tell("which", (A,))]
    assert routed("yes B3B3 for 30m", A, B) == [Decide(B, "yes", grant_s=1800)]
    assert routed("yes for 30m", OPEN) == [Decide(OPEN, "yes", answer="yes for 30m")]
