"""A small Slack with no sockets: what it holds, how its API fails, and how its events go astray."""

from collections import defaultdict
from dataclasses import dataclass, field

from slack_sdk.errors import SlackApiError

from sayso.sandbox.limits import RATES, RateLimits
from tests.simulation.record import BOT, GROUP, GUEST, IN_GROUP, Message

TEAM = "TSIM"
TIMEOUT_S, ACK_S, RETRIES_S = 10, 3, (1, 60, 300)
FAILURES = ("429", "5xx before", "5xx after", "timeout before", "timeout after", "slow")
LIMITS = ("none", "published", "tight")


@dataclass
class Response:
    data: dict
    status_code: int = 200
    headers: dict = field(default_factory=dict)


class Slack:
    def __init__(self, world, limits):
        self.failing = self.astray = 0.0  # the share of calls, and of events
        self.down_until = self.unreadable_until = 0.0
        self._world, self._record, self._random = world, world.record, world.random
        self._page = world.random.choice((5, 200))
        self._found, self._threads = {}, defaultdict(list)
        self._last_us = 0
        self._limits = RateLimits(lambda: world.clock.now, enforced=limits != "none")
        if limits == "tight":  # Slack promises no burst, and without one a small world meets every limit
            for method, rate in RATES.items():
                self._limits.set(method, rate.per_minute)

    def ts(self):
        self._last_us = max(self._last_us + 1, int(self._record.now * 1e6) + 1)
        return f"{self._last_us // 10**6}.{self._last_us % 10**6:06}"

    def post(self, user, channel, thread, text, **more):
        ts = self.ts()
        self._found[channel, ts] = message = Message(channel, thread or ts, ts, user, text, **more)
        self._threads[channel, message.thread].append(message)
        self._record.messages[channel].append(message)
        return message

    def wire(self, message):
        payload = {"type": "message", "ts": message.ts, "user": message.user, "text": message.text}
        if message.thread != message.ts:
            payload |= {
                "thread_ts": message.thread,
                "parent_user_id": self._found[message.channel, message.thread].user,
            }
        elif replies := [each for each in self._threads[message.channel, message.ts][1:] if not each.deleted]:
            payload |= {"thread_ts": message.ts, "reply_count": len(replies), "latest_reply": replies[-1].ts}
        if message.user == BOT:
            payload |= {"bot_id": "BBOT", "blocks": message.blocks, "metadata": message.metadata}
        if message.edited:
            payload["edited"] = {"ts": message.edited}
        if reactions := [{"name": name, "users": list(users)} for name, users in message.reactions.items() if users]:
            payload["reactions"] = reactions
        return payload

    # Events

    def emit(self, event, on_ack, late_s=0):
        body = {"type": "event_callback", "event": event}
        fate = self._random.choice(("dropped", "delayed", "doubled")) if self._random.random() < self.astray else ""
        if fate:
            self._record.step(f"event {fate}")
        for _ in range({"dropped": 0, "doubled": 2}.get(fate, 1)):
            delay = self._random.uniform(0.01, self._random.choice((3, 40)) if fate else 0.2)
            self._world.clock.after(late_s + delay, self.send, body, on_ack, RETRIES_S)

    def send(self, body, on_ack, retries=()):
        event, acked = body.get("event", {}), []
        self._record.step("event sent", f"{event.get('type', 'click')} {event.get('event_ts')}")

        def answered(ok):
            if ok:
                acked.append(True)
                on_ack()

        def retry():
            if not acked and retries:
                self._world.clock.after(retries[0], self.send, body, on_ack, retries[1:])

        if self._record.now >= self.down_until:
            self._world.server.receive(body, answered)
        self._world.clock.after(ACK_S, retry)

    # The Web API

    def call(self, method, given, answer):
        failure = self._random.choice(FAILURES) if self._random.random() < self.failing else ""
        if self._record.now < max(self.down_until, self.unreadable_until if method == "conversations.replies" else 0):
            failure = self._random.choice(("5xx before", "timeout before"))
        self._world.clock.after(self._random.uniform(0.005, 0.08), self._serve, method, given, failure, answer)

    def _serve(self, method, given, failure, answer):
        applied = failure != "429" and not failure.endswith("before")
        if applied and (wait := self._limits.take(method, given.get("channel", ""))):
            self._record.step(f"Slack limited {method}", f"{given.get('channel')} for {wait} s")
            self._record.throttles.append((method, self._record.now, self._record.now + wait))
            self._world.clock.after(self._random.uniform(0.005, 0.15), answer, _too_many(method, wait))
            return
        data = getattr(self, "_" + method.replace(".", "_"))(**given) if applied else {}
        result, delay = Response({"ok": True, **data}), self._random.uniform(0.005, 0.15)
        wait = self._random.choice((1, 5, 30)) if failure == "429" else 0
        if wait:
            result = _too_many(method, wait)
        elif failure.startswith("5xx"):
            result = SlackApiError(method, Response({}, 503))
        elif failure.startswith("timeout"):
            result, delay = TimeoutError(), TIMEOUT_S
        elif failure:
            delay = self._random.uniform(1, TIMEOUT_S)
        if failure:
            self._record.counts[f"Slack fault: {failure}"] += 1
            self._record.trouble(delay + wait)
        about = given.get("channel"), given.get("thread_ts") or given.get("ts"), data.get("ts"), given.get("text")
        self._record.step(f"Slack {method}", f"{failure} {about}")
        self._world.clock.after(delay, answer, result)

    def _chat_postMessage(self, channel, text, blocks, metadata, thread_ts=None, **_):
        message = self.post(BOT, channel, thread_ts, text, blocks=blocks, metadata=metadata)
        if message.heading:
            self.emit({**self.wire(message), "channel": channel, "event_ts": message.ts}, lambda: None)
            self._record.news.append(("card", message))
            self._world.people.see(message)
        else:
            self._world.people.read(message)
        return {"channel": channel, "ts": message.ts, "message": self.wire(message)}

    def _chat_update(self, channel, ts, text, blocks, **_):
        card = self._found[channel, ts]
        card.text, card.blocks, card.edited = text, blocks, self.ts()
        if card.heading:
            self._record.news.append(("card", card))
        return {}

    def _conversations_replies(self, channel, ts, **query):
        root, *replies = self._threads[channel, ts]
        return self._paged([root, *_since(replies, **query)], **query)

    def _conversations_history(self, channel, **query):
        roots = [each for each in self._record.messages[channel] if each.thread == each.ts]
        return self._paged(_since(roots, **query)[::-1], **query)

    def _paged(self, messages, cursor=None, **_):
        start = next((index for index, each in enumerate(messages) if each.ts == cursor), 0)
        shown = [each for each in messages[start:] if not each.deleted]
        following = shown[self._page].ts if len(shown) > self._page else ""
        page = [self.wire(each) for each in shown[: self._page]]
        return {"messages": page, "has_more": bool(following), "response_metadata": {"next_cursor": following}}

    def _conversations_info(self, channel):
        return {"channel": {"id": channel, "name": channel.lower()}}

    def _views_open(self, trigger_id, view, **_):
        self._world.people.fill_in(trigger_id, view)
        return {}

    def _chat_postEphemeral(self, **_):
        return {}

    def _reactions_add(self, channel, timestamp, name):
        if name not in ("inbox_tray", "eyes"):
            self._record.reacted_to.add((channel, timestamp))
        return {}

    def _users_info(self, user):
        return {"user": {"id": user, "name": user[1:].title(), "team_id": TEAM, "is_restricted": user == GUEST}}

    def _users_list(self, **_):
        return {"members": [self._users_info(user)["user"] for user in (*IN_GROUP, GUEST)]}

    def _conversations_list(self, **_):
        return {"channels": []}  # askers give ids

    def _usergroups_list(self):
        return {"usergroups": [{"id": GROUP, "handle": "sre"}]}

    def _usergroups_users_list(self, usergroup):
        return {"users": IN_GROUP}


def _too_many(method, wait):
    return SlackApiError(method, Response({"error": "ratelimited"}, 429, {"Retry-After": str(wait)}))


def _since(messages, oldest="0", latest="9" * 12, inclusive=False, **_):
    return [each for each in messages if oldest < each.ts < latest or (inclusive and each.ts in (oldest, latest))]
