"""Sharing a channel between askers."""

from hypothesis import given
from hypothesis import strategies as st

from sayso.bot.slack.messages.fair_queue import Claim, FairQueue, too_late

CLAIMS = st.lists(st.tuples(st.integers(1, 30), st.sampled_from("abcd"))).map(
    lambda pairs: [Claim(deadline, seq, asker) for seq, (deadline, asker) in enumerate(pairs)]
)


def queue_of(claims):
    queue = FairQueue()
    for claim in claims:
        queue.push(claim)
    return queue


@given(CLAIMS)
def test_every_claim_comes_once_and_no_asker_gets_two_ahead_of_one_that_waits(claims):
    queue, served, left = queue_of(claims), dict.fromkeys("abcd", 0), sorted(claims)
    while queue:
        claim = queue.pop()
        assert claim == next(each for each in left if each.asker == claim.asker)
        assert all(served[claim.asker] <= served[each.asker] for each in left)
        left.remove(claim)
        served[claim.asker] += 1
        queue.charge(claim.asker)
    assert not left


def test_a_claim_that_comes_to_nothing_costs_its_asker_nothing():
    queue = queue_of([Claim(1, 1, "a"), Claim(2, 2, "a"), Claim(3, 3, "b")])
    assert [queue.pop().seq for _ in range(3)] == [1, 2, 3]


@given(CLAIMS)
def test_what_is_not_refused_is_reached_in_time(claims):
    late = set(too_late(claims, 0, 1))
    queue, at = queue_of(each for each in claims if each not in late), 0
    while queue:
        claim = queue.pop()
        assert claim.deadline > at
        queue.charge(claim.asker)
        at += 1


def test_only_the_excess_of_a_burst_is_refused():
    burst = [Claim(10, seq, "flood") for seq in range(100)]
    assert list(too_late([*burst, Claim(10, 100, "other")], 0, 1)) == burst[9:]
