"""A pytest plugin that chooses the database engines for each test."""

import pytest

from tests.support import ENGINES

# Folders, files and single tests, under tests/. Together they run every SQL statement in storage/.
DEPEND_ON_THE_ENGINE = (
    "storage/",
    "cluster/",
    "crashes/",
    # Queries
    "api/test_access.py",
    "api/test_events.py",
    "api/test_requests.py",
    "api/test_webhooks.py::test_what_is_owed_outlasts_a_restart_and_retention",
    "cli/test_reading.py",
    "team/test_audit.py",
    "team/test_home.py",
    "team/test_retention.py",
    # Guarded writes, and values that an engine may refuse or change
    "api/test_input.py",
    "gate/test_arguments.py",
    "gate/test_deciding.py",
    "gate/test_transitions.py",
    "gate/test_evidence.py::test_attachments_are_stored_whole_outside_memory_until_retention",
    # What has to outlast a restart
    "slack/test_directory.py",
    "slack/test_main_job.py",
    "slack/test_receiving.py",
    "slack/test_serve.py",
    # Each runs a query that none of the above does
    "team/test_rules_as_code.py::test_a_dry_run_replays_what_people_refused_and_changes_nothing",
    "slack/test_cards.py::test_secrets_reach_slack_masked_and_code_stays_readable",
    "slack/test_copies.py::test_a_no_or_a_stop_beside_a_copy_stops_an_approval_that_waits",
    "slack/test_delivery.py::test_a_named_thread_keeps_a_callers_cards_together",
    "slack/test_summary.py::test_a_crash_during_its_post_leaves_one_summary_and_one_thread",
    "slack/test_summary.py::test_a_named_thread_is_one_thread_whichever_starts_it_and_its_grants_work",
    "slack/test_summary.py::test_retention_deletes_an_old_summary",
    "slack/test_grants.py::test_home_lists_and_revokes_grants_but_not_what_they_approved",
    "slack/test_known_faults.py::test_a_yes_with_nothing_ever_pending_is_an_ordinary_turn",
    "slack/test_no_before_start.py::test_a_yes_and_a_no_typed_during_downtime_start_nothing",
    "slack/test_routing.py::test_chatter_writes_nothing",
    "team/test_away.py::test_it_survives_a_restart_is_audited_and_ends",
    "team/test_huddles.py::test_a_request_for_a_live_huddle_is_in_its_chat_with_both_routes",
)
# Tests in those files that are slow or have many cases, and add no statement. `make soak` runs them on both.
ONCE_IS_ENOUGH = (
    "api/test_access.py::test_a_wrong_token_setting_stops_serve_with_one_line",
    "api/test_input.py::test_schemathesis_finds_no_server_error_and_no_reply_outside_the_document",
    "gate/test_arguments.py::test_an_unknown_option_is_refused_however_one_asks",
    "gate/test_deciding.py::test_a_malformed_decision_is_refused",
    "gate/test_deciding.py::test_bad_input_is_refused_with_its_cause",
    "gate/test_deciding.py::test_who_may_answer",
    "slack/test_serve.py::test_a_wrong_token_stops_serve_with_one_line_that_does_not_show_it",
    "team/test_audit.py::test_a_reader_that_pauses_for_longer_than_a_page_may_take_still_gets_every_page",
    "team/test_audit.py::test_the_command_follows_pages_and_stops_quietly_with_its_reader",
    "team/test_audit.py::test_times_are_read_as_people_type_them",
)


def pytest_addoption(parser):
    parser.addoption("--engine", action="append", choices=ENGINES, help="Repeat it for both. Default: sqlite.")
    parser.addoption(
        "--both-engines-where-needed",
        action="store_true",
        help="Run on both engines the tests that tests/engines.py lists.",
    )


def pytest_configure(config):
    for entry in DEPEND_ON_THE_ENGINE + ONCE_IS_ENOUGH:  # or a renamed test would leave PostgreSQL unnoticed
        file, _, test = entry.partition("::")
        path = config.rootpath / "tests" / file
        if not path.exists() or (test and f"def {test}(" not in path.read_text("utf-8")):
            raise pytest.UsageError(f"tests/engines.py lists {entry}, which does not exist.")


def names_its_engine(test):
    return any("engine" in mark.args[0] for mark in test.iter_markers("parametrize"))


def pytest_collection_modifyitems(config, items):
    """How events arrive does not depend on the engine, so `make test` tries one way on PostgreSQL."""

    def is_repeat(item):
        case = item.callspec.params if hasattr(item, "callspec") else {}
        return (case.get("engine"), case.get("transport")) == ("postgres", "http") and not names_its_engine(item)

    if config.getoption("both_engines_where_needed"):
        items[:] = [item for item in items if not is_repeat(item)]


def pytest_generate_tests(metafunc):
    """A test that needs a database runs on each `--engine`, unless it names its own."""
    if names_its_engine(metafunc.definition) or "engine" not in metafunc.fixturenames:
        return
    name = metafunc.definition.nodeid.removeprefix("tests/")
    listed = name.startswith(DEPEND_ON_THE_ENGINE) and name not in ONCE_IS_ENOUGH
    if listed and metafunc.config.getoption("both_engines_where_needed"):
        metafunc.parametrize("engine", ENGINES)
    elif engines := metafunc.config.getoption("engine"):
        metafunc.parametrize("engine", engines)
