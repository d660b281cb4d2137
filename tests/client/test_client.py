"""The client against a real server."""

import asyncio
import subprocess
import sys

import pytest

from sayso import Client, Denied, Refused, SaysoError
from sayso.bot.api import views
from sayso.client import connections, remote_ask
from sayso.gate import masking
from sayso.settings import config_file
from tests.api.support import ENV, Http, secret
from tests.gate.support import set_rules
from tests.support import cards, closed, free_port, kill, moving_clock, next_card, reply


@pytest.fixture
def client(bot):
    return Client(bot.url, secret("ci"))


async def test_a_yes_is_true_and_a_no_is_false_with_its_reason(client, bots, slack):
    for count, (text, expected) in enumerate({"yes": (True, None), "no, use staging": (False, "use staging")}.items()):
        asking = bots.spawn(client.ask("deploy", {"env": "prod"}))
        await reply(slack, "UALICE", await next_card(slack, count), text)
        decision = await asking
        assert (bool(decision), decision.reason, decision.by) == (*expected, "UALICE")


async def test_an_ask_takes_one_connection_and_only_on_submit_is_sent_the_arguments(bot, bots, slack, monkeypatch):
    opened, masked, seen, connect, mask = [], [], [], connections._connect, views.shown_args
    monkeypatch.setattr(connections, "_connect", lambda server: opened.append(server) or connect(server))
    monkeypatch.setattr(views, "shown_args", lambda request: masked.append(request) or mask(request))
    for count, on_submit in enumerate((None, seen.append)):
        client = Client(bot.url, secret("ci"), on_submit=on_submit)
        asking = bots.spawn(client.ask("deploy", {"password": "hunter2"}))
        await reply(slack, "UALICE", await next_card(slack, count), "yes")
        await client.report((await asking).id, True)
        assert (len(opened), len(masked)) == (2 * (count + 1), count)  # the report takes the second
    assert seen[0].args == {"password": "[masked]"}


async def test_the_arguments_are_masked_once_for_the_card_its_title_and_the_replies(client, bots, slack, monkeypatch):
    masked, mask = [], masking.mask_args
    monkeypatch.setattr(masking, "mask_args", lambda args: masked.append(args) or mask(args))
    asking = bots.spawn(client.ask("deploy", {"masked": "once", "password": "hunter2"}))
    await reply(slack, "UALICE", await next_card(slack), "yes")
    assert (await client.get((await asking).id)).args == {"masked": "once", "password": "[masked]"}
    assert len(masked) == 1


async def test_approved_reports_how_the_block_went(client, bots, slack):
    async def deploy():
        async with client as sayso, sayso.approved("deploy"):
            raise OSError("PRIVATE")

    deploying = bots.spawn(deploy())
    await reply(slack, "UALICE", card := await next_card(slack), "yes")
    with pytest.raises(OSError, match="PRIVATE"):
        await deploying
    await closed(slack, card, "OSError")
    assert "PRIVATE" not in card.text_content
    deploying = bots.spawn(deploy())
    await reply(slack, "UALICE", await next_card(slack, 1), "no")
    with pytest.raises(Denied, match="said no"):
        await deploying


async def test_a_question_gets_its_answer_or_expires_with_none(client, bots, slack):
    asking = bots.spawn(client.question("Where?", ["EU", "US"]))
    await slack.click("UALICE", await next_card(slack), "US")
    assert (await asking).answer == "US"
    asking = bots.spawn(client.question("Why?", timeout=5))
    await next_card(slack, 1)
    with moving_clock() as clock:
        clock.tick(6)
        decision = await asking
    assert (bool(decision), decision.cause, decision.answer) == (False, "expired", None)


async def test_the_lease_is_kept_for_longer_than_it_lasts(bot, bots, slack, monkeypatch):
    polls, poll = [], bot.gate.poll
    monkeypatch.setattr(bot.gate, "poll", lambda *given: polls.append(given) or poll(*given))
    asking = bots.spawn(Client(bot.url, secret("ci"), lease=1.5).ask("deploy"))
    await slack.until(lambda: len(polls) > 4)
    await reply(slack, "UALICE", await next_card(slack), "yes")
    assert await asking


async def test_the_lease_is_kept_while_an_edit_that_a_rule_allowed_runs(bot, bots, slack, monkeypatch):
    await set_rules(bot.gate, "allow tool:refund when args.amount < 100")
    polls, poll = [], bot.gate.poll
    monkeypatch.setattr(bot.gate, "poll", lambda *given: polls.append(given) or poll(*given))

    async def refund():
        async with Client(bot.url, secret("ci"), lease=1).approved(
            "refund", {"amount": 500}, editable=["amount"]
        ) as yes:
            polls.clear()
            await slack.until(lambda: polls or not bot.gate.peek(yes.id))
            return (await bot.gate.get(yes.id)).lost_touch

    running = bots.spawn(refund())
    [request] = await slack.until(lambda: [each for each in bot.gate.pending() if each.card])
    await bot.gate.edit(request.id, {"amount": 50}, by="UALICE")
    assert await running is False


async def test_two_callers_with_one_key_get_one_approval(client, bot, bots, slack):
    callers = [bots.spawn(client.ask("deploy", key="release-7")) for _ in range(2)]
    await reply(slack, "UALICE", await next_card(slack), "yes")
    loser, winner = sorted(await asyncio.gather(*callers), key=bool)
    assert (bool(loser), bool(winner), len(cards(slack))) == (False, True, 1)
    assert "another caller" in loser.reason


@pytest.mark.parametrize("cancellations", [1, 2])
async def test_cancelling_withdraws_the_request(client, bot, bots, slack, cancellations):
    async with client:
        asking = bots.spawn(client.ask("deploy"))
        card = await next_card(slack)
        for _ in range(cancellations):
            asking.cancel()
            await asyncio.sleep(0)
        with pytest.raises(asyncio.CancelledError):
            await asking
    assert bot.gate.pending() == []
    await closed(slack, card, "Cancelled")


async def test_cancelling_while_the_request_is_being_stored_withdraws_it(client, bots, slack):
    hold = slack.hold("users.info")
    asking = bots.spawn(client.ask("deploy", approvers=["UBOB"]))
    await hold.reached()
    asking.cancel()
    hold.release()
    with pytest.raises(asyncio.CancelledError):
        await asking
    assert [each.cause for each in (await client.page()).requests] == ["cancelled"]


async def test_a_grant_that_was_never_heard_is_handed_back(client, bot, bots, slack):
    asking = bots.spawn(client.ask("deploy"))
    await slack.until(lambda: bot.gate.statistics().waiters)
    [request] = bot.gate.pending()
    with bot.service.store.log.listening(lambda event: event.kind == "collected" and asking.cancel()):
        await bot.gate.decide(request.id, "yes", by="UALICE")
        with pytest.raises(asyncio.CancelledError):
            await asking
    assert (await client.get(request.id)).run == "unused"


async def test_a_killed_server_comes_back_and_an_answer_typed_meanwhile_counts(bots, slack):
    server, url = await bots.serve(env=ENV), f"http://127.0.0.1:{bots.port}"
    asking = bots.spawn(Client(url, secret("ci"), lease=5, patience=1).ask("deploy"))
    card = await next_card(slack)
    await kill(server)
    await reply(slack, "UALICE", card, "yes", deliver=False)
    await bots.serve(env=ENV)
    assert await asking
    assert len((await Http(url).get("/v1/requests")).json["requests"]) == len(cards(slack)) == 1


@pytest.mark.parametrize("endless", [False, True])
async def test_a_server_that_stays_away_is_given_up_on(client, bot, bots, slack, monkeypatch, endless):
    monkeypatch.setattr(remote_ask, "NO_DEADLINE_S" if endless else "MARGIN_S", 0.1)
    monkeypatch.setattr(remote_ask, "FINAL_CALL_S", 0.1)
    if endless:
        await slack.command("UALICE", "COPS", "set timeout never")
    asking = bots.spawn(client.ask("deploy", timeout=None if endless else 2))
    await next_card(slack)
    await bots.stop(bot)
    decision = await asyncio.wait_for(asking, 20)
    assert (bool(decision), decision.cause, bool(decision.id)) == (False, "undeliverable", True)
    assert "Cannot reach Sayso" in decision.reason


async def test_every_failure_is_a_denial_that_says_why(bot):
    good = secret("ci")
    for url, token, options, cause in [
        (f"http://127.0.0.1:{free_port()}", good, {}, "connection refused"),
        ("127.0.0.1:8470", good, {}, "SAYSO_URL"),
        (bot.url, "", {}, "SAYSO_TOKEN"),
        (bot.url, "a\nb", {}, "stray"),
        (bot.url, "wrong", {}, "token is missing or wrong"),
        (bot.url, secret("auditor"), {}, "role ask"),
        (bot.url, good, {"approvers": ["nobody@example.com"]}, "nobody@example.com"),
        (bot.url, good, {"channel": "#locked"}, "invite @"),
        (bot.url, good, {"args": {"amount": float("nan")}}, "not JSON"),
    ]:
        decision = await Client(url, token, patience=0.1).ask("deploy", **options)
        assert (bool(decision), decision.status, decision.cause) == (False, "denied", "undeliverable")
        assert cause in decision.reason


async def test_a_failing_on_submit_denies_and_withdraws(bot):
    decision = await Client(bot.url, secret("ci"), on_submit=lambda view: {}[view.tool]).ask("deploy")
    assert (bool(decision), decision.reason) == (False, "Asking failed: KeyError('deploy')")
    assert (await bot.gate.get(decision.id)).cause == "cancelled"


async def test_ask_sync_works_in_a_thread_and_refuses_to_freeze_a_loop(client, bots, slack):
    with pytest.raises(SaysoError, match="freeze"):
        client.ask_sync("deploy")
    async with client:
        asking = bots.spawn(asyncio.to_thread(client.ask_sync, "deploy"))
        await reply(slack, "UALICE", await next_card(slack), "yes")
        assert await asking


async def test_settings_come_from_the_config_file_and_never_the_working_folder(bot, tmp_path, monkeypatch):
    config_file().parent.mkdir(parents=True)
    config_file().write_text(f"SAYSO_URL={bot.url}\nSAYSO_TOKEN={secret('ci')}\n")
    (tmp_path / ".env").write_text("SAYSO_TOKEN=wrong\n")
    monkeypatch.chdir(tmp_path)
    assert (await Client().page()).requests == []


@pytest.mark.parametrize("options", [{"lease": 0}, {"lease": 3601}, {"patience": -1}])
def test_an_impossible_lease_or_patience_is_refused_at_once(options):
    with pytest.raises(Refused, match=next(iter(options))):
        Client(**options)


def test_the_client_loads_neither_bolt_nor_the_server():
    program = "import sayso, sys; sayso.Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "sayso.client" in loaded
    assert not [name for name in loaded if name.startswith(("slack", "sayso.bot", "sayso.storage", "sqlite3"))]
