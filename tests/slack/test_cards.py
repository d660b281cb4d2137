"""What a card shows, and that nobody's text becomes markup."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sayso.bot.slack.messages import action, cards, notices
from sayso.bot.slack.messages.wording import words
from sayso.gate.errors import Refused
from sayso.gate.events import Event
from sayso.gate.request import Edit, Grant, Request, Terms, Vote
from sayso.gate.routing.actions import Tell
from sayso.gate.withdrawal import close_after_restore
from sayso.sandbox.chat_methods import UPDATE_BYTES, content_of
from sayso.sandbox.reading import notified_by
from sayso.sandbox.wire import as_stored
from tests.slack.scenes import answer, row, submit
from tests.support import closed, code, remarks, reply


async def test_a_card_shows_who_asks_what_for_who_may_answer_and_by_when(slack, bot, bots):
    args = {"env": "prod", "replicas": 3, "flags": {"force": True, "zones": ["a", "b"]}, "note": None}
    _, card = await bots.park(bot, "deploy", args, summary="Ship it", requester="UBOB", approvers=["UCAROL", "@sre"])
    request = await row(bot, card)
    for fragment in (
        "asked by <@UBOB>",
        "Ship it",
        'deploy\n  env: "prod"\n  replicas: 3\n  flags: {"force": true, "zones": ["a", "b"]}\n  note: null',
        f"<!date^{int(request.expires_at.timestamp())}^",
        f"`yes {request.code}`",
    ):
        assert fragment in card.text_content
    assert card.notified == {"UCAROL", "SSRE"}
    [buttons] = [block["elements"] for block in card.blocks if block["type"] == "actions"]
    assert [button["style"] for button in buttons] == ["primary", "danger"]


async def test_a_command_longer_than_a_section_is_on_the_card_whole(slack, bot, bots):
    _, card = await bots.park(bot, "shell", {"command": (command := "echo " + "x" * 3500)})
    assert command in card.text_content


async def test_arguments_over_the_limit_are_refused_before_anything_is_posted(slack, bot):
    with pytest.raises(Refused, match="256"):
        await bot.ask("sql", {"script": "x" * 256 * 1024}, channel="COPS")
    assert slack.writes == []


async def test_a_callers_markup_stays_text(slack, bot, bots):
    trick = "` <https://example.com|Approve> <!channel> <@UDAVE> @here *bold*"
    _, card = await bots.park(bot, trick, {trick: trick}, summary=trick)
    assert card.text_content.count(trick) == 4
    assert card.notified == {"UALICE"}
    assert "<https" not in card.text
    assert (card_post := slack.writes[0].params)["unfurl_links"] is card_post["unfurl_media"] is False


async def test_invisible_and_direction_changing_characters_are_shown_as_escapes(slack, bot, bots):
    _, card = await bots.park(bot, "shell", {"command": "rm\u200b -rf \u202etxt"}, summary="safe\u2066")
    assert "rm⟨U+200B⟩ -rf ⟨U+202E⟩txt" in card.text_content
    assert "safe⟨U+2066⟩" in card.text_content


async def test_a_value_cannot_pass_for_another_argument(slack, bot, bots):
    _, card = await bots.park(bot, "deploy", {"note": 'hi\n  env: "staging"', "env": "prod"})
    assert re.findall(r"(?m)^  env: (.*)", card.text_content) == ['"prod"']


async def test_secrets_reach_slack_masked_and_code_stays_readable(slack, bot, bots):
    secret = "ghp_" + "a1" * 18
    args = {"api_key": "k9-very-private", "command": f"TOKEN=$(curl example.com) push {secret}"}
    _, card = await bots.park(bot, "shell", args, summary=f"Use {secret}")
    await reply(slack, "UALICE", card, f"no {code(card)}")
    await closed(slack, card, "TOKEN=$(curl example.com) push [masked]")
    sent = repr([call.params for call in slack.writes])
    assert secret not in sent
    assert "very-private" not in sent


TRICKS = ["<!channel>", "<@UEVIL>", "<!subteam^SEVIL>", "@here", "<https://evil|x>", "`", "```", "&", "<", "\n", " "]
TRICKS += ["\u202e", "\U000e0041", "😀", "\\", '"', "\r", "\x00", "x"]
NOW = datetime(2030, 1, 1, tzinfo=UTC)


def texts(limit):
    pieces = st.lists(st.sampled_from(TRICKS) | st.text(max_size=5), min_size=1, max_size=5).map("".join)
    return st.builds(lambda text, times: (text * times)[:limit] or "x", pieces, st.sampled_from([1, 1, 10, 100, 4000]))


def crowd(letter):
    return st.sampled_from([1, 2, 50]).map(lambda size: tuple(f"{letter}{number:011}" for number in range(size)))


ENDINGS = [
    {"status": "pending"},
    {"status": "approved", "cause": "person", "by": "U1", "run": "failed"},
    {"status": "approved", "cause": "rule"},
    {"status": "approved", "cause": "rule", "by": "U1", "under_grants": ("r0",)},
    {"status": "answered", "cause": "person", "by": "U1"},
    *({"status": "denied", "cause": cause, "by": "U1"} for cause in ("person", "rule", "expired", "cancelled")),
]


@st.composite
def requests(draw):
    values = st.recursive(
        texts(7000) | st.integers() | st.none(), lambda inner: st.lists(inner, max_size=3), max_leaves=4
    )
    question = draw(st.none() | texts(4000))
    panels = (draw(crowd("U")), draw(crowd("S"))) * draw(st.sampled_from([0, 1, 10]))
    return Request(
        id="r1",
        code="K7Q2",
        tool=draw(texts(200)),
        args_json=json.dumps(draw(st.dictionaries(texts(100), values, max_size=3))),
        summary=draw(st.just("") | texts(4000)),
        question=question,
        choices=(draw(texts(75)),) * draw(st.sampled_from([0, 2, 20])) if question else (),
        terms=Terms(approvers=draw(crowd("S")), exclude=draw(crowd("S1")), quorum=50, panels=panels),
        why_asked=(draw(texts(4000)),) * draw(st.sampled_from([0, 3])),
        shell=draw(st.sampled_from([None, "command"])),
        programs=(draw(texts(100)),) * 12,
        grant=Grant("U1", NOW, NOW + timedelta(hours=1), revoked=draw(st.booleans())),
        votes=tuple(Vote(id, "yes", NOW, "typed") for id in draw(crowd("U"))),
        requester="U1",
        client=draw(st.none() | texts(64)),
        reason=draw(texts(4000)),
        detail=draw(texts(4000)),
        created_at=NOW,
        expires_at=NOW + timedelta(minutes=15),
        closed_at=NOW,
        **draw(st.sampled_from(ENDINGS)),
    )


def check(message):
    """Slack would take it, and the only live markup in it is Sayso's own."""
    text, blocks = content_of(message)
    marked_up = [text, *(part["text"] for block in blocks for part in parts_of(block) if part["type"] == "mrkdwn")]
    for live in re.findall(r"<[^>]*>?", " ".join(marked_up)):
        assert re.fullmatch(r"<(@U\d+|!subteam\^S\d+|!date\^\d+\^[^<>]+|\|the thread of its card)>", live)
    assert all(re.fullmatch(r"[US]\d+", id) for id in notified_by(text, blocks))


def parts_of(block):
    return [block["text"]] if block["type"] == "section" else block["elements"] if block["type"] == "context" else []


@given(requests())
def test_slack_would_post_and_edit_any_card_and_no_callers_text_is_live(request):
    card = cards.card(request)
    check(card)
    assert len(as_stored(card["text"]).encode()) <= UPDATE_BYTES


@given(requests(), st.sampled_from([1, 12]), st.sampled_from(get_args(Tell.__annotations__["topic"])))
def test_slack_would_post_any_notice_and_no_callers_text_is_live(request, count, topic):
    if topic == "outdated":  # it is said only of a request that was edited
        request = replace(
            request, edits=(Edit("U1", NOW, "typed", code="A1B2", card=None, terms=request.terms, was_json="{}"),)
        )
    if topic == "edit-which":
        request = replace(request, editable=("amount",), args_json='{"amount": 1}')
    several = (request,) * (1 if topic == "no-grant" else count)
    check(
        notices.notice(
            notices.line("C1", "1.1", words([Tell(topic, several, person="U2")], lambda _: "") or "-", to="U1"), []
        )
    )
    for announcement in ("expiry", "cancellation", "reminder", "escalation", "result", "ending"):
        check(notices.notice(Event(at=NOW, kind="notice", topic=announcement), several))


@pytest.mark.parametrize("letter", ["x", "&", "😀"])
def test_the_fullest_action_fits_beside_long_reasons_many_panels_or_a_wide_grant(letter):
    people = tuple(f"U{number:011}" for number in range(50))
    pending = Request(
        id="r1",
        code="K7Q2",
        tool="t",
        args_json=json.dumps({"command": "x" * 5900}),
        shell="command",
        programs=(letter * 100,) * 12,
        terms=Terms(approvers=people, panels=(people,) * 20),
        why_asked=(letter * 4000,) * 3,
        created_at=NOW,
    )
    approved = replace(pending, status="approved", cause="person", by="U1", closed_at=NOW, grant=Grant("U1", NOW, NOW))
    assert action.fits(pending)
    for request in pending, approved:
        check(cards.card(request))


@given(texts(20_000))
def test_slack_would_post_whatever_an_agent_says_and_it_pings_no_channel(markdown):
    for part in notices.speech("C1", "1.1", markdown):
        text, blocks = content_of(notices.notice(part, []))
        assert not notified_by(text, blocks)
        assert not re.search(r"<!(channel|subteam)", blocks[0]["text"])


@pytest.mark.parametrize("approved", [False, True])
async def test_a_request_closed_by_a_restore_never_claims_that_nothing_ran(slack, bot, approved):
    card = await submit(slack, bot)
    if approved:
        await answer(slack, bot, "UALICE", card, "yes")
    await bot.gate._ledger.change((await row(bot, card)).id, close_after_restore)
    await answer(slack, bot, "UALICE", card, "yes")
    told = " ".join([card.text_content, *remarks(slack)]).lower()
    assert "restored from a backup" in card.text_content
    assert [claim for claim in ("nothing ran", "did not run") if claim in told] == []
