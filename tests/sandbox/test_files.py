"""Uploads, late shares, and who can see what."""

import pytest

from .conftest import over_socket, refusal, section

DIFF = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-old\n+new\n"


async def test_a_held_share_lands_after_the_next_message(slack, client):
    root = await slack.say("UALICE", "COPS", "plan?", deliver=False)
    uploads = [
        {"filename": "x.diff", "content": DIFF},
        {"filename": "edit", "content": DIFF, "snippet_type": "diff"},
        {"filename": "a/b plan.txt", "content": b"x" * 10 * 2**20},
    ]
    slack.hold_shares()
    files = (await client.files_upload_v2(channel="COPS", thread_ts=root.ts, file_uploads=uploads))["files"]
    assert [(file["filetype"], file["size"]) for file in files] == [("diff", 38), ("diff", 38), ("text", 10 * 2**20)]
    await client.chat_postMessage(channel="COPS", thread_ts=root.ts, text="card")
    assert (await client.files_info(file=files[0]["id"]))["file"]["shares"] == {}
    with pytest.raises(PermissionError):
        slack.follow("UBOB", files[2]["permalink"])

    async with over_socket(slack) as app:
        slack.release_shares()
        await slack.settled()
    card, share = root.replies
    assert (card.text, len(share.files), len(app.heard("file_share"))) == ("card", 3, 1)
    assert {event["file_id"] for event in app.heard("file_shared")} == {file["id"] for file in files}
    [where] = (await client.files_info(file=files[0]["id"]))["file"]["shares"]["public"]["COPS"]
    assert (where["ts"], where["thread_ts"]) == (share.ts, root.ts)
    assert slack.follow("UBOB", files[2]["permalink"]) is share.files[2]
    await slack.delete(share, deliver=False)
    assert (await client.files_info(file=files[0]["id"]))["file"]["shares"] == {}


async def test_uploads_that_slack_refuses(slack, client):
    for options, error in [
        ({"content": b"x" * 2**21, "snippet_type": "diff"}, "snippet_too_large"),
        ({"channel": "UBOB"}, "channel_not_found"),
        ({"channel": "CLOCKED"}, "not_in_channel"),
        ({"channels": ["COPS", "UBOB"], "thread_ts": "1.000001"}, "invalid_arguments"),
    ]:
        assert await refusal(client.files_upload_v2(**{"filename": "a", "content": "a", **options})) == error
    assert await refusal(client.files_info(file="FNONE")) == "file_not_found"
    slack.scopes.remove("files:read")
    assert await refusal(client.files_info(file="FNONE")) == "missing_scope"
    assert not slack.all_messages()


async def test_a_file_can_go_to_several_peoples_dms(slack, client):
    upload = await client.files_upload_v2(channels=["UBOB", "UCAROL"], filename="a", content="a", blocks=[section("b")])
    info = (await client.files_info(file=upload["file"]["id"]))["file"]
    assert info["ims"] == list(info["shares"]["private"]) == ["DBOB", "DCAROL"]
    assert slack.messages("UBOB")[0].text_content == "b"
    assert [slack.can_see(user, slack.files[info["id"]]) for user in ("UBOB", "UALICE")] == [True, False]


async def test_a_person_sees_only_their_own_conversations(slack, client):
    slack.add_channel("CSECRET", "secret", private=True, people=["UBOB"])
    slack.add_channel("COPEN", "open", people=["UBOB"])
    group = (await client.conversations_open(users=["UCAROL", "UBOB"]))["channel"]
    assert (group["id"], group["is_mpim"]) == (slack.group_dm("UBOB", "UCAROL"), True)
    for channel, members, readers in [
        (slack.dm("UBOB"), {"UBOB"}, {"UBOB"}),
        ("CSECRET", {"UBOB"}, {"UBOB"}),
        ("COPEN", {"UBOB"}, {"UALICE", "UBOB", "UCAROL"}),
        (group["id"], {"UBOB", "UCAROL"}, {"UBOB", "UCAROL"}),
    ]:
        assert set((await client.conversations_members(channel=channel))["members"]) == members | {"UBOT"}
        assert (
            await refusal(client.chat_postEphemeral(channel=channel, user="UALICE", text="a")) == "user_not_in_channel"
        )
        message = await slack.say("UBOB", channel, "a", deliver=False)
        url = (await client.chat_getPermalink(channel=channel, message_ts=message.ts))["permalink"]
        for user in ("UALICE", "UBOB", "UCAROL", "UGUEST"):
            if user in readers:
                assert slack.follow(user, url) is message
            else:
                with pytest.raises(PermissionError):
                    slack.follow(user, url)
    async with over_socket(slack) as app:
        await slack.say("UBOB", group["id"], "hello")
    assert app.heard("message")[-1]["channel_type"] == "mpim"
