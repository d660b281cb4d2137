"""Prometheus metrics. No label holds a caller's text, so the number of series is fixed."""

from collections.abc import Callable, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from sayso.gate.events import Event
from sayso.gate.request import Request

_OUTCOMES = {
    "approved": ("person", "rule"),
    "denied": ("person", "rule", "expired", "cancelled", "undeliverable"),
    "answered": ("person",),
}
_RESULTS = ("succeeded", "failed", "interrupted", "unused")
_BUCKETS_S = (1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 4 * 3600, 24 * 3600, 7 * 24 * 3600)


class Metrics:
    """Counts what it hears from the event log, in a registry of its own: a process may run several servers."""

    def __init__(self, pending: list[Request]) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._asked_at = {request.id: request.created_at for request in pending}
        self._asked = Counter("sayso_requests", "Requests asked.", registry=registry)
        self._closed = Counter("sayso_outcomes", "Requests closed.", ["status", "cause"], registry=registry)
        self._ran = Counter("sayso_results", "What came of approvals.", ["run"], registry=registry)
        self._refused = Counter("sayso_refused_answers", "Answers and commands that policy refused.", registry=registry)
        self._time = Histogram(
            "sayso_decision_seconds", "From asking to a person's decision.", buckets=_BUCKETS_S, registry=registry
        )
        self.watch("sayso_pending_requests", "Requests that wait for an answer.", lambda: len(self._asked_at))
        # At zero from the start, or a rate would miss the first of each.
        for status, causes in _OUTCOMES.items():
            for cause in causes:
                self._closed.labels(status, cause)
        for run in _RESULTS:
            self._ran.labels(run)

    def watch(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(name, meaning, registry=self.registry).set_function(read)

    def watch_webhooks(self, backlogs: Mapping[str, Callable[[], float]]) -> None:
        """By the name of each token that has a webhook."""
        gauge = Gauge("sayso_webhook_backlog", "Webhooks that are still owed.", ["token"], registry=self.registry)
        for name, read in backlogs.items():
            gauge.labels(name).set_function(read)

    def on_event(self, event: Event) -> None:
        if event.kind == "asked" and event.request:
            self._asked.inc()
            self._asked_at[event.request] = event.at
        elif event.kind in _OUTCOMES:
            self._closed.labels(event.kind, event.cause).inc()
            asked_at = self._asked_at.pop(event.request or "", None)
            if asked_at and event.cause == "person":
                self._time.observe(max(0.0, (event.at - asked_at).total_seconds()))
        elif event.kind in _RESULTS:
            self._ran.labels(event.kind).inc()
        elif event.kind == "refused":
            self._refused.inc()
