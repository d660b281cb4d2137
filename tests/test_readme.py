"""The README's examples, run as written."""

from tests.cli.terminal import finish, serve_clients, started
from tests.docs import examples
from tests.support import closed, next_card, reply, said


def python(number):
    names = {}
    exec(examples("README.md", "python")[number], names)
    return names


async def test_from_a_shell(slack, bots, monkeypatch, tmp_path):
    await serve_clients(bots, monkeypatch)
    script = tmp_path / "deploy.sh"
    script.write_text('#!/bin/sh\necho "Deploying to $1."\n')
    script.chmod(0o700)
    async with started(examples("README.md", "sh")[1], cwd=tmp_path) as process:
        await reply(slack, "UALICE", await next_card(slack), "yes")
        assert (await finish(process)).out == "Deploying to prod.\n"


async def test_from_python(slack, bots, monkeypatch, capsys):
    await serve_clients(bots, monkeypatch)
    release = bots.spawn(python(0)["release"]())
    await reply(slack, "UALICE", card := await next_card(slack), "yes")
    await release
    await closed(slack, card, "succeeded")
    assert capsys.readouterr().out == "Deploying.\n"


async def test_from_an_agent(slack, bots):
    await bots.start(python(1)["bot"])
    await slack.say("UBOB", "COPS", "<@UBOT> go")
    await reply(slack, "UALICE", await next_card(slack), "not approved, we need it")
    await said(slack, "Left alone: we need it")
