"""However an answer comes, the same policy judges it."""

import pytest

from sayso.bot.slack.messages import cards as drawing
from sayso.sandbox.models import View
from tests.slack.scenes import row, submit
from tests.support import closed, quiet, reply
from tests.team.support import events, open_home, rule, speak

# Who answers and how, in order; then the status, who has a vote, and who was refused.
CASES = {
    "two of the group": ("UCAROL yes, UDAVE yes", "approved", "UCAROL UDAVE", ""),
    "one person twice": ("UCAROL yes, UCAROL yes", "pending", "UCAROL", ""),
    "one no": ("UCAROL yes, UDAVE no", "denied", "UCAROL UDAVE", ""),
    "the author's yes": ("UCAROL yes, UBOB yes", "pending", "UCAROL", "UBOB"),
    "the author's no": ("UBOB no", "denied", "UBOB", ""),
    "an admin outside the group": ("UCAROL yes, UALICE yes, UALICE no", "pending", "UCAROL", "UALICE UALICE"),
    "someone excluded": ("UCAROL yes, UERIN yes", "pending", "UCAROL", "UERIN"),
    "barred members": ("UCAROL yes, UGUEST yes, UEXTERN yes, UGONE no", "pending", "UCAROL", "UGUEST UEXTERN UGONE"),
}
WAYS = {name: name for name in ("typed", "button", "reaction", "relay", "speech")} | {"home": "button"}


async def answer(way, slack, bot, http, card, user, verdict):
    request, label = await row(bot, card), "Approve" if verdict == "yes" else "Deny"
    match way:
        case "typed":
            await reply(slack, user, card, verdict)
        case "button":
            await slack.click(user, card, label)
        case "reaction":
            await slack.react(user, card, "white_check_mark" if verdict == "yes" else "x")
        case "relay":
            await http.decide(f"/v1/requests/{request.id}", verdict, by=user)
        case "speech":
            assert (await speak(http, user, f"Sayso, {verdict}.", request.meeting)).json["taken"]
        case "home":
            view = await open_home(slack, bot, user)
            if label not in view.buttons:  # as if their tab were from before they lost the right
                stale = {"id": "V1", "type": "home", "blocks": [drawing.buttons(request) | {"block_id": "b"}]}
                view = View(user, stale)
            await slack.click(user, view, label)
    await quiet(slack, bot)


@pytest.mark.parametrize("way", WAYS)
async def test_every_way_of_answering_obeys_the_same_policy(way, slack, bot, http):
    slack.add_user("UERIN", "Erin")
    slack.add_group("SOPS", "oncall", ["UBOB", "UCAROL", "UDAVE", "UERIN", "UGUEST", "UEXTERN", "UGONE"])
    await rule(slack, "approvers @oncall", "quorum 2", "self-approval off")
    found = {}
    for case, (answers, *_) in CASES.items():
        card = await submit(slack, bot, requester="UBOB", exclude=["UERIN"], meeting=case)
        for each in answers.split(", "):
            await answer(way, slack, bot, http, card, *each.split())
        request = await row(bot, card)
        refused = [event for event in await events(bot, "refused") if event.request == request.id]
        assert {each.via for each in (*request.votes, *refused)} == {WAYS[way]}
        voters, turned_down = (" ".join(each.by for each in people) for people in (request.votes, refused))
        found[case] = (answers, request.status, voters, turned_down)
        await bot.gate.cancel(request.id)
        await closed(slack, card)
    assert found == CASES
