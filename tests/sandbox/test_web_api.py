"""The Web API is as strict as Slack is known to be."""

import pytest
from slack_sdk.web.async_client import AsyncWebClient

from sayso.sandbox import Sandbox

from .conftest import FORM, Json, actions, button, client_for, code, plain, refusal, section

BAD_BLOCKS = {
    "51 blocks": [section("a")] * 51,
    "long section": [section("a" * 3001)],
    "long once escaped": [section("&" * 601)],
    "empty text": [section("")],
    "11 fields": [{"type": "section", "fields": [plain("a")] * 11}],
    "long header": [{"type": "header", "text": plain("a" * 151)}],
    "markup in a header": [section("a") | {"type": "header"}],
    "11 context elements": [{"type": "context", "elements": [plain("a")] * 11}],
    "no actions": [actions()],
    "long label": [actions(button("a" * 76))],
    "long value": [actions(button("a", value="a" * 2001))],
    "unknown style": [actions(button("a", style="default"))],
    "same action_id": [actions(button("a"), button("a"))],
    "same block_id": [section("a") | {"block_id": "b"}] * 2,
    "unknown type": [{"type": "banner"}],
    "unknown field": [section("a", emoji=True)],
    "empty rich text": [code("")],
    "too much markdown": [{"type": "markdown", "text": "a" * 6001}] * 2,
    "markdown that expands past 50": [{"type": "markdown", "text": "# a\nb\n" * 25}, section("a")],
    "input with no label": [{"type": "input", "element": {"type": "plain_text_input"}}],
}


@pytest.mark.parametrize("blocks", BAD_BLOCKS.values(), ids=BAD_BLOCKS)
async def test_bad_blocks_are_refused(slack: Sandbox, client: AsyncWebClient, blocks: list[Json]) -> None:
    assert await refusal(client.chat_postMessage(channel="COPS", text="a", blocks=blocks)) == "invalid_blocks"
    assert "json-pointer" in slack.transcript()
    assert not slack.all_messages()


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"channel": "CLOCKED"}, "not_in_channel"),
        ({"channel": "CNOWHERE"}, "channel_not_found"),
        ({"channel": "CSECRET"}, "channel_not_found"),
        ({"channel": "CDEPLOYS"}, "is_archived"),
        ({"channel": "UGONE"}, "user_disabled"),
        ({"thread_ts": "build-7"}, "invalid_thread_ts"),
        ({"blocks": [code("a" * 11_001)]}, "msg_blocks_too_long"),
        ({"blocks": "[oops"}, "invalid_blocks_format"),
        ({"metadata": {"event_type": "a", "event_payload": {"a": "a" * 9000}}}, "metadata_too_large"),
    ],
)
async def test_posts_are_refused(slack: Sandbox, client: AsyncWebClient, arguments: Json, error: str) -> None:
    slack.archive("CDEPLOYS")
    slack.add_channel("CSECRET", "secret", member=False, private=True)
    assert await refusal(client.chat_postMessage(**{"channel": "COPS", "text": "a", **arguments})) == error
    assert [(call.ok, call.error) for call in slack.writes] == [(False, error)]


async def test_a_post_lands_where_slack_puts_it(slack: Sandbox, client: AsyncWebClient) -> None:
    stray = await client.chat_postMessage(channel="#ops", text="a", thread_ts="1700000000.000001")
    assert "thread_ts" not in stray["message"]
    reply = await client.chat_postMessage(channel="COPS", text="b", thread_ts=stray["ts"])
    nested = await client.chat_postMessage(channel="COPS", text="c", thread_ts=reply["ts"])
    assert nested["message"]["thread_ts"] == stray["ts"]
    link = (await client.chat_getPermalink(channel="COPS", message_ts=reply["ts"]))["permalink"]
    assert f"thread_ts={stray['ts']}" in link
    direct = await client.chat_postMessage(channel="UBOB", text="a" * 4001)
    assert direct["channel"] == slack.dm("UBOB") == (await client.conversations_open(users="UBOB"))["channel"]["id"]
    assert [len(part.text) for part in slack.messages("UBOB")] == [4000, 1]
    assert await refusal(client.chat_update(channel="UBOB", ts=direct["ts"], text="a")) == "channel_not_found"


async def test_edits(slack: Sandbox, client: AsyncWebClient) -> None:
    at = {
        "channel": "COPS",
        "ts": (await client.chat_postMessage(channel="COPS", text="a", blocks=[code("a")]))["ts"],
    }
    assert await refusal(client.chat_update(**at, text="a", blocks=[section("a")])) == "block_mismatch"
    assert await refusal(client.chat_update(**at, text="é" * 2001, blocks=[code("a")])) == "msg_too_long"
    await client.chat_update(**at, text="<@UBOB>")
    [message] = slack.messages("COPS")
    assert (message.blocks, message.notified) == ([], set())
    theirs = await slack.say("UBOB", "COPS", "mine", deliver=False)
    assert await refusal(client.chat_update(channel="COPS", ts=theirs.ts, text="a")) == "cant_update_message"
    await slack.delete(theirs, deliver=False)
    assert await refusal(client.chat_update(channel="COPS", ts=theirs.ts, text="a")) == "message_not_found"
    slack.archive("COPS")
    assert await refusal(client.chat_update(**at, text="a")) == "is_inactive"


@pytest.mark.parametrize(
    ("text", "blocks", "notified"),
    [
        ("<!here> &lt;@UBOB&gt;", None, {"here"}),
        ("a", [section("<@UBOB> <!subteam^SSRE|@sre> @channel")], {"UBOB", "SSRE", "channel"}),
        ("a", [section("@channel", verbatim=True)], set()),
        ("<@UDAVE>", [section("<@UBOB>"), code("<!here>")], {"UDAVE"}),
    ],
)
async def test_who_is_notified(
    slack: Sandbox, client: AsyncWebClient, text: str, blocks: list[Json] | None, notified: set[str]
) -> None:
    await client.chat_postMessage(channel="COPS", text=text, blocks=blocks)
    assert slack.messages("COPS")[0].notified == notified


async def test_what_is_read_back(slack: Sandbox, client: AsyncWebClient) -> None:
    metadata = {"event_type": "card", "event_payload": {"id": "r1"}}
    ts = (await client.chat_postMessage(channel="COPS", text="a", metadata=metadata))["ts"]
    dotted = await client.chat_postMessage(
        channel="COPS", text="b", thread_ts=ts, metadata=metadata | {"event_type": "a.b"}
    )
    assert dotted["warning"]
    await client.chat_update(channel="COPS", ts=ts, text="c")
    await client.reactions_add(channel="COPS", timestamp=ts, name="eyes")
    assert await refusal(client.reactions_add(channel="COPS", timestamp=ts, name="eyes")) == "already_reacted"
    root, reply = (await client.conversations_replies(channel="COPS", ts=ts))["messages"]
    assert (root["metadata"], root["edited"]["user"]) == ({"event_type": "card"}, "UBOT")
    assert root["reactions"] == [{"name": "eyes", "users": ["UBOT"], "count": 1}]
    assert (reply["parent_user_id"], "metadata" in reply) == ("UBOT", False)
    [root] = (await client.conversations_history(channel="COPS", include_all_metadata=True))["messages"]
    assert root["metadata"] == metadata


@pytest.mark.parametrize("size", [1, 2, 100])
async def test_paging(slack: Sandbox, client: AsyncWebClient, size: int) -> None:
    slack.page_size = size
    top = [(await slack.say("UBOB", "COPS", "a", deliver=False)).ts for _ in range(4)]
    replies = [(await slack.say("UBOB", "COPS", "a", top[0], deliver=False)).ts for _ in range(4)]

    async def read(method: str, key: str = "messages", field: str = "ts", **arguments: object) -> list[str]:
        pages = [page[key] async for page in await getattr(client, method)(limit=200, **arguments)]
        assert max(map(len, pages)) <= size
        return [item[field] for page in pages for item in page]

    assert await read("conversations_history", channel="COPS") == top[::-1]
    assert await read("conversations_history", channel="COPS", oldest=top[0], latest=top[3]) == [
        top[2],
        top[1],
    ]
    thread = {"channel": "COPS", "ts": replies[3], "oldest": replies[1]}
    assert await read("conversations_replies", **thread) == [top[0], *replies[2:]]
    assert await read("conversations_replies", **thread, inclusive=True) == [top[0], *replies[1:]]
    assert await read("conversations_list", "channels", "name") == ["general", "ops", "deploys", "locked"]
    assert set(await read("users_list", "members", "id")) == slack.users.keys() - {"UEXTERN"}


async def test_lookups(slack: Sandbox, client: AsyncWebClient) -> None:
    slack.users["UBOB"]["is_admin"] = True
    slack.groups["SSRE"].members.remove("UDAVE")
    assert (await client.users_lookupByEmail(email="bob@example.com"))["user"]["is_admin"]
    assert (await client.usergroups_users_list(usergroup="SSRE"))["users"] == ["UBOB", "UCAROL"]
    assert (await client.usergroups_list())["usergroups"][0]["handle"] == "sre"
    assert not (await client.conversations_info(channel="CLOCKED"))["channel"]["is_member"]
    assert await refusal(client.users_info(user="UNOBODY")) == "user_not_found"
    assert await refusal(client.conversations_history(channel="CLOCKED")) == "not_in_channel"
    assert await refusal(client.conversations_replies(channel="COPS", ts="1.000001")) == "thread_not_found"


async def test_an_ephemeral_is_unseen_in_a_thread_without_replies(slack: Sandbox, client: AsyncWebClient) -> None:
    root = await slack.say("UBOB", "COPS", "a", deliver=False)
    await client.chat_postEphemeral(channel="COPS", user="UBOB", text="unseen", thread_ts=root.ts)
    await client.files_upload_v2(channel="COPS", thread_ts=root.ts, filename="a.txt", content="é")
    await client.chat_postEphemeral(channel="COPS", user="UBOB", text="seen", thread_ts=root.ts)
    assert [message.text for message in slack.ephemerals] == ["seen"]
    assert [(file.name, file.content) for file in root.replies[0].files] == [("a.txt", "é")]


async def test_views_have_limits(client: AsyncWebClient) -> None:
    async def publish(view: Json, **arguments: str) -> str:
        return await refusal(client.views_publish(user_id="UBOB", view=view, **arguments))

    assert await publish({"type": "home", "blocks": [section("a")] * 101}) == "invalid_arguments"
    assert await publish({"type": "home", "blocks": [{"type": "markdown", "text": "a"}]}) == "invalid_arguments"
    assert await publish({"type": "home", "blocks": [section("a" * 3000)] * 90}) == "view_too_large"
    assert await publish({"type": "home", "blocks": []}, hash="old") == "hash_conflict"
    assert await publish(FORM) == "invalid_arguments"


@pytest.mark.parametrize("slack_manifest", [{"oauth_config": {"scopes": {"bot": ["users:read"]}}}])
async def test_tokens_and_scopes(slack: Sandbox, client: AsyncWebClient, slack_manifest: Json) -> None:
    assert (await client.auth_test()).headers["x-oauth-scopes"] == "users:read"
    assert "email" not in (await client.users_info(user="UBOB"))["user"]["profile"]
    assert await refusal(client.chat_postMessage(channel="COPS", text="a")) == "missing_scope"
    assert await refusal(client.conversations_history(channel="COPS")) == "missing_scope"
    assert await refusal(client.views_publish(user_id="UBOB", view=FORM)) == "not_enabled"
    assert await refusal(client_for(slack, "xoxb-wrong").auth_test()) == "invalid_auth"
    assert await refusal(client.apps_connections_open(app_token=slack.bot_token)) == "not_allowed_token_type"
