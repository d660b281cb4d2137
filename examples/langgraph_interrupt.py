"""A LangGraph graph whose `interrupt` is answered in Slack: python langgraph_interrupt.py ORDER AMOUNT"""

import asyncio
import sys
from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from sayso import Client, Denied


class State(TypedDict, total=False):
    order: int
    amount: int
    outcome: str


def refund(state: State) -> State:
    args = {"order": state["order"], "amount": state["amount"]}
    # LangGraph runs this node again from its start when it resumes, so nothing above this line may have an effect.
    answer = interrupt({"tool": "refund", "args": args, "editable": ["amount"]})
    if answer["type"] == "reject":
        return {"outcome": f"Not approved: {answer['message']}"}
    args = answer["args"]
    print(f"Refunding {args['amount']} on order {args['order']}")
    return {**args, "outcome": "Refunded."}


async def answer_in_slack(sayso, graph, config, paused):
    """Ask about one interrupt, and resume the graph. The card then shows whether that step failed."""
    asked = paused.value
    try:
        async with sayso.approved(asked["tool"], asked["args"], editable=asked["editable"]) as decision:
            answer = {"type": "edit" if decision.changes else "approve", "args": asked["args"] | decision.changes}
            return await graph.ainvoke(Command(resume={paused.id: answer}), config)
    except Denied as denial:
        return await graph.ainvoke(Command(resume={paused.id: {"type": "reject", "message": str(denial)}}), config)


async def main(order, amount):
    graph = StateGraph(State).add_node(refund).add_edge(START, "refund").compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": f"order-{order}"}}
    state = await graph.ainvoke({"order": order, "amount": amount}, config)
    async with Client() as sayso:
        while paused := state.get("__interrupt__"):
            state = await answer_in_slack(sayso, graph, config, paused[0])
    return state


if __name__ == "__main__":
    print(asyncio.run(main(*map(int, sys.argv[1:])))["outcome"])
