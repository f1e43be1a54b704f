import sys
from pathlib import Path

import pytest


def test_json_and_csv_hold_the_same_reasons(run, classifier):
    Path("new.csv").write_text("plan,age,rest\nfree,60,a\n=1+1,,b\n")
    command = f"classify {classifier} new.csv --reasons 2 --keep rest"
    objects, rows = run(command, "--json").json_lines, run(command).rows
    assert objects[0]["reasons"][0] == {
        "column": "plan",
        "value": "free",
        "effect": float(rows[0]["reason_1_effect"]),
    }
    for each, row in zip(objects, rows, strict=True):
        total = each["typical"] + sum(reason["effect"] for reason in each["reasons"]) + each["rest"]
        assert total == pytest.approx(each["probability"]) and each["explained"] == each["label"]
        assert each["rest_"] == row["input_rest"] and each["typical"] == float(row["typical"])
    assert {rows[1]["reason_1_value"], rows[1]["reason_2_value"]} == {"'=1+1", ""}


def test_several_outputs_are_each_explained(run, remote, name):
    remote.create_network(name, "2,2", weights=[([[1, 0], [0, -2]], [0, 5])])
    Path("x.csv").write_text("3,4\n")
    found = run(f"predict {name} x.csv --reasons 1 --json").json
    assert (found["explained"], found["typical"]) == (["output_0", "output_1"], [0, 5])
    assert found["reasons"][1] == {"column": "input_1", "value": 4, "effect": -8, "output": "output_1"}
    assert run(f"predict {name} x.csv --reasons 1").rows[0]["output_1_reason_1_effect"] == "-8.0"
    assert run(f"predict {name} x.csv --reasons 1 --explain output_1").rows[0]["reason_1"] == "input_1"


def test_a_terminal_gets_the_reasons_below_each_row(run, remote, name, monkeypatch):
    remote.create_network(name, "3,1", weights=[([[1, -20, 0.5]], [100])])
    Path("x.csv").write_text("3,4,1\n")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run(f"predict {name} x.csv --reasons 2").out.splitlines()[2:] == [
        "    output_0: 23.50, where 100.0 is typical",
        "        -80.00  input_1 = 4",
        "         +3.00  input_0 = 3",
        "         +0.50  the other columns",
    ]
