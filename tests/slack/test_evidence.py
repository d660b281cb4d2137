"""Links, secrets and masked values, as people in Slack and callers of the API see them."""

import logging

import aiohttp
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sayso import Bot, Client
from sayso.bot.slack.messages import cards as drawing
from sayso.gate.request import File
from sayso.sandbox.chat_methods import content_of
from tests.api.support import ENV, Http, bearer, secret
from tests.gate.support import set_rules
from tests.properties import times_the_examples
from tests.slack.scenes import answer, outcome, row, state, submit
from tests.slack.test_cards import requests, texts
from tests.slack.test_files import PLAN, approvable
from tests.support import closed, code, next_card, quiet, reply, said
from tests.team.support import open_home

WORD = "opensesame"
SHOW = "Show masked values"


async def test_a_link_shows_its_host_and_one_with_a_secret_is_not_linked(slack, bot):
    links = {"<!channel> github.com": "https://evil.example/a?b=c&d", "Blob": "https://store.example/x?sig=AbC123dEf"}
    card = await submit(slack, bot, links=links)
    assert "https://evil.example/a?b=c&d" in str(card.blocks)
    assert all(each in card.text_content for each in ("evil.example", "store.example", "holds a secret"))
    assert (card.notified, "AbC123dEf" in str(slack.writes[0].params)) == ({"UALICE"}, False)


async def test_a_secret_is_shown_nowhere(slack, bots, caplog):
    caplog.set_level(logging.INFO, "sayso")
    bot = await bots.start(env=ENV)
    args = {"word": WORD, "command": f"unlock {WORD}", "long": f"{WORD} " * 900, "password": "hunter2hunter2"}
    options = {"secret": ["word"], "shell": "command", "summary": f"Say {WORD}", "attachments": {WORD: f"a {WORD}"}}
    options["links"] = {WORD: f"https://a.example/{WORD}"}
    async with Client(bot.url, secret("ci")) as client:
        asking = bots.spawn(client.ask("door", args, **options))
        await approvable(slack, card := await next_card(slack))
        await open_home(slack, bot, "UALICE")
        await slack.click("UALICE", card, SHOW)
        await slack.until(lambda: slack.modal("UALICE") and "hunter2hunter2" in slack.modal("UALICE").text_content)
        await reply(slack, "UALICE", card, f"yes, note: I checked {WORD}")
        await client.report((decision := await outcome(asking)).id, False, f"{WORD} was wrong")
        await set_rules(bot.gate, "allow tool:door")
        assert await client.ask("door", args, **options)
    await quiet(slack, bot)
    await slack.until(lambda: "was wrong" in card.text_content)
    http, seen = Http(bot.url), [repr([call.params for call in slack.calls]), caplog.text]
    seen += [file.content for file in slack.files.values()]
    for path in ("requests", "audit", "rules/suggestions"):
        seen.append((await http.get(f"/v1/{path}", who="root")).text)
    async with aiohttp.request(
        "GET", f"{bot.url}/v1/requests/{decision.id}/attachments/[masked]", headers=bearer("ci")
    ) as file:
        assert await file.text() == "a [masked]"
    assert [each[max(0, each.find(WORD) - 200) :][:300] for each in seen if WORD in each] == []
    assert (await bot.gate.get(decision.id)).args == args


async def test_a_queued_action_gets_its_secret_and_checks_its_pins(slack, bots, caplog, tmp_path):
    (plan := tmp_path / "plan").write_text("shown")
    heard = []

    async def agent(turn):
        await turn.queue("unlock", {"word": WORD}, secret=["word"], pins=[plan])

    bot = Bot(agent)

    @bot.action
    def unlock(word):
        heard.append(word)
        raise ValueError(word)

    await bots.start(bot)
    for number, (text, ending) in enumerate([("shown", "ValueError"), ("other", "has changed")]):
        await slack.say("UBOB", "COPS", "<@UBOT> go")
        card = await next_card(slack, number)
        plan.write_text(text)
        await reply(slack, "UALICE", card, f"yes {code(card)}")
        await closed(slack, card, ending)
    assert (heard, "ValueError: [masked]" in caplog.text, WORD in caplog.text) == ([WORD], True, False)


async def test_only_an_approver_sees_what_a_guess_masked_and_that_is_audited(slack, bot, bots):
    _, plain = await bots.park(bot, "t", {"password": "hunter2hunter2"}, secret=["password"])
    assert SHOW not in plain.buttons
    _, card = await bots.park(bot, attachments={"env": "A=1\nDB_PASSWORD=hunter2hunter2\n"})
    await approvable(slack, card)
    for user, fragment in (("UBOB", "not one of its approvers"), ("UALICE", "DB_PASSWORD=hunter2hunter2")):
        await slack.click(user, card, SHOW)
        await slack.until(lambda: slack.modal(user) and fragment in slack.modal(user).text_content)  # noqa: B023
    assert sum("hunter2" in repr(call.params) for call in slack.calls) == 1
    events = await bot.service.store.log.page(request=(await row(bot, card)).id)
    assert [(each.kind, each.by) for each in events[-2:]] == [("refused", "UBOB"), ("revealed", "UALICE")]


async def test_a_masked_word_of_a_command_is_revealed_in_its_line(slack, bot, bots):
    _, card = await bots.park(bot, "run", {"command": ["tool", "--password", "hunter2aa", "a b"]}, shell="command")
    await slack.click("UALICE", card, SHOW)
    await slack.until(lambda: (view := slack.modal("UALICE")) and "--password hunter2aa 'a b'" in view.text_content)


async def test_a_copy_of_a_card_gets_its_own_files_and_its_reader_waits_for_them(slack, bot):
    slack.fail("files.completeUploadExternal", "service_unavailable", times=None, channel=slack.dm("UALICE"))
    card = await submit(slack, bot, channel="UBOB", requester="UBOB", attachments=PLAN)
    await approvable(slack, card)
    copy = await next_card(slack, 1)
    await reply(slack, "UALICE", copy, "yes")
    await said(slack, "before its files")
    assert copy.buttons == ["Deny"]
    slack.heal()
    await approvable(slack, copy)
    [file] = copy.replies[-1].files
    assert (file.content, file.permalink in str(copy.blocks)) == (PLAN["plan.txt"], True)
    await answer(slack, bot, "UALICE", copy, f"yes {code(copy)}")
    assert await state(bot, card) == "approved"


async def test_an_edit_gets_a_new_file_for_its_long_arguments_and_keeps_the_attachments(slack, bot, bots):
    task, card = await bots.park(bot, "t", {"sql": "x" * 9000, "n": 1}, editable=["sql", "n"], attachments=PLAN)
    await approvable(slack, card)
    await reply(slack, "UALICE", card, f"edit sql={'y' * 7000}")
    await approvable(slack, edited := await next_card(slack, 1))
    files = {file.name: file for file in slack.files.values()}
    assert list(files) == [f"{code(card)}.txt", "plan.txt", f"{code(edited)}.txt"]
    assert files[f"{code(edited)}.txt"].content == "y" * 7000 + "\n"
    assert [file.permalink in str(edited.blocks) for file in files.values()] == [False, True, True]
    await reply(slack, "UALICE", edited, f"yes {code(edited)}")
    assert (await outcome(task)).changes == {"sql": "y" * 7000}


@times_the_examples(0.4)
@given(requests(), texts(25), st.sampled_from([1, 10]))
def test_slack_would_take_any_card_with_the_most_evidence(request, name, count):
    shared = {"size": 10**6, "digest": "d", "id": "F1", "message": "1.1", "url": "https://a.example/" + "x" * 180}
    files = tuple(File(name=f"{number}{name}", **shared) for number in range(count))
    links = (("x" * 60, "https://a.example/" + "x" * 210),) * count
    _, blocks = content_of(drawing.card(replace(request, files=files, links=links, channel="C1")))
    assert "Open the file" in str(blocks)
