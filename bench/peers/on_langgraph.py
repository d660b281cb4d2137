"""LangGraph's `interrupt`. It has resumed when the second call returns, which is when the decision is known stored."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from time import perf_counter
from typing import Any, TypedDict

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Durability, interrupt

from bench.cycles import ARGS, Contender, require, sqlite_durability


class State(TypedDict, total=False):
    args: dict[str, Any]
    verdict: str


async def ask(state: State) -> State:
    return {"verdict": interrupt(state["args"])}


@asynccontextmanager
async def contender(database: str, durability: Durability = "sync") -> AsyncIterator[Contender]:
    async with AsyncSqliteSaver.from_conn_string(database) as saver:
        await saver.setup()
        graph = StateGraph(State).add_node(ask).add_edge(START, "ask").compile(checkpointer=saver)

        async def cycle(name: str) -> float:
            invoke = partial(graph.ainvoke, config={"configurable": {"thread_id": name}}, durability=durability)
            require("__interrupt__" in await invoke({"args": ARGS}), "an interrupt")
            began = perf_counter()
            require((await invoke(Command(resume="yes")))["verdict"] == "yes", "a yes")
            return perf_counter() - began

        yield Contender(cycle, f"{await sqlite_durability(saver.conn.execute_fetchall)}, durability={durability}")


# Its quickest mode stores the decision only once the graph ends, so after any action that follows the interrupt.
storing_at_exit = partial(contender, durability="exit")
