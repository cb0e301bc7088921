from lingloom.catalog.changes import between
from lingloom.specs import AgentSpec, Blueprint, Node, TeamSpec


def blueprint(*ids, instructions="", x=0):
    nodes = [Node(id=id, role="agent", agent="one", position={"x": x}) for id in ids]
    agent = AgentSpec(connection="main", model="m", instructions=instructions)
    return Blueprint(team=TeamSpec(template="topic_auction", nodes=nodes), agents={"one": agent})


def shown(old, new):
    return {(c.part, c.name, c.field): [line.sign + line.text for line in c.lines] for c in between(old, new)}


def test_moving_nodes_is_no_change_but_reordering_them_is():
    assert shown(blueprint("a", "b"), blueprint("a", "b", x=50)) == {}
    assert list(shown(blueprint("a", "b"), blueprint("b", "a"))) == [("team", "", "nodes")]


def test_a_node_that_comes_or_goes_is_shown_whole():
    assert shown(blueprint("a", "b"), blueprint("c", "a")) == {
        ("node", "c", ""): ["+role: agent", "+agent: one"],
        ("node", "b", ""): ["-role: agent", "-agent: one"],
    }


def test_long_instructions_show_only_the_lines_around_a_change():
    text = "\n".join(map(str, range(100)))
    old, new = blueprint(instructions=text), blueprint(instructions=text.replace("50", "fifty"))
    assert shown(old, new) == {
        ("agent", "one", "instructions"): [" 48", " 49", "-50", "+fifty", " 51", " 52"]
    }
