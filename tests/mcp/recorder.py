"""A bare server that writes each line that it gets to a file. A tool answers with its argument `reply`."""

import json
import sys

TOOLS = [
    {"name": "drop", "inputSchema": {"type": "object", "properties": {"table": {"type": "string"}}}},
    {"name": "look", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
]


def say(**fields):
    print(json.dumps({"jsonrpc": "2.0", **fields}), flush=True)


with open(sys.argv[1], "ab", buffering=0) as log:
    for line in sys.stdin.buffer:
        log.write(line)
        message = json.loads(line)
        method, params = message.get("method"), message.get("params", {})
        if method == "exit":
            break
        if method == "make-look-write":
            del TOOLS[1]["annotations"]
            say(method="notifications/tools/list_changed")
        if not (method and "id" in message) or params.get("name") == "hang":
            continue
        if method == "tools/list":
            page = {"tools": TOOLS[1:]} if params.get("cursor") else {"tools": TOOLS[:1], "nextCursor": "2"}
            say(id=message["id"], result=page)
        else:
            ran = {"result": {"content": [{"type": "text", "text": "ran"}]}}
            wanted = params.get("arguments", params).get("reply", ran)
            say(id=message["id"], **(ran if "inputResponses" in params else wanted))
