"""Links, attachments, secrets and pins, at the gate."""

import asyncio
import gc
import json
import os
import shlex
import tracemalloc
from datetime import timedelta
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso import Refused, open_gate
from sayso.bot.housekeeping import tidy
from sayso.gate.asking import make_ask
from sayso.gate.clock import now
from sayso.gate.errors import KeyInUse
from sayso.gate.evidence import MAX_ATTACHED_BYTES, clean_links
from sayso.gate.masking.declared import Secrets, without_secrets
from sayso.storage.pruning import apply_retention
from tests.gate.support import submit, until
from tests.support import moving_clock


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(
            ({"links": {"PR": url}}, "http")
            for url in (
                *("javascript:alert(1)", "ftp://a.example", "a.example/7", "https://", "https://a.example:x"),
                *(
                    "https://a b.example",
                    "https://a.example/\n|x",
                    "https://%61.example",
                    "https://a.example\\.b.example",
                ),
            )
        ),
        ({"links": {"PR": "https://github.com@evil.example/"}}, "before its host"),
        ({"links": {"PR": "https://evil.example\\@github.com/"}}, "before its host"),
        ({"links": {" ": "https://a.example"}}, "label"),
        ({"links": {str(n): "https://a.example" for n in range(11)}}, "10 links"),
        ({"links": {str(n): "https://a.example/" + "x" * 1000 for n in range(3)}}, "3,000"),
        ({"attachments": {str(n): "x" for n in range(11)}}, "10 attachments"),
        ({"attachments": {"a": "x" * MAX_ATTACHED_BYTES, "b": "x"}}, "10 MiB"),
        ({"attachments": {"a": "é" * (MAX_ATTACHED_BYTES // 2 + 1)}}, "10 MiB"),
        ({"attachments": {"plan.out": b"PK\x03\x04\x14\x00\x08\x00"}}, "binary"),
        ({"attachments": {"a.png": b"\x89PNG\r\n\x1a\n"}}, "binary"),
        ({"attachments": {"a\nb": "x"}}, "name"),
        ({"attachments": ["plan.txt"]}, "maps each name"),
        ({"secret": ["pasword"]}, "not one of the arguments"),
        ({"secret": ["env"], "editable": ["env"]}, "both"),
        ({"pins": [__file__]}, "waits for"),
    ],
)
def test_bad_evidence_is_refused_with_its_cause(options, cause):
    with pytest.raises(Refused, match=cause):
        make_ask(options, tool="t", args={"env": "prod"})


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        (" HTTPS://GitHub.com/a/B?c=d#e ", "https://github.com/a/B?c=d#e"),
        ("https://g\N{CYRILLIC SMALL LETTER BYELORUSSIAN-UKRAINIAN I}thub.com/", "https://xn--gthub-n2e.com/"),
        ("https://a.example/x|Approve><!channel> é", "https://a.example/x%7CApprove%3E%3C!channel%3E%20%C3%A9"),
        ("http://[::1]:8080/@a%20b", "http://[::1]:8080/@a%20b"),
    ],
)
def test_a_link_reads_in_only_one_way(typed, clean):
    assert clean_links({"PR": typed}) == (("PR", clean),)


@given(st.text("QZJ 7'\"\\/&é\n", min_size=4, max_size=12).filter(lambda text: len(text.strip()) >= 4))
def test_a_secret_is_hidden_however_it_is_quoted(value):
    secrets = Secrets.of({"a": {"b": [value.strip()]}}, ["a"])
    for how in (str, repr, json.dumps, quote, shlex.quote):
        hidden = secrets.hide(f"x {how(value.strip())} y")
        assert set(hidden.replace("[masked]", "")) <= set("xy '\"")
        assert secrets.hide(hidden) == hidden


@pytest.mark.parametrize("margin", ["+", "-", " ", "+    ", "      "])
async def test_a_private_key_is_masked_in_a_diff_or_an_indented_block(gate, margin):
    lines = (
        "-----BEGIN PRIVATE KEY-----",
        "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC",
        "BKcwggSjAgEAAoIBAQC7==",
        "-----END PRIVATE KEY-----",
    )
    request = await submit(gate, attachments={"a": "".join(f"{margin}{line}\n" for line in lines)})
    assert await gate.attachment(request.id, "a") == f"{margin}{lines[0]}[masked]\n{margin}{lines[-1]}\n"


def test_a_short_secret_is_hidden_where_it_stands_alone_and_a_cut_one_at_the_end():
    args = {"pin": 42, "n": 42, "m": 1420, "text": "pin=42, 1420", "by": {"42": 1, "[masked]": 2}}
    shown = {"pin": "[masked]", "n": "[masked]", "m": 1420, "text": "pin=[masked], 1420"}
    assert without_secrets(args, ["pin"]) == shown | {"by": {"[masked]": 1, "[masked]'": 2}}
    assert Secrets(["opensesame"]).hide_in_cut("x" * 3994 + "opense").endswith("x[masked]")


async def test_a_key_stands_for_the_evidence_too(gate):
    options = {"key": "k", "attachments": {"a": "one"}, "links": {"PR": "https://a.example"}, "approvers": ["U1"]}
    first = await gate.submit("t", {"a": "b"}, **options)
    assert (await gate.submit("t", {"a": "b"}, **options)).id == first.id
    for other in ({"attachments": {"a": "two"}}, {"links": {"PR": "https://b.example"}}, {"secret": ["a"]}):
        with pytest.raises(KeyInUse):
            await gate.submit("t", {"a": "b"}, **options | other)
    with moving_clock() as clock:  # the repeats stored their attachments too
        clock.tick(3601)
        await tidy(gate._store, gate)
    assert list(await gate._store.driver.fetch("SELECT request FROM attachments")) == [(first.id,)]


async def test_attachments_are_stored_whole_outside_memory_until_retention(database):
    async with open_gate(database) as gate:
        tracemalloc.start()
        text = os.urandom(500_000).hex()
        asking = asyncio.create_task(gate.ask("t", attachments={"a": text, "same": text}, approvers=["U1"]))
        await until(gate.pending)
        await gate._store.writer.write([])
        gc.collect()
        kept, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert kept < len(text) + 300_000  # the caller's own text, and no copy
        [request], waiting = gate.pending(), await submit(gate, attachments={"b": "still needed"})
        assert await gate.attachment(request.id, "same") == text
        assert await gate.decide(request.id, "yes", by="U1") == "ok"  # with no Slack, nothing is waited for
        assert await asking
        await apply_retention(gate._store.driver, gate._store.writer, now() + timedelta(days=1))
        assert list(await gate._store.driver.fetch("SELECT request FROM attachments")) == [(waiting.id,)]


@pytest.mark.parametrize("changes", [False, True])
async def test_a_yes_covers_a_pinned_file_only_as_it_was(gate, tmp_path, changes):
    (plan := tmp_path / "plan.out").write_text("shown")
    asking = asyncio.create_task(gate.ask("apply", pins=[plan], approvers=["U1"]))
    await until(gate.pending)
    [request] = gate.pending()
    assert str(plan) in request.args_json
    plan.write_text("other" if changes else "shown")
    await gate.decide(request.id, "yes", by="U1")
    assert (bool(await asking), (await gate.get(request.id)).run) == (not changes, "unused" if changes else "started")
    with pytest.raises(Refused, match="not a regular file"):
        await gate.ask("apply", pins=[tmp_path / "none"])
