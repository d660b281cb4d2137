"""What the page's endpoints refuse."""

import aiohttp
import pytest
from slack_sdk.web.async_client import AsyncWebClient

from sayso.sandbox import Sandbox

from .conftest import actions, button, over_socket


@pytest.mark.parametrize("headers", [{"Host": "example.com"}, {"Origin": "http://example.com"}, {"Origin": "null"}])
async def test_other_sites_cannot_use_the_page(slack: Sandbox, headers: dict[str, str]) -> None:
    words = {"user": "UALICE", "channel": "COPS", "text": "yes"}
    async with aiohttp.ClientSession(slack.url, headers=headers) as session:
        assert (await session.post("/act/say", json=words)).status == 403
        assert (await session.get("/state", params=words)).status == 403
    assert not slack.all_messages()


async def test_the_page_refuses_what_a_person_could_not_do(slack: Sandbox) -> None:
    message = await slack.say("UALICE", "COPS", "mine", deliver=False)
    as_bob = {"user": "UBOB", "channel": "COPS", "ts": message.ts}
    async with aiohttp.ClientSession(slack.url) as session:
        assert (await session.post("/act/delete", json=as_bob)).status == 400
        assert (await session.post("/act/say", json=as_bob | {"text": 7})).status == 400
        assert (await session.post("/act/say", json=[])).status == 400
        assert (await session.post("/act/say", data=as_bob)).status == 415
        assert (await session.get("/page/..%2Fserver.py")).status == 404
    assert slack.all_messages() == [message]


async def test_a_click_on_a_page_that_is_behind_presses_no_other_button(slack: Sandbox, client: AsyncWebClient) -> None:
    blocks = [actions(button("Approve") | {"value": "second"})]
    await client.views_publish(user_id="UBOB", view={"type": "home", "blocks": blocks})
    click = {"user": "UBOB", "view": "home", "block": "auto0", "button": "approve", "value": "first"}
    async with over_socket(slack), aiohttp.ClientSession(slack.url) as session:
        assert "just changed" in (await (await session.post("/act/click", json=click)).json())["problem"]
    assert not slack.acks


async def test_the_page_gives_nobody_another_persons_dm(slack, client):
    file = (await client.files_upload_v2(channels=["UBOB"], filename="a", content="private words"))["file"]["id"]
    async with aiohttp.ClientSession(slack.url) as session:
        for user, sees in (("UBOB", True), ("UALICE", False)):
            place = {"user": user, "channel": "DBOB", "file": file}
            for path in ("/state", f"/files/{file}"):
                assert ("private words" in await (await session.get(path, params=place)).text()) is sees
            assert (
                await session.post("/act/react", json=place | {"ts": slack.messages("UBOB")[0].ts, "name": "x"})
            ).ok is sees
