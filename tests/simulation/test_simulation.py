import ast
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.mutants import MUTANTS
from tests.simulation.record import Broken
from tests.simulation.slack import FAILURES, LIMITS
from tests.simulation.world import FAULTS, World

QUICK_SEEDS = range(10)
FURTHER_SEEDS = range(10, 150)  # until the rarest events have happened
MUTANT_SEEDS = range(200)  # a run ends at its first complaint, which is often about another promise
# Tried first, to save the search. When the code changes and one stops working, the test is only slower.
LIKELY_SEEDS = {
    "route_removal": 1,
    "guarded_close": 6,
    "collect_once": 0,
    "timestamp_check": 0,
    "approver_check": 4,
    "late_no": 0,
    "eager_start": 2,
    "unseen_hold": 13,
    "undecided_allows": 1,
    "allow_beats_deny": 17,
    "expired_grant": 9,
    "revoked_grant": 3,
    "grant_elsewhere": 7,
    "grant_past_a_hold": 51,
    "outdated_yes": 4,
    "unapplied_edit": 16,
}
ASKERS = ("turn", "kept", "queue", "lease", "wait")
HERE = Path(__file__).parent


def simulate(*arguments, hash_seed):
    command = [sys.executable, "-m", "tests.simulation", *arguments]
    env = os.environ | {"PYTHONHASHSEED": hash_seed}
    return subprocess.run(command, cwd=HERE.parents[1], env=env, capture_output=True, text=True).stdout


def test_the_seven_promises_hold_under_every_kind_of_fault():
    counts = sum((World(seed).run().counts for seed in QUICK_SEEDS), Counter())
    exercised = [
        *(f"fault: {each}" for each in FAULTS),
        *(f"Slack fault: {each}" for each in FAILURES),
        *(f"event {each}" for each in ("dropped", "delayed", "doubled")),
        *(f"asked: {each}" for each in ASKERS),
        *(f"closed: denied ({each})" for each in ("person", "expired", "cancelled", "undeliverable")),
        *(
            f"approval: {each}"
            for each in ("succeeded", "interrupted", "unused", "stopped by a no", "over an objection")
        ),
        *(f"worlds with rate limits: {each}" for each in LIMITS),
        *(f"Slack limited {each}" for each in ("chat.postMessage", "chat.update", "conversations.replies")),
        *(f"decided: {how}, for {each}" for how in ("allowed by a rule", "under a grant") for each in ASKERS),
        *(f"person: {each}" for each in ("typed yes for a while", "button yes for a while", "typed revoke")),
        *("decided: denied by a rule", "turn resumed", "edited: typed", "edited: form", "ran as edited"),
        *("database write failed", "person: message changed", "person: message deleted", "message: got a reason"),
    ]
    for seed in FURTHER_SEEDS:
        if all(counts[each] for each in exercised):
            break
        counts += World(seed).run().counts
    assert [each for each in exercised if not counts[each]] == []


def first_failure(mutant, complaint):
    with MUTANTS[mutant]():
        for seed in sorted(MUTANT_SEEDS, key=lambda each: each != LIKELY_SEEDS.get(mutant)):
            try:
                World(seed).run()
            except Broken as broken:
                if complaint in str(broken):
                    return broken
    pytest.fail("The checker saw nothing wrong.")


@pytest.mark.parametrize(
    ("mutant", "promise", "complaint"),
    [
        ("route_removal", "promise 5", "despite"),
        ("guarded_close", "promise 3", "closed twice"),
        ("collect_once", "promise 2", "ran twice"),
        ("timestamp_check", "promise 1", "no valid yes"),
        ("approver_check", "promise 1", "no valid yes"),
        ("late_no", "promise 7", "started after"),
        ("eager_start", "promise 7", "started after"),
        ("unseen_hold", "promise 7", "started over"),
        ("undecided_allows", "promise 1", "no rule allows it"),
        ("allow_beats_deny", "promise 1", "no rule allows it"),
        ("expired_grant", "promise 1", "had expired"),
        ("revoked_grant", "promise 7", "was revoked"),
        ("grant_elsewhere", "promise 1", "in another thread"),
        ("grant_past_a_hold", "promise 1", "past the hold"),
        ("outdated_yes", "promise 1", "no valid yes"),
        ("unapplied_edit", "promise 2", "its last card does not show"),
    ],
)
def test_the_checker_catches_a_missing_safeguard(mutant, promise, complaint):
    assert first_failure(mutant, complaint).promise == promise


def test_a_seed_replays_step_for_step_in_another_process():
    first, second = (simulate("--seed", "3", "--trace", hash_seed=each) for each in "12")
    assert first.count("\n") > 1000
    assert first.splitlines() == second.splitlines()
    assert World(3).run().digest.hexdigest() in first


def test_a_failure_prints_a_command_that_replays_it():
    failure, replay = str(first_failure("collect_once", "ran twice")).splitlines()
    arguments = replay.partition("tests.simulation")[2].split()
    assert failure in simulate(*arguments, "--mutant", "collect_once", hash_seed="3")


def test_the_checker_shares_no_code_with_sayso():
    names = ("checker", "decisions", "record", "rules")
    nodes = [node for name in names for node in ast.walk(ast.parse((HERE / f"{name}.py").read_text()))]
    imported = {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    ours = {f"tests.simulation.{name}" for name in names}
    assert {each.partition(".")[0] for each in imported - ours} <= sys.stdlib_module_names
