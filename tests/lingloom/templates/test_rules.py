import pytest

from lingloom.specs import AgentSpec, TeamSpec
from lingloom.templates.rules import check_team, diagram

AGENTS = {
    "chat": AgentSpec(connection="main", model="m"),
    "flow": AgentSpec(connection="coze", workflow_id="1"),
}


def team(template, nodes, **fields):
    """Nodes are written id:role or id:role:agent."""
    parts = [(*node.split(":"), "chat") for node in nodes.split()]
    return TeamSpec(
        template=template, nodes=[{"id": p[0], "role": p[1], "agent": p[2]} for p in parts], **fields
    )


def bidder(**config):
    return TeamSpec(
        template="topic_auction", nodes=[{"id": "a", "role": "agent", "agent": "chat", "config": config}]
    )


def problems(draft):
    return {(issue.path, issue.code) for issue in check_team(draft, AGENTS)}


DESK = "s:supervisor a:specialist"
BOTH_WAYS = [["s", "a"], ["a", "s"]]


@pytest.mark.parametrize(
    "draft",
    [
        team("topic_auction", "a:agent:flow"),
        team("supervisor", DESK),
        team("supervisor", DESK, edges=[{"source": "s", "target": "a", "condition": None}, ["a", "s"]]),
        team("handoff", "a:agent b:agent c:agent", entry_node="b"),
        team("parallel_review", "s:source r:reviewer j:judge"),
        team("plan_execute", "p:planner e:executor:flow r:replanner", max_rounds=40),
        bidder(base_bid=-100, keywords=["x" * 128] * 100),
    ],
)
def test_sound_teams_pass(draft):
    assert problems(draft) == set()


@pytest.mark.parametrize(
    ("draft", "path", "code"),
    [
        (team("graph", "a:agent"), "template", "unknown_template"),
        (team("topic_auction", "a:agent a:agent"), "nodes", "duplicate_node"),
        (team("topic_auction", ""), "nodes", "invalid_role_count"),
        (team("supervisor", f"{DESK} t:supervisor"), "nodes", "invalid_role_count"),
        (team("supervisor", f"{DESK} x:judge"), "nodes.2.role", "invalid_role"),
        (team("supervisor", "s:supervisor a:specialist:flow"), "nodes.1.agent", "workflow_role_forbidden"),
        (
            team("plan_execute", "p:planner:flow e:executor r:replanner"),
            "nodes.0.agent",
            "workflow_role_forbidden",
        ),
        (bidder(base_bid=True), "nodes.0.config.base_bid", "invalid_bid_weight"),
        (bidder(topic_bonus=101), "nodes.0.config.topic_bonus", "invalid_bid_weight"),
        (bidder(keywords="python"), "nodes.0.config.keywords", "invalid_topic_terms"),
        (bidder(topics=[" "]), "nodes.0.config.topics", "invalid_topic_terms"),
        (bidder(instructions=["x"]), "nodes.0.config.instructions", "invalid_instructions"),
        (team("supervisor", DESK, edges=[*BOTH_WAYS, ["s", "ghost"]]), "edges.2", "unknown_endpoint"),
        (team("supervisor", DESK, edges=[*BOTH_WAYS, ["a", "a"]]), "edges.2", "self_loop"),
        (team("supervisor", DESK, edges=[*BOTH_WAYS, ["s", "a"]]), "edges.2", "duplicate_edge"),
        (
            team("supervisor", DESK, edges=[["s", "a", "x > 1"], ["a", "s"]]),
            "edges.0.condition",
            "condition_forbidden",
        ),
        (team("supervisor", DESK, edges=[["s", "a"]]), "edges", "required_edge_missing"),
        (team("topic_auction", "a:agent b:agent", edges=[["a", "b"]]), "edges.0", "edge_forbidden"),
        (team("handoff", "a:agent s:agent", entry_node="a", edges=BOTH_WAYS), "edges", "cycle_forbidden"),
        (team("handoff", "a:agent b:agent", entry_node="a", edges=[["b", "a"]]), "edges", "unreachable_node"),
        (team("handoff", "a:agent b:agent"), "entry_node", "entry_required"),
        (team("handoff", "a:agent b:agent", entry_node="c"), "entry_node", "entry_unknown"),
        (team("supervisor", DESK, max_rounds=0), "max_rounds", "invalid_limit"),
        (team("supervisor", DESK, max_rounds=41), "max_rounds", "invalid_limit"),
    ],
)
def test_each_broken_rule_is_named_at_its_place(draft, path, code):
    assert problems(draft) == {(path, code)}


def test_all_problems_come_at_once():
    draft = team("supervisor", "a:specialist a:boss", edges=[["a", "a"]], max_rounds=99)
    codes = {code for _, code in problems(draft)}
    assert codes == {"duplicate_node", "invalid_role_count", "invalid_role", "self_loop", "invalid_limit"}


def test_diagram_draws_the_required_edges():
    assert diagram(team("supervisor", DESK)).split("\n    ") == [
        "flowchart LR",
        'n0["s"]',
        'n1["a"]',
        "n0 --> n1",
        "n1 --> n0",
    ]
