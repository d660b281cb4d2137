"""Steps that the tests of policy, meetings, Home and the audit trail share."""

from datetime import UTC, datetime

from tests.support import quiet


async def rule(slack, *commands):
    for words in commands:
        assert "is now" in await slack.command("UALICE", "COPS", f"set {words}")


async def speak(http, speaker, text, meeting="standup", at=None, **fields):
    body = {"speaker": speaker, "text": text, "spoken_at": (at or datetime.now(UTC)).isoformat(), "final": True}
    return await http.post(f"/v1/meetings/{meeting}/utterances", body | fields, who="bridge")


async def at_rest(slack, bot):
    await quiet(slack, bot)
    await slack.until(lambda: bot.service.home.idle)


async def open_home(slack, bot, user):
    await slack.open_home(user)
    await at_rest(slack, bot)
    return slack.home(user)


async def events(bot, kind):
    return [event for event in await bot.service.store.log.page() if event.kind == kind]
