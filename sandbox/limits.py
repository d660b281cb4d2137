"""Slack's rate limits, as token buckets on any clock. Slack publishes the tiers, but the bursts are guesses."""

import math
from collections.abc import Callable
from dataclasses import dataclass

POST = "chat.postMessage"


@dataclass(frozen=True, slots=True)
class Rate:
    per_minute: float
    burst: int  # calls that may come at once after a rest


_TIER_2, _TIER_3, _TIER_4 = Rate(20, 20), Rate(50, 50), Rate(100, 100)
_HUNDREDS = Rate(300, 300)  # for Slack's "several hundred a minute"

RATES = {
    POST: Rate(60, 5),  # in each channel
    "apps.connections.open": _TIER_3,
    "auth.test": _HUNDREDS,
    "chat.delete": _TIER_3,
    "chat.getPermalink": _HUNDREDS,
    "chat.postEphemeral": _TIER_4,
    "chat.update": _TIER_3,
    "conversations.history": _TIER_3,
    "conversations.info": _TIER_3,
    "conversations.list": _TIER_2,
    "conversations.members": _TIER_4,
    "conversations.open": _TIER_3,
    "conversations.replies": _TIER_3,
    "files.completeUploadExternal": _TIER_4,
    "files.getUploadURLExternal": _TIER_4,
    "files.info": _TIER_4,
    "migration.exchange": _TIER_2,
    "reactions.add": _TIER_3,
    "usergroups.list": _TIER_2,
    "usergroups.users.list": _TIER_2,
    "users.conversations": _TIER_3,
    "users.info": _TIER_4,
    "users.list": _TIER_2,
    "users.lookupByEmail": _TIER_3,
    "views.open": _TIER_4,
    "views.publish": _TIER_4,
    "views.push": _TIER_4,
    "views.update": _TIER_4,
}


@dataclass(slots=True)
class _Bucket:
    rate: Rate
    tokens: float
    counted_at: float

    def wait_s(self, now: float) -> float:
        """Until it holds a whole token."""
        self.tokens = min(self.rate.burst, self.tokens + (now - self.counted_at) * self.rate.per_minute / 60)
        self.counted_at = now
        # Rounded, so that a caller who waited just as long as it was told is not refused for a float's error.
        return max(0, round((1 - self.tokens) * 60 / self.rate.per_minute, 5))


class RateLimits:
    """With `enforced=False`, only a method that is given a rate by `set` has a limit."""

    def __init__(self, clock: Callable[[], float], enforced: bool = True) -> None:
        self._clock = clock
        self._rates: dict[str, Rate] = {}
        self._buckets: dict[str, dict[str, _Bucket]] = {}  # by method, then by channel
        self._all_posts: _Bucket | None = None
        if enforced:
            self.enforce()

    def set(self, method: str, per_minute: float, burst: int = 1) -> None:
        """Give a method a rate of its own, with its whole burst to spend. For posts it replaces both limits."""
        if method not in RATES:
            raise ValueError(f"The sandbox has no method {method!r}.")
        if per_minute <= 0 or burst < 1:
            raise ValueError("per_minute must be above 0, and burst at least 1.")
        self._rates[method] = Rate(per_minute, burst)
        self._buckets.pop(method, None)
        if method == POST:
            self._all_posts = None  # or it would hold back a faster rate

    def use_up(self, method: str, channel: str = "") -> None:
        """Spend a method's burst, as earlier calls would have. `channel` is for posts."""
        if method not in self._rates:
            raise ValueError(f"{method} has no limit. Call set() first, or use Sandbox(limits=True).")
        if method == POST and not channel:
            raise ValueError(f"{POST} is limited in each channel, so name one.")
        bucket = self._bucket(method, channel)
        bucket.tokens, bucket.counted_at = 0, self._clock()

    def lift(self) -> None:
        """Remove every limit, as when setting a scene at full speed."""
        self._rates.clear()
        self._buckets.clear()
        self._all_posts = None

    def enforce(self) -> None:
        """Slack's own limits from now on, with every burst unspent."""
        self._rates = dict(RATES)
        self._buckets.clear()
        self._all_posts = _Bucket(_HUNDREDS, _HUNDREDS.burst, self._clock())

    def take(self, method: str, channel: str = "") -> int:
        """Count a call and return 0, or refuse it and return its `Retry-After`. A refused call costs nothing."""
        if method not in self._rates:
            return 0
        buckets = [self._bucket(method, channel)]
        if method == POST and self._all_posts:
            buckets.append(self._all_posts)
        now = self._clock()
        if wait_s := max(bucket.wait_s(now) for bucket in buckets):
            return math.ceil(wait_s)
        for bucket in buckets:
            bucket.tokens -= 1
        return 0

    def _bucket(self, method: str, channel: str) -> _Bucket:
        rate, buckets = self._rates[method], self._buckets.setdefault(method, {})
        return buckets.setdefault(channel if method == POST else "", _Bucket(rate, rate.burst, self._clock()))
