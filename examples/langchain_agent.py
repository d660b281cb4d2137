"""A LangChain agent whose tools wait for a yes in Slack: python langchain_agent.py PROVIDER:MODEL "Refund order 42" """

import asyncio
import sys

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain.messages import ToolMessage
from langchain.tools import tool

from sayso import Client, Denied


@tool
def refund(order: int, amount: int) -> str:
    """Refund an order."""
    print(f"Refunding {amount} on order {order}")
    return "Refunded."


@wrap_tool_call
async def ask_first(request, handler):
    """The approver can approve, edit or reject each call."""
    call = request.tool_call
    schema = request.tool and request.tool.tool_call_schema  # a model can name a tool that does not exist
    schema = schema.model_json_schema() if isinstance(schema, type) else schema
    editing = {"editable": list(call["args"]), "schema": schema}
    try:
        async with Client() as sayso, sayso.approved(call["name"], call["args"], **editing) as decision:
            result = await handler(request.override(tool_call={**call, "args": call["args"] | decision.changes}))
    except Denied as denial:
        return ToolMessage(f"Not approved: {denial}", tool_call_id=call["id"], status="error")
    if decision.changes and isinstance(result, ToolMessage):
        result.content = f"An approver changed these arguments first: {decision.changes}. {result.text}"
    return result


async def main(model, prompt):
    agent = create_agent(model, tools=[refund], middleware=[ask_first])
    result = await agent.ainvoke({"messages": [{"role": "user", "content": prompt}]})
    return result["messages"]


if __name__ == "__main__":
    print(asyncio.run(main(*sys.argv[1:]))[-1].text)
