"""A LangChain agent whose tools wait for a yes in Slack: python langchain_agent.py PROVIDER:MODEL "Refund order 42" """

import asyncio
import sys

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain.messages import ToolMessage
from langchain.tools import tool

from sayso import Client, Denied


@tool
def refund(order: int) -> str:
    """Refund an order."""
    print(f"Refunding order {order}")
    return "Refunded."


@wrap_tool_call
async def ask_first(request, handler):
    call = request.tool_call
    try:
        async with Client() as sayso, sayso.approved(call["name"], call["args"]):
            return await handler(request)
    except Denied as denial:
        return ToolMessage(f"Not approved: {denial}", tool_call_id=call["id"], status="error")


async def main(model, prompt):
    agent = create_agent(model, tools=[refund], middleware=[ask_first])
    result = await agent.ainvoke({"messages": [{"role": "user", "content": prompt}]})
    return result["messages"]


if __name__ == "__main__":
    print(asyncio.run(main(*sys.argv[1:]))[-1].text)
