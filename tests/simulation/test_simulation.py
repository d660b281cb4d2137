import ast
import os
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from tests.simulation.askers import OWNERS
from tests.simulation.mutants import MUTANTS
from tests.simulation.record import Broken
from tests.simulation.situations import SITUATIONS
from tests.simulation.slack import FAILURES, LIMITS
from tests.simulation.world import FAULTS, World

QUICK_SEEDS = range(6)
FURTHER_SEEDS = range(6, 150)  # until the rarest faults have happened
HERE = Path(__file__).parent


def simulate(*arguments, hash_seed):
    command = [sys.executable, "-m", "tests.simulation", *arguments]
    env = os.environ | {"PYTHONHASHSEED": hash_seed}
    return subprocess.run(command, cwd=HERE.parents[1], env=env, capture_output=True, text=True).stdout


@cache
def record_of(seed):
    return World(seed).run()


def test_each_situation_ends_well_with_every_safeguard_in_place():
    counts = sum((World(0, situation=each).run().counts for each in SITUATIONS), Counter())
    exercised = [
        *(f"approval: {each}" for each in ("stopped by a no", "over an objection", "interrupted")),
        *("turn resumed", "ran as edited", "decided: denied by a rule"),
        *(f"decided: {how}, for {each}" for how in ("allowed by a rule", "under a grant") for each in OWNERS),
        *(f"edited: {each}" for each in ("into an ask rule", "then approved by a rule", "then denied by a rule")),
        *(f"answered: for {each}" for each in OWNERS if each != "queue"),
    ]
    assert [each for each in exercised if not counts[each]] == []


def test_the_seven_promises_hold_under_every_kind_of_fault():
    counts = sum((record_of(seed).counts for seed in QUICK_SEEDS), Counter())
    exercised = [
        *(f"fault: {each}" for each in FAULTS),
        *(f"Slack fault: {each}" for each in FAILURES),
        *(f"event {each}" for each in ("dropped", "delayed", "doubled")),
        *(f"asked: {each}" for each in OWNERS),
        *(f"closed: denied ({each})" for each in ("person", "expired", "cancelled", "undeliverable")),
        *(f"approval: {each}" for each in ("succeeded", "unused")),
        *(f"answered: {each}" for each in ("by a click", "by a typed choice", "in free text")),
        *(f"worlds with rate limits: {each}" for each in LIMITS),
        *(f"Slack limited {each}" for each in ("chat.postMessage", "chat.update", "conversations.replies")),
        *(f"person: {each}" for each in ("typed yes for a while", "button yes for a while", "typed revoke")),
        *("edited: typed", "edited: form"),
        *("database write failed", "person: message changed", "person: message deleted", "message: got a reason"),
    ]
    for seed in FURTHER_SEEDS:
        if all(counts[each] for each in exercised):
            break
        counts += record_of(seed).counts
    assert [each for each in exercised if not counts[each]] == []


def failure(mutant, situation):
    with MUTANTS[mutant](), pytest.raises(Broken) as caught:
        World(0, situation=situation).run()
    return caught.value


@pytest.mark.parametrize(
    ("mutant", "situation", "promise", "complaint"),
    [
        ("route_removal", "two_cards", "promise 5", "despite"),
        ("guarded_close", "asker_leaves_at_a_yes", "promise 3", "closed twice"),
        ("collect_once", "retried_job", "promise 2", "ran twice"),
        ("timestamp_check", "yes_before_the_card", "promise 1", "no valid yes"),
        ("approver_check", "outsider", "promise 1", "no valid yes"),
        ("late_no", "second_thoughts", "promise 7", "started after"),
        ("eager_start", "unheard_no", "promise 7", "started after"),
        ("unseen_hold", "objection", "promise 7", "started over"),
        ("undecided_allows", "refunds_under_rules", "promise 1", "no rule allows it"),
        ("allow_beats_deny", "refunds_under_rules", "promise 1", "no rule allows it"),
        ("expired_grant", "grant_runs_out", "promise 1", "had expired"),
        ("revoked_grant", "grant_is_revoked", "promise 7", "was revoked"),
        ("grant_elsewhere", "grant_in_another_thread", "promise 1", "in another thread"),
        ("grant_past_a_hold", "grant_beside_a_hold", "promise 1", "past the hold"),
        ("outdated_yes", "yes_to_each_version", "promise 1", "no valid yes"),
        ("unapplied_edit", "yes_to_each_version", "promise 2", "its last card does not show"),
        ("edit_past_the_rules", "edits_under_rules", "promise 1", "after its edit"),
        ("anyone_answers", "questions_beside_an_action", "promise 1", "no permitted answer"),
        ("misplaced_answer", "questions_beside_an_action", "promise 1", "no permitted answer"),
        ("answer_approves", "questions_beside_an_action", "promise 1", "an answer to a question as a yes"),
        ("altered_answer", "questions_beside_an_action", "promise 2", "was told 'production'"),
        ("repeated_answer", "questions_beside_an_action", "promise 2", "also got as a message"),
    ],
)
def test_the_checker_catches_a_missing_safeguard(mutant, situation, promise, complaint):
    broken = failure(mutant, situation)
    assert broken.promise == promise
    assert complaint in str(broken)


@pytest.mark.slow
def test_a_seed_replays_step_for_step_in_another_process():
    first, second = (simulate("--seed", "1", "--trace", hash_seed=each) for each in "12")
    assert first.count("\n") > 1000
    assert first.splitlines() == second.splitlines()
    assert record_of(1).digest.hexdigest() in first


def test_a_failure_prints_a_command_that_replays_it():
    complaint, replay = str(failure("collect_once", "retried_job")).splitlines()
    arguments = replay.partition("tests.simulation")[2].split()
    assert complaint in simulate(*arguments, "--mutant", "collect_once", hash_seed="3")


def test_the_checker_shares_no_code_with_sayso():
    names = ("checker", "decisions", "questions", "record", "rules")
    nodes = [node for name in names for node in ast.walk(ast.parse((HERE / f"{name}.py").read_text()))]
    imported = {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    ours = {f"tests.simulation.{name}" for name in names}
    assert {each.partition(".")[0] for each in imported - ours} <= sys.stdlib_module_names
