"""Speech that a transcript service relays."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.api.support import ENV, Http
from tests.slack.scenes import Agent, record_writes, row, state, submit
from tests.support import closed, code, moving_clock, quiet, reply, said
from tests.team.support import rule, speak


def now():
    return datetime.now(UTC)


@pytest.fixture
async def card(slack, bot):
    return await submit(slack, bot, meeting="standup")


@pytest.mark.parametrize("text", ["Sayso, yes.", "say so yes", "Hey Say-so: approve!", " SAYSO — yes"])
async def test_an_addressed_yes_approves(slack, bot, http, card, text):
    assert (await speak(http, "alice@example.com", text)).json == {"taken": True, "why": None, "reason": None}
    await closed(slack, card, "approved by <@UALICE>")


async def test_what_does_not_count_says_why_and_stores_nothing(slack, bot, http, card, monkeypatch):
    await quiet(slack, bot)
    writes = record_writes(bot, monkeypatch)
    cases = [
        ("not_final", "UALICE", "Sayso, yes", {"final": False}),
        *(("not_addressed", "UALICE", text, {}) for text in ("yes", "If you say so, yes", "Sayso.", "")),
        *(("not_addressed", "UALICE", text, {}) for text in ("Say so if you disagree", "Sayso's yes", "Sayso? Yes.")),
        *(("unknown_speaker", who, "Sayso, yes", {}) for who in (None, "Alice", "alice", "U404", "no@example.com")),
        *(("unknown_speaker", who, "Sayso, yes", {}) for who in ("UOTHERBOT", "@sre")),
        ("before_card", "UALICE", "Sayso, yes", {"at": now() - timedelta(minutes=1)}),
        ("no_request", "UALICE", "Sayso, yes", {"meeting": "another"}),
    ]
    for why, speaker, text, more in cases:
        heard = (await speak(http, speaker, text, **more)).json
        assert (heard["taken"], heard["why"], bool(heard["reason"])) == (False, why, True), (speaker, text)
    assert (writes, await state(bot, card)) == ([], "pending")


async def test_bad_input_is_refused_and_expires_nothing(bot, http, card):
    assert (await speak(http, "UALICE", "Sayso, yes", at=now() + timedelta(hours=1))).is_problem(422, "clock")
    assert (await speak(http, "UALICE", "Sayso, yes", spoken_at="2027-01-01T10:00:00")).is_problem(422, "timezone")
    for key in ("k" * 201, "a%00b"):
        assert (await speak(http, "UALICE", "Sayso, yes", key)).is_problem(422, "key")
    assert await state(bot, card) == "pending"


async def test_a_replayed_transcript_approves_nothing_more_even_after_a_restart(slack, bot, bots, http, card):
    spoken = now()
    await speak(http, "UALICE", "Sayso, yes", at=spoken)
    await closed(slack, card)
    await bots.stop(bot)
    bot = await bots.start(env=ENV)
    later = await submit(slack, bot, meeting="standup")
    assert (await speak(Http(bot.url), "UALICE", "Sayso, yes", at=spoken)).json["why"] == "repeat"
    assert await state(bot, later) == "pending"


async def test_with_two_waiting_a_yes_needs_a_code_which_may_be_spelt_out(slack, bot, http, card):
    other = await submit(slack, bot, meeting="standup", channel="CDEPLOYS")
    await speak(http, "UALICE", "Sayso, yes")
    await said(slack, "Say which")
    await speak(http, "UALICE", f"Sayso, yes {' '.join(code(card))}.")
    await closed(slack, card, "approved")
    assert await state(bot, other) == "pending"


async def test_a_no_carries_its_reason_and_a_question_gets_its_answer(slack, bot, bots, http, card):
    await speak(http, "UALICE", "Sayso, no, wait for Monday")
    await closed(slack, card, "wait for Monday")
    asking = bots.spawn(bot.question("Which region?", channel="COPS", meeting="review"))
    await slack.until(lambda: any(each.card for each in bot.gate.pending(meeting="review")))
    await speak(http, "UALICE", "Sayso, Frankfurt", "review")
    assert (await asking).answer == "Frankfurt"


async def test_a_request_outlives_its_meeting_but_later_speech_does_not_count(slack, bot, http, card):
    ended = await http.post("/v1/meetings/standup/end", who="bridge")
    assert (ended.json, bot.gate.pending(meeting="standup")) == ({"requests": [(await row(bot, card)).id]}, [])
    assert (await http.post("/v1/meetings/standup/end", who="bridge")).json == {"requests": []}
    assert (await speak(http, "UALICE", "Sayso, yes")).json["why"] == "ended"
    await reply(slack, "UALICE", card, "yes")
    await closed(slack, card, "approved")


async def test_speech_from_before_the_end_counts_though_it_arrives_after(slack, bot, http, card):
    spoken = now()
    await http.post("/v1/meetings/standup/end", who="bridge")
    await speak(http, "UALICE", "Sayso, yes", at=spoken)
    await closed(slack, card, "approved")


async def test_speech_after_the_deadline_neither_approves_nor_starts_a_turn(slack, bots):
    bot = await bots.start(agent := Agent(), env=ENV)
    with moving_clock() as clock:
        card = await submit(slack, bot, meeting="standup")
        clock.tick(121)
        assert (await speak(Http(bot.url), "UALICE", "Sayso, yes")).json["why"] == "closed"
        await closed(slack, card, "expired")
    assert agent.heard == []


async def test_other_words_for_sayso_reach_the_agent_in_the_cards_thread(slack, bots):
    bot = await bots.start(Agent(), env=ENV)
    card = await submit(slack, bot, meeting="standup")
    await speak(Http(bot.url), "UBOB", "Sayso, what is in it?")
    await said(slack, "Fresh turn: what is in it?")
    assert (len(card.replies), [call for call in slack.calls if not call.ok]) == (1, [])


async def test_the_shorter_timeout_holds_in_a_meeting(slack, bot):
    async def seconds(**options):
        return (await row(bot, await submit(slack, bot, **options))).terms.timeout_s

    assert [await seconds(meeting="m"), await seconds(meeting="m", timeout=30), await seconds()] == [120, 30, 900]
    await rule(slack, "meeting-timeout 1 hour")
    assert await seconds(meeting="m") == 900
