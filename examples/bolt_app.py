"""An existing Bolt app that gains approvals: python bolt_app.py, then say "refund 42" where the bot can hear."""

import asyncio
import os
import re

from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

from sayso import Bot

api_url = os.environ.get("SLACK_API_URL", AsyncWebClient.BASE_URL)
app = AsyncApp(client=AsyncWebClient(os.environ["SLACK_BOT_TOKEN"], base_url=api_url))
bot = Bot().attach(app)


@app.message(re.compile(r"^refund (\d+)$"))
async def refund(message, context, say):
    order, thread = int(context["matches"][0]), message.get("thread_ts", message["ts"])
    decision = await bot.ask(
        "refund", {"order": order}, channel=message["channel"], thread=thread, requester=message["user"]
    )
    await say(f"Refunded order {order}." if decision else f"Order {order} was not refunded.", thread_ts=thread)


@app.event("message")
async def everything_else():
    pass


async def main():
    async with bot:
        await AsyncSocketModeHandler(app, os.environ["SLACK_APP_TOKEN"]).start_async()


if __name__ == "__main__":
    asyncio.run(main())
