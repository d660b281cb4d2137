"""Every view of a request names the rule or grant that decided it, and its terms, and credits no person with that."""

import csv
import io
import json
import logging

from sayso.gate.clock import now
from sayso.gate.policy.rules import Rule
from sayso.gate.request import Act
from tests.api.support import secret
from tests.cli.terminal import run
from tests.gate.support import put_rules
from tests.support import next_card, quiet
from tests.team.support import rule

SMALL = "allow tool:refund when args.amount < 100"
LEAK = 'deny tool:login when args.url == "https://bob:[masked]@example.com"'
IN_FORCE = ["set approvers @UCAROL", "set timeout 1 hour"]


async def test_the_trail_the_views_and_the_log_explain_each_decision(slack, bot, http, shell, caplog):
    caplog.set_level(logging.INFO, "sayso.events")
    await rule(slack, "approvers carol", "timeout 1h")
    url = "https://bob:hunter2@example.com"
    await put_rules(
        bot.gate,
        Rule("allow", tool="refund", when="args.amount < 100"),
        Rule("deny", tool="login", when=f'args.url == "{url}"'),
    )

    async def ask(tool, **args):
        return (await http.ask(tool=tool, args=args, thread="job")).rpartition("/")[2]

    giving = await ask("deploy")
    await next_card(slack)
    await quiet(slack, bot)
    await bot.gate.decide(giving, "yes", by="UCAROL", grant_s=600)
    granted, allowed, denied = await ask("deploy"), await ask("refund", amount=5), await ask("login", url=url)
    unsure = await ask("refund")
    await bot.gate.revoke(giving, act=Act("UALICE", now(), "typed"))

    commands = [f"audit --format {form}" for form in ("json", "csv", "table")]
    commands += ["list", *(f"show {id}" for id in (giving, granted, denied))]
    done = await run("; echo ===; ".join(f"sayso {each}" for each in commands), env={"SAYSO_TOKEN": secret("auditor")})
    as_json, as_csv, table, listed, *shown = done.out.split("===\n")
    assert "hunter2" not in done.out + caplog.text

    entries = {each["request"]: each for each in json.loads(as_json)}
    facts = "decided_by", "decided_by_rules", "under_grants", "granted_by_name"
    assert [[entries[id][name] for name in facts] for id in (giving, granted, allowed, denied)] == [
        [["UCAROL"], [], [], None],
        [[], [], [giving], "carol"],
        [[], [SMALL], [], None],
        [[], [LEAK], [], None],
    ]
    terms = [entries[unsure][name] for name in ("approvers", "quorum", "self_approval", "timeout_s")]
    assert (terms, sorted(entries[unsure]["rules_in_force"])) == ([["UCAROL"], 1, True, 3600], IN_FORCE)
    assert SMALL in entries[unsure]["why_asked"][0]
    assert [entries[giving]["grant"][name] for name in ("by", "revoked", "revoked_by")] == ["UCAROL", True, "UALICE"]
    for id in giving, granted, allowed, denied, unsure:
        view = (await http.get(f"/v1/requests/{id}")).json
        same = "decided_by_rules", "under_grants", "grant", "rules_in_force", "why_asked", "self_approval", "timeout_s"
        assert [view[name] for name in same] == [entries[id][name] for name in same]

    rows = {each["request"]: each for each in csv.DictReader(io.StringIO(as_csv))}
    assert (json.loads(rows[allowed]["decided_by_rules"]), rows[allowed]["quorum"]) == ([SMALL], "1")
    assert json.loads(rows[giving]["grant"]) == entries[giving]["grant"]

    table, listed, *shown = (" ".join(each.split()) for each in (table, listed, *shown))
    for words in "approved carol's grant grant", "approved - rule", "granted carol", "revoked alice", "under: set time":
        assert words in table
    assert table.count("approved carol ") == 1
    for words in "approved under a grant", "approved by a rule", "denied by a rule":
        assert words in listed
    assert "Gave a grant from Carol (UCAROL), revoked 20" in shown[0]
    assert f"Under grant given with request {giving} Reason Approved under Carol's grant" in shown[1]
    assert "(not asked) Timeout 1h 00m Rule in force set " in shown[2]
    assert f"Decided by rule {LEAK}" in shown[2]
    assert f"cause=rule why=Allowed by the rule: {SMALL}" in caplog.text
