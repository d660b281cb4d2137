"""A scripted model that speaks the API of each coding agent."""

import json
from contextlib import asynccontextmanager

from aiohttp import web


class Model:
    """Makes each of its `calls` in turn, as (tool, input), and then ends the turn. `heard` is the last request."""

    def __init__(self):
        self.calls, self.heard, self.url, self._made = [], "", "", 0

    @asynccontextmanager
    async def serving(self):
        app = web.Application(client_max_size=2**24)
        app.router.add_post("/v1/messages", self._anthropic)
        app.router.add_post("/v1/responses", self._openai)
        app.router.add_post("/v1beta/models/{model}:streamGenerateContent", self._gemini)
        runner = web.AppRunner(app)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            yield self
        finally:
            await runner.cleanup()

    async def _next(self, request):
        # A side request, such as for a title, lists no tools. Codex's code mode lists them inside its input.
        if request.path != "/v1/responses" and not (await request.json()).get("tools"):
            return None
        self.heard = await request.text()
        self._made += 1
        return self.calls.pop(0) if self.calls else None

    async def _anthropic(self, request):
        if call := await self._next(request):
            block = {"type": "tool_use", "id": f"toolu_{self._made}", "name": call[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Finished."}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{self._made}", "type": "message", "role": "assistant", "model": "scripted"}
        return _events(
            {"type": "message_start", "message": message | {"content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        )

    async def _openai(self, request):
        if call := await self._next(request):
            item = {"type": "function_call", "call_id": f"call_{self._made}", "name": call[0]}
            is_code = isinstance(call[1], str)
            item |= {"type": "custom_tool_call", "input": call[1]} if is_code else {"arguments": json.dumps(call[1])}
        else:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Finished."}]}
        response = {"id": f"resp_{self._made}"}
        return _events(
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        )

    async def _gemini(self, request):
        call = await self._next(request)
        part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Finished."}
        return _events({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})


def _events(*events):
    lines = (
        (f"event: {each['type']}\n" if "type" in each else "") + f"data: {json.dumps(each)}\n\n" for each in events
    )
    return web.Response(text="".join(lines), content_type="text/event-stream")
