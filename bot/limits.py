"""The bound on every wait, retry and queue in the server."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(slots=True, kw_only=True)
class Limits:
    # Slack
    call_s: float = 10  # one Web API call
    upload_s: float = 120  # sending one file
    lookup_s: float = 10  # retrying a look-up or a read
    people_cache_s: float = 30
    listing_s: float = 2  # waiting for a list of members or channels, from when its reading began
    admin_names_s: float = 600  # at start, listing members until the names in SAYSO_ADMINS are found
    ping_s: float = 10  # a socket that misses a ping is rebuilt
    refresh_s: float = 60  # keeping a socket that Slack has warned it will end
    first_retry_s: float = 0.5
    card_s: float = 300  # retrying a card or waiting for its file, before its request is undeliverable
    notice_s: float = 3600
    edit_s: float = 24 * 3600
    summary_s: float = 10  # between two edits of one running summary
    last_look_s: float = 120  # holding back an expiry to read its thread, rate limits included
    survey_s: float = 30  # paging through a channel's history, before its threads are read instead
    between_surveys_s: float = 1  # in one channel, so that deadlines which come close together share a survey
    answer_s: float = 900  # holding an answer while Slack cannot say who gave it
    open_messages: int = 50_000

    # Webhooks
    webhook_call_s: float = 15
    webhook_pause_s: float = 600  # the longest between two attempts
    webhook_s: float = 3 * 24 * 3600  # retrying one
    webhooks_at_once: int = 8  # for each token

    # A standby
    reach_leader_s: float = 2
    retry_lead_s: float = 5  # after a take-over has failed

    # Turns
    working_turns: int = 64  # parked and paused turns do not count
    turns: int = 10_000
    absorbed: int = 20
    mailbox: int = 200
    silence_s: float = 600
    grace_s: float = 30  # after `stop`
    drain_s: float = 10  # at shutdown

    # An agent with a model
    model_s: float = 300  # one request to the model, retries included
    tool_s: float = 900
    mcp_start_s: float = 60
    calls_at_once: int = 20
    result_chars: int = 50_000
    history_bytes: int = 256 * 1024

    # The queue
    running_actions: int = 32
    action_s: float = 3600
    listener_s: float = 30

    @contextmanager
    def without_draining(self) -> Iterator[None]:
        """What shuts down inside this block does not wait for its running work."""
        usual, self.drain_s = self.drain_s, 0
        try:
            yield
        finally:
            self.drain_s = usual
