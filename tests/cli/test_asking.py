"""`sayso ask` and `sayso run`, as real processes."""

import asyncio
import fcntl
import json
import os
import pty
import shlex
import signal
import socket
import subprocess
import sys
import termios
from contextlib import AsyncExitStack

import pytest

from sayso.bot.api import requests
from sayso.gate.errors import Unavailable
from tests.cli.terminal import SECRET, environment, finish, serve_clients, started
from tests.support import cards, closed, code, free_port, next_card, reply


@pytest.fixture
async def bot(bots, monkeypatch):
    return await serve_clients(bots, monkeypatch)


@pytest.fixture
async def sayso(bot):
    """Starts the command. `exec`, so that signals go to it and not to a shell."""
    async with AsyncExitStack() as stack:
        yield lambda *words, **options: stack.enter_async_context(started(f"exec sayso {shlex.join(words)}", **options))


@pytest.fixture
def stalled_names(monkeypatch):
    """The server never gives a name. Set once it has been asked for one."""
    asked = asyncio.Event()

    visible = requests._visible

    async def stall(call, id):
        if "/names/" not in call.http.path:
            return await visible(call, id)
        asked.set()
        await asyncio.sleep(2)
        raise Unavailable("Slack is slow.")

    monkeypatch.setattr(requests, "_visible", stall)
    return asked


async def card_of(slack):
    await slack.until(lambda: cards(slack), timeout=60)  # a process can be slow to start
    return await next_card(slack)


def python(program):
    return "--", sys.executable, "-c", program


async def test_ask_shows_the_code_time_and_link_and_exits_0_on_a_yes(sayso, slack, bot):
    options = "--channel", "#deploys", "--timeout", "30 MIN", "--approvers", "UBOB, carol@example.com", "--json"
    process = await sayso("ask", "Ship it", "--arg", "q=a=b", "--args", '{"n": 2}', *options)
    card = await card_of(slack)
    first, second = (await process.stderr.readline()).decode(), (await process.stderr.readline()).decode()
    assert f"Waiting for {code(card)}" in first
    assert "30m 00s left" in first or "29m" in first
    assert f"/archives/CDEPLOYS/p{card.ts.replace('.', '')}" in second
    assert bot.gate.pending()[0].args == {"n": 2, "q": "a=b"}
    await reply(slack, "UCAROL", card, "yes")
    done = await finish(process)
    assert (done.status, json.loads(done.out)["granted"], done.err) == (0, True, "sayso: Approved by Carol (UCAROL).\n")


async def test_a_no_exits_10_and_its_reason_cannot_drive_the_terminal(sayso, slack, tmp_path):
    process = await sayso("run", "touch", str(tmp_path / "ran"))
    await reply(slack, "UALICE", await card_of(slack), "no, later\x1b]0;x\x07\u202e")
    done = await finish(process)
    assert (done.status, done.out, (tmp_path / "ran").exists()) == (10, "", False)
    assert done.err.endswith("Denied by Alice (UALICE): later\\x1b]0;x\\x07\\u202e\n")


async def test_a_name_that_is_slow_to_come_gives_way_to_the_id(sayso, slack, stalled_names):
    process = await sayso("run", "true")
    await reply(slack, "UALICE", await card_of(slack), "yes")
    done = await finish(process)
    assert (done.status, done.err.splitlines()[-1]) == (0, "sayso: Approved by UALICE.")


async def test_a_signal_between_the_yes_and_the_start_runs_nothing(sayso, slack, bot, stalled_names, tmp_path):
    process = await sayso("run", "touch", str(tmp_path / "ran"))
    await reply(slack, "UALICE", await card_of(slack), "yes")
    await stalled_names.wait()
    process.send_signal(signal.SIGINT)
    assert ((await finish(process)).status, (tmp_path / "ran").exists()) == (12, False)
    assert [each.run for each in await bot.service.store.page(limit=2)] == ["unused"]


async def test_a_signal_after_a_no_leaves_it_a_no(sayso, slack, stalled_names):
    process = await sayso("ask", "Ship it")
    await reply(slack, "UALICE", await card_of(slack), "no, not today")
    await stalled_names.wait()
    process.send_signal(signal.SIGINT)
    done = await finish(process)
    assert (done.status, done.err.splitlines()[-1]) == (10, "sayso: Denied by UALICE: not today")


async def test_expiry_and_failures_have_their_own_exit_codes(sayso):
    async def run(*words, **options):
        return await finish(await sayso(*words, **options))

    away = {"SAYSO_URL": f"http://127.0.0.1:{free_port()}"}
    expected = {
        run("ask", "x", "--timeout", "1s"): (11, "Expired"),
        run("ask", "x", "--channel", "#locked"): (13, "invite"),
        run("ask", "x", "--patience", "1s", env=away): (13, "Cannot reach"),
        run("ask", "x", "--timeout", "30"): (2, "Give a unit"),
        run("ask", "x", "--approvers", ""): (2, "names nobody"),
        run("ask", "x", "--choice", "a", "--choice", "A"): (2, "must differ"),
        run("run", "echo hi | wc"): (127, "no shell"),
    }
    for done, (status, cause) in zip(await asyncio.gather(*expected), expected.values(), strict=True):
        assert (done.status, done.out, cause in done.err) == (status, "", True), done


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_withdraws_the_request_and_exits_12(sayso, slack, bot, number):
    process = await sayso("ask", "x")
    card = await card_of(slack)
    process.send_signal(number)
    done = await finish(process)
    assert (done.status, bot.gate.pending(), "Traceback" in done.err) == (12, [], False)
    await closed(slack, card, "Cancelled")


async def test_the_card_of_a_killed_asker_closes_when_its_lease_ends(sayso, slack):
    process = await sayso("ask", "x", "--lease", "2s")
    card = await card_of(slack)
    process.kill()
    await closed(slack, card, "stopped renewing its lease")


@pytest.mark.parametrize(
    ("options", "typed", "printed"),
    [(["--question"], "two\nlines", "two\nlines\n"), (["--choice", "EU", "--choice", "US"], "us", "US\n")],
)
async def test_a_question_prints_only_its_answer(sayso, slack, options, typed, printed):
    process = await sayso("ask", *options, "Where?")
    await reply(slack, "UALICE", await card_of(slack), typed)
    done = await finish(process)
    assert (done.status, done.out) == (0, printed)


async def test_a_terminal_gets_a_countdown(sayso, slack):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as stderr:  # noqa: ASYNC230
        await sayso("ask", "x", stderr=stderr)
        card, shown = await card_of(slack), bytearray()
        await slack.until(lambda: shown.extend(screen.read(4096) or b"") or f"{code(card)}: 14m 5".encode() in shown)


async def test_run_shows_the_exact_command_and_leaves_its_streams_and_status_alone(sayso, slack, bot, tmp_path):
    program = "import os, sys; print(sys.argv[1:], input(), os.environ['SAYSO_TOKEN']); sys.exit(3)"
    command = [*python(program)[1:], "$HOME; *", "--json", ""]
    process = await sayso("run", "--json", *command, cwd=tmp_path)
    process.stdin.write(b"typed early\n")
    card = await card_of(slack)
    where = {"program": sys.executable, "host": socket.gethostname(), "folder": str(tmp_path)}
    assert bot.gate.pending()[0].args == {"command": command, **where}
    await reply(slack, "UALICE", card, "yes")
    done = await finish(process)
    assert (done.status, done.out) == (3, f"['$HOME; *', '--json', ''] typed early {SECRET}\n")
    assert json.loads(done.err.splitlines()[-1])["by"] == "UALICE"
    await closed(slack, card, "exit status 3")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_run_forwards_a_signal_and_reports_it(sayso, slack, number):
    # Python's own handler would miss a SIGINT that came just as the sleep began.
    program = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_DFL); print(flush=True); time.sleep(60)"
    process = await sayso("run", *python(program))
    await reply(slack, "UALICE", card := await card_of(slack), "yes")
    await process.stdout.readline()
    process.send_signal(number)
    assert (await finish(process)).status == 128 + number
    await closed(slack, card, f"killed by signal {number.value}")


async def test_ctrl_c_at_a_terminal_reaches_the_command_once(sayso, slack):
    # The command leaves the terminal's process group, so any SIGINT that it gets is a second one, from Sayso.
    program = """
import os, signal
os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGUSR1})
print(flush=True)
print(signal.Signals(signal.sigtimedwait({signal.SIGINT, signal.SIGUSR1}, 30).si_signo).name)
"""
    ours, theirs = pty.openpty()
    with open(ours, "wb"), open(theirs, "rb") as stdin:  # noqa: ASYNC230
        control = {"stdin": stdin, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
        process = await sayso("run", *python(program), **control)
        await reply(slack, "UALICE", card := await card_of(slack), "yes")
        await process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)  # what the terminal does on Ctrl-C
        process.send_signal(signal.SIGUSR1)
        assert (await finish(process, None))[:2] == (0, "SIGUSR1\n")
    await closed(slack, card, "succeeded")


async def test_run_starts_the_file_that_was_shown_whatever_appears_on_the_path(sayso, slack, tmp_path):
    process = await sayso("run", "echo", "real", env={"PATH": f"{tmp_path}:{environment()['PATH']}"})
    card = await card_of(slack)
    (tmp_path / "echo").write_text("#!/bin/sh\necho other\n")
    (tmp_path / "echo").chmod(0o755)
    await reply(slack, "UALICE", card, "yes")
    assert (await finish(process)).out == "real\n"


def test_help_loads_no_client():
    program = (
        "import sys; from sayso.cli import sayso; sayso(['ask', '-h'], standalone_mode=False); print(*sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "--timeout" in printed
    assert not {"aiohttp", "slack_bolt", "asyncio"} & set(printed)


def test_the_commands_that_call_the_server_load_nothing_slow():
    program = "import sys, sayso.cli.wait, sayso.cli.hook.request, sayso.cli.audit; print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "sayso.client" in printed
    assert not {"aiohttp", "yarl", "urllib.request", "slack_sdk", "sayso.gate.gate", "regex"} & set(printed)
    assert "sayso.gate.commands.line" not in printed
