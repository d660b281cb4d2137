"""Slack's Web API. Every call waits its turn and is retried here, and its failures are sorted by what to do next."""

import asyncio
import io
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from sayso.bot.limits import Limits
from sayso.bot.priority import Priority, Urgency
from sayso.bot.slack.scheduler import Bucket, NotYet, Pace, Scheduler
from sayso.gate.errors import SetupError, StoreError, Unavailable
from sayso.gate.tasks import retry

Json = dict[str, Any]
T = TypeVar("T")

SYSTEM_USERS = ("USLACKBOT", "USLACK")  # Slack itself, which it does not flag as a bot

_WAIT = {"ratelimited", "rate_limited", "service_unavailable", "request_timeout"}
_WAIT |= {"team_added_to_org", "external_channel_migrating", "org_login_required"}
_UNCERTAIN = {"internal_error", "fatal_error"}
BAD_TOKEN = {"invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive"}
BAD_TOKEN |= {"not_allowed_token_type"}
_JSON_BODIES = ("chat.postEphemeral", "chat.postMessage", "chat.update", "views.")
_OPEN_SOCKET = "apps.connections.open"  # the one method that takes the app token
_MOST_PAGES = 100
_SOON_S = 3


class SlackError(Unavailable):
    def __init__(self, method: str, code: str, *, final: bool = False, uncertain: bool = False) -> None:
        super().__init__(f"Slack's {method} failed: {code}.")
        self.code = code
        self.final = final
        self.uncertain = uncertain  # it may have taken effect


class RateLimited(SlackError):
    def __init__(self, method: str, retry_after_s: float) -> None:
        super().__init__(method, "ratelimited")
        self.retry_after_s = retry_after_s


class SlackClient:
    def __init__(self, session: aiohttp.ClientSession, token: str, base_url: str, limits: Limits) -> None:
        self.session = session
        # No retry handlers: the SDK's default one posts twice when a connection drops.
        self.client = AsyncWebClient(token, base_url.rstrip("/") + "/", session=session, retry_handlers=[])
        self.client.proxy = None  # the session honours NO_PROXY as well; the SDK does not
        self.limits = limits
        self.bot_user = self.team = self.workspace_url = ""
        self.organisation = ""  # on Enterprise Grid
        self.handle = "sayso"
        self.scopes: set[str] | None = None
        self.token_refused: str | None = None  # Slack's error code, until a call succeeds again
        self.times_limited = 0
        self._scheduler = Scheduler()

    @classmethod
    @asynccontextmanager
    async def open(cls, token: str, base_url: str, limits: Limits) -> AsyncIterator[Self]:
        """Also checks the token, and learns who the bot is."""
        if not (host := _host(base_url)):
            raise SetupError(f"SLACK_API_URL is {base_url!r}; unset it, or give a full http(s) address.")
        require_token("SLACK_BOT_TOKEN", token, "Copy the Bot User OAuth Token (xoxb-…) from the app's Install page.")
        remote = host not in ("127.0.0.1", "localhost", "::1")
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(limits.call_s), trust_env=remote) as session:
            web = cls(session, token, base_url, limits)
            await web._identify()
            yield web

    async def _identify(self) -> None:
        cure = "Set SLACK_BOT_TOKEN to the Bot User OAuth Token (xoxb-…) from the app's Install page."
        try:
            me = await self.read("auth.test")
        except SlackError as error:
            if error.final:
                raise SetupError(f"Slack refused the bot token ({error.code}). {cure}") from None
            raise SetupError(
                f"Cannot reach Slack at {self.client.base_url} ({error.code}). Check the network and SLACK_API_URL."
            ) from None
        if not me.get("bot_id"):
            raise SetupError(f"That token belongs to a person, not a bot. {cure}")
        self.bot_user, self.team, self.workspace_url = me["user_id"], me["team_id"], me.get("url", "")
        self.organisation = me.get("enterprise_id") or ""
        self.handle = me.get("user", self.handle)

    def fence(self, confirm: Callable[[], Awaitable[None]]) -> None:
        """Call `confirm` just before each write is sent, since Slack cannot tell which server leads.

        If it raises `StoreError`, the write is not sent.
        """

        async def check(*_: object) -> None:
            try:
                await confirm()
            except StoreError as error:
                raise aiohttp.ClientConnectionError(str(error)) from None

        trace = aiohttp.TraceConfig()
        trace.on_request_chunk_sent.append(check)
        trace.freeze()
        self.session.trace_configs.append(trace)

    def link(self, channel: str, thread: str, ts: str) -> str:
        within = "" if ts == thread else f"?thread_ts={thread}&cid={channel}"
        return f"{self.workspace_url.rstrip('/')}/archives/{channel}/p{ts.replace('.', '')}{within}"

    async def call(
        self,
        method: str,
        *,
        priority: Urgency = Priority.PERSON,
        within_s: float = _SOON_S,
        permit: Pace | None = None,
        token: str | None = None,
        **arguments: Any,
    ) -> Json:
        """One attempt, in its turn. Raises `SlackError`, or `RateLimited` if its turn does not come `within_s`."""
        given = {name: value for name, value in arguments.items() if value is not None}
        body: Json = {"json" if method.startswith(_JSON_BODIES) else "params": given}
        if token:
            body["headers"] = {"Authorization": f"Bearer {token}"}
        async with (
            nullcontext(permit) if permit else self.permit(method, given.get("channel"), priority, within_s) as pace
        ):
            return await self._attempt(method, pace, lambda: self.client.api_call(method, **body))

    @asynccontextmanager
    async def permit(self, method: str, channel: str | None, priority: Urgency, within_s: float) -> AsyncIterator[Pace]:
        """Wait for a turn to `call`. This is for a caller that chooses what to send only once its turn has come."""
        try:
            async with self._scheduler.permit(_bucket(method, channel), priority, within_s) as pace:
                yield pace
        except NotYet as late:
            raise RateLimited(method, late.wait_s) from None

    def pace(self, method: str, channel: str | None = None) -> Pace:
        return self._scheduler.pace(_bucket(method, channel))

    async def upload(self, name: str, data: bytes, snippet_type: str | None) -> str:
        """Send a file's content, and return its id. Nobody sees it until the upload is completed."""
        method = "files.getUploadURLExternal"
        place = await self.call(
            method, priority=Priority.CARD, filename=name, length=len(data), snippet_type=snippet_type
        )
        timeout = aiohttp.ClientTimeout(self.limits.upload_s)
        try:
            # As a stream, so that aiohttp sends it in pieces and other tasks run in between.
            async with self.session.post(place["upload_url"], data=io.BytesIO(data), timeout=timeout) as response:
                if response.status != 200:
                    raise SlackError("upload", f"HTTP {response.status}", final=response.status in (400, 403, 413))
        except (aiohttp.ClientError, TimeoutError) as error:
            raise SlackError("upload", type(error).__name__) from None
        return str(place["file_id"])

    async def read(
        self, method: str, *, priority: Urgency = Priority.PERSON, throttled_s: float = 0, **arguments: Any
    ) -> Json:
        """A call that is safe to repeat. Rate limits are waited out for up to `throttled_s`, if that is longer."""
        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + max(throttled_s, self.limits.lookup_s)

        def attempt() -> Awaitable[Json]:
            return self.call(method, priority=priority, within_s=max(give_up_at - loop.time(), _SOON_S), **arguments)

        return await retry(partial(self.retry, attempt, self.limits.lookup_s), throttled_s, on=RateLimited)

    async def retry(self, step: Callable[[], Awaitable[T]], patience_s: float) -> T:
        """Repeat a step that calls Slack, until it works, Slack refuses it for good, or patience runs out."""
        return await retry(step, patience_s, on=SlackError, first_s=self.limits.first_retry_s, longest_s=30)

    async def pages(self, method: str, key: str, **arguments: Any) -> list[Json]:
        """Every item under `key`, page by page."""
        items: list[Json] = []
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await self.read(method, **{"limit": 200, **arguments}, cursor=cursor)
            items += page[key]
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return items
        raise SlackError(method, f"more than {_MOST_PAGES} pages", final=True)

    async def _attempt(self, method: str, pace: Pace, send: Callable[[], Awaitable[AsyncSlackResponse]]) -> Json:
        pace.note_sent()
        try:
            response = await send()
        except SlackApiError as error:
            failure = _sort(method, error.response)
            if failure.code in BAD_TOKEN and method != _OPEN_SOCKET:
                self.token_refused = failure.code
            if failure.retry_after_s:
                self.times_limited += 1
                pace.note_429(failure.retry_after_s)
            raise failure from None
        except (aiohttp.ClientError, TimeoutError, SlackClientError, AttributeError, ValueError) as error:
            # The SDK raises the last two when a 200 is not a JSON object, as from a proxy.
            never_sent = isinstance(error, aiohttp.ClientConnectorError)
            raise SlackError(method, type(error).__name__, uncertain=not never_sent) from None
        pace.note_success()
        if not isinstance(response.data, dict):
            raise SlackError(method, "an unreadable reply", uncertain=True)
        if method != _OPEN_SOCKET:
            self.token_refused = None
        if method == "auth.test" and (scopes := _header(response, "x-oauth-scopes")):
            self.scopes = set(scopes.replace(",", " ").split())
        return response.data


def require_token(variable: str, token: str, cure: str) -> None:
    if not token:
        raise SetupError(f"{variable} is not set. {cure} `sayso init` asks for it, and saves it.")
    if not (token.isascii() and token.isprintable()) or " " in token or token[0] in "'\"":
        raise SetupError(f"{variable} holds a space, a quote or a stray character. {cure}")


def _bucket(method: str, channel: str | None) -> Bucket:
    """Posting is limited for each channel, and everything else for the workspace."""
    return method, (channel or "") if method == "chat.postMessage" else ""


def _host(url: str) -> str | None:
    try:
        address = urlsplit(url)
    except ValueError:
        return None
    return address.hostname if address.scheme in ("http", "https") else None


def _sort(method: str, response: Any) -> SlackError:
    status = getattr(response, "status_code", None) or getattr(response, "status", 500)
    data = getattr(response, "data", None)
    code = data.get("error") if isinstance(data, dict) else None
    if status == 429 or code in ("ratelimited", "rate_limited"):
        wait = _header(response, "retry-after")
        return RateLimited(method, max(int(wait), 0.05) if wait.isdecimal() else 1)
    if code in _UNCERTAIN or status >= 500 or not code:
        return SlackError(method, code or f"HTTP {status}", uncertain=True)
    return SlackError(method, code, final=code not in _WAIT)


def _header(response: Any, name: str) -> str:
    return next((str(value) for key, value in response.headers.items() if key.lower() == name), "")
