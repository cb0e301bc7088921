import json

from lingloom.cli import main


def test_caps_are_set_listed_and_removed(home, capsys):
    def run(line):
        main([*line.split(), "--json"])
        return json.loads(capsys.readouterr().out)

    run("user add ada --group 7B")
    assert run("cap set --each-in 7b --tokens 50000")["name"] == "7B"
    run("cap set --everyone --money 2.5 --per Month")
    listed = [(cap["holder"], cap["amount"], cap["per"]) for cap in run("cap list")["caps"]]
    assert listed == [("everyone", 2.5, "month"), ("member", 50_000, "day")]
    assert not run("cap set --user ada --everyone --tokens 1")["ok"]
    assert run("cap remove --group 7B")["error"]["code"] == "cap_not_found"
    assert len(run("cap remove --each-in 7B")["removed"]) == 1


def test_a_cap_in_money_names_the_agents_that_it_stops(home, capsys):
    main(["cap", "set", "--everyone", "--tokens", "5"])
    assert capsys.readouterr().err == ""
    main(["cap", "set", "--everyone", "--money", "5"])
    assert "agents with no prices do not answer: starter-checker, " in capsys.readouterr().err
