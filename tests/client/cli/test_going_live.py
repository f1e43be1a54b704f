"""What a script and its reader see of a retrain."""

from pathlib import Path

from support.samples import as_csv, line, rows_of

SMALL = "--members 1 --hidden 16 --epochs 2"


def test_a_held_back_version_gives_status_3(run, name):
    run(f"train {name} line.csv --target y {SMALL} --note first")
    assert f"neurond promote {name}@2" in run(f"train {name} line.csv --target x", code=3).out
    run(f"save {name}@2 other.json")
    assert run(f"load {name} other.json --json", code=3).json["held_back"]
    assert "no alias has moved" in run(f"load {name} other.json --no-promote").out
    assert f"{name}@5 is canary." in run(f"load {name} other.json --alias canary --promote").out
    assert "It was held back: " in run(f"show {name}@2").out
    assert "From: line.csv, 300 rows, SHA-256" in run(f"show {name}").out
    run(f"promote {name}@2 --note", "a \x1b[2J note")
    history = run(f"history {name}").out
    assert "a \\x1b[2J note" in history and f"A rollback of live would go to {name}@1." in history
    assert run(f"history {name} --json").json["rollbacks"] == {"canary": [], "live": [1]}


def test_ls_shows_only_scores_that_compare(run, name):
    Path("other.csv").write_bytes(as_csv(rows_of(line(seed=1))))
    for file in ("other.csv", "line.csv", "line.csv"):
        run(f"train {name} {file} --target y {SMALL} --promote")
    listed = run(f"ls {name}").out.splitlines()
    assert ["RMSE" in each for each in listed[1:4]] == [True, True, False]
    assert f"neurond compare {name}@1 {name}@3" in listed[-1]
    assert "cannot tell them apart" in run(f"compare {name}@2 {name} other.csv").out
    assert run(f"compare {name}@1 {name} other.csv --json").json["second_scores"]["rows"] == 300
