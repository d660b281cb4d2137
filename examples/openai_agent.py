"""An OpenAI Agents run that waits for a yes in Slack: python openai_agent.py MODEL "Refund order 42" """

import asyncio
import json
import sys

from agents import Agent, Runner, function_tool, set_tracing_disabled

from sayso import Client

set_tracing_disabled(True)  # or the SDK uploads each run, with its tools' arguments


@function_tool(needs_approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    print(f"Refunding order {order}")
    return "Refunded."


async def main(model, prompt):
    agent = Agent(name="Support", model=model, tools=[refund])
    result = await Runner.run(agent, prompt)
    async with Client() as sayso:
        while result.interruptions:
            state = result.to_state()
            for call in result.interruptions:
                if decision := await sayso.ask(call.name, json.loads(call.arguments or "{}")):
                    state.approve(call)
                else:
                    state.reject(call, rejection_message=f"Not approved: {decision.reason}")
            result = await Runner.run(agent, state)
    return result


if __name__ == "__main__":
    print(asyncio.run(main(*sys.argv[1:])).final_output)
