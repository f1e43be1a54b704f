"""Logging predictions and recording outcomes from the command line."""

from pathlib import Path

import pytest

from support.samples import TINY, as_csv, customers, line, rows_of


def test_from_logging_to_real_accuracy_and_off_again(run, name, regressor):
    run(f"save {regressor} model")
    run(f"load {name} model")
    assert run(f"log {name} --json").json == {"log": None}
    assert "--days: is needed" in run(f"log {name} --id ref", code=1).err
    run(f"log {name} --id ref --days 30")
    rows = [{"ref": number or "", **row} for number, row in enumerate(rows_of(line(40, seed=1)))]
    Path("rows.csv").write_bytes(as_csv(rows))
    run(f"predict {name} rows.csv")
    assert "39 matched a prediction, 0 unknown" in run(f"outcomes {name} rows.csv").out
    assert run(f"outcomes {name} rows.csv --json").json["unchanged"] == 39
    shown = run(f"show {name}").out
    assert "logged by 'ref' for 30 days: 39 so far" in shown and "1 row with no usable 'ref'" in shown
    watched = run(f"monitor {name}").out
    assert "in training" in watched and "RMSE" in watched
    (version,) = run(f"monitor {name} --json").json["accuracy"]["versions"]
    assert version["scores"]["rmse"] == run(f"evaluate {name} --logged --json").json["rmse"]
    assert "--logged: cannot go with a table" in run(f"evaluate {name} rows.csv --logged", code=1).err
    assert "--yes" in run(f"log {name} --off", code=1).err
    assert "does not log" in run(f"log {name} --off --yes").out


def test_a_threshold_is_chosen_on_the_log_and_monitor_restates_its_promise(run, remote, name):
    remote.train(name, customers(), target="churned", **TINY)
    run(f"log {name} --id ref --days 30")
    rows = [{"ref": number, **row} for number, row in enumerate(customers(seed=1))]
    Path("rows.csv").write_bytes(as_csv(rows))
    run(f"classify {name} rows.csv")
    run(f"outcomes {name} rows.csv")
    assert "--logged: cannot go with a table" in run(f"threshold {name} rows.csv --logged", code=1).err
    on_file = run(f"threshold {name} rows.csv --json").json
    assert run(f"threshold {name} --logged --json").json["points"] == on_file["points"]
    assert f"On {len(rows)} logged rows" in run(f"threshold {name} --logged --recall 0.3").out
    Path("rows.csv").write_bytes(as_csv([row | {"ref": -1 - row["ref"]} for row in rows]))
    run(f"classify {name} rows.csv")
    run(f"outcomes {name} rows.csv")
    first, second = (each.promised.accuracy for each in remote.monitor(name).accuracy.versions)
    assert first != second == run(f"show {name} --json").json["training"]["scores"]["accuracy"]
    real, shown = remote.evaluate(name, logged=True).classes[1], run(f"monitor {name}").out
    assert "'yes' as the positive class" in shown
    assert list(map(float, shown.split()[-2:])) == pytest.approx([real.precision, real.recall], abs=1e-3)
    Path("ids.csv").write_text("ref,age\n1,20\n")
    assert "add the true answers" in run(f"outcomes {name} ids.csv", code=1).err
