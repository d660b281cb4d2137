"""What chatter is measured against: a Bolt app whose listener does nothing. It takes Sayso's variables."""

import os

from aiohttp import web
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient


async def ignore() -> None:
    pass


async def ready(request: web.Request) -> web.Response:
    return web.Response()


if __name__ == "__main__":
    client = AsyncWebClient(os.environ.pop("SLACK_BOT_TOKEN"), base_url=os.environ["SLACK_API_URL"])
    bolt = AsyncApp(client=client)
    bolt.event("message")(ignore)
    app = bolt.web_app()
    app.router.add_get("/readyz", ready)
    host, port = os.environ["SAYSO_LISTEN"].split(":")
    web.run_app(app, host=host, port=int(port), access_log=None, print=None)
