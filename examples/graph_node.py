"""A Lingloom team as one node of a LangGraph graph: `python examples/graph_node.py review "A question"`."""

import asyncio
import sys
import uuid
from typing import TypedDict

from langgraph.graph import END, START, StateGraph

from lingloom import Loom


class State(TypedDict):
    ticket: str
    question: str
    answer: str


def team_node(loom: Loom, team: str):
    async def ask_team(state: State) -> dict[str, str]:
        # With the same ids, a node that the graph runs again joins its first turn and pays for nothing twice.
        turn = await loom.ask(team, state["question"], conversation=state["ticket"], message_id="question")
        return {"answer": turn.text}

    return ask_team


async def main(team: str, question: str, ticket: str = uuid.uuid4().hex) -> None:
    async with Loom() as loom:
        graph = StateGraph(State).add_node("team", team_node(loom, team))
        graph.add_edge(START, "team").add_edge("team", END)
        state = await graph.compile().ainvoke({"ticket": ticket, "question": question})
    print(state["answer"])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
