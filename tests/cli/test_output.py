"""`sayso run --output`."""

import asyncio
import os
import pty
import shlex
import sys

import pytest

from sayso.cli.output.tail import known_secrets, tail
from tests.cli.terminal import finish, serve_clients, started
from tests.support import cards, quiet, reply

KEY = "".join(f"  MIIEvQIBADANBgkqhkiG9w0BAQEFAASC{n:04}\n" for n in range(50))


@pytest.mark.parametrize(
    ("printed", "is_cut", "posted"),
    [
        (b"\x1b[31mError\x1b[0m: no\r\n\x1b]0;title\x07done\n", False, "Error: no\ndone"),
        (b"10%\r50%\r\x1b[K100%\nok|\b/\b\n", False, "100%\nok"),
        (b"a 1\nb 1\n\x1b[2Aa 2\nb 2\n", False, "a 2\nb 2"),
        (b"start\n" + bytes(range(256)) * 9 + b"\nthe end\n", False, "start\n[binary output]\nthe end"),
        (b"caf\xe9\n", False, "caf\ufffd"),
        (b"word=hunter2aa\nok\n", True, "…\nok"),
        (b"password=\x1b[1mhunter2aa\n", False, "password=[masked]"),
        (f"{KEY}-----END PRIVATE KEY-----\nok".encode(), True, "…\n[masked]-----END PRIVATE KEY-----\nok"),
        (f"-----BEGIN PRIVATE KEY-----\n{KEY}".encode(), False, "-----BEGIN PRIVATE KEY-----[masked]"),
        (b"password=" + b"a1" * 3000, False, "password=[masked]"),
        (b"\n\n", False, ""),
    ],
    ids=range(11),
)
def test_the_tail_is_what_a_terminal_would_show_without_secrets(printed, is_cut, posted):
    assert tail(printed, is_cut=is_cut) == posted


def test_a_secret_that_the_command_was_given_is_masked_even_alone():
    secrets = known_secrets(["mysql", "-phunter2aa"], {"DB_PASSWORD": "tr0ub4dor", "HOME": "/home/bob"})
    assert tail(b"hunter2aa tr0ub4dor /home/bob", is_cut=False, secrets=secrets) == "[masked] [masked] /home/bob"


async def test_the_caller_gets_all_the_output_and_the_thread_its_end(slack, bots, monkeypatch):
    bot = await serve_clients(bots, monkeypatch)

    def line(*command):
        return f"exec sayso run --output --requester UBOB -- {shlex.join(command)}"

    async def approve(number):
        await slack.until(lambda: cards(slack)[number:], timeout=60)
        await reply(slack, "UALICE", card := cards(slack)[number], "yes")
        return card

    async with started(line("sh", "-c", "seq 200000; echo oops >&2; exit 3")) as process:
        card = await approve(0)
        result = await finish(process)
    await quiet(slack, bot)
    assert (result.status, result.out.split()) == (3, [str(n) for n in range(1, 200_001)])
    assert result.err.endswith("oops\n")
    [notice] = [each for each in card.replies if each.user == "UBOT"]
    assert (notice.notified, "*Failed*" in card.text) == ({"UBOB"}, True)
    assert ("\n199999\n" in notice.text_content, "\n199900\n" in notice.text_content) == (True, False)

    # In a terminal it is live, a signal still reaches the command, and what that leaves running is not waited for.
    ours, theirs = pty.openpty()
    program = "import os, signal; print('tty', os.isatty(1)); os.fork(); signal.pause()"
    async with started(line(sys.executable, "-c", program), stdout=theirs) as process:
        card = await approve(1)
        assert b"tty" in await asyncio.wait_for(asyncio.to_thread(os.read, ours, 100), 30)
        process.terminate()
        await slack.until(lambda: process.returncode is not None)
        assert process.returncode == 143
    os.close(ours), os.close(theirs)
    await quiet(slack, bot)
    assert ("tty" in card.replies[-1].text_content, "*Outcome unknown*" in card.text) == (True, True)
