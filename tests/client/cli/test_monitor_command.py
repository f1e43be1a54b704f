"""What `classify` and `monitor` say when a column goes missing."""

from pathlib import Path

from support.samples import as_csv, rows_of


def test_a_column_gone_missing_shows_in_the_reply_and_in_the_monitor(run, name):
    table = {"a": [step % 17 for step in range(200)], "b": [step % 7 / 2 for step in range(200)]}
    Path("train.csv").write_bytes(as_csv(rows_of(table | {"y": [a > 8 for a in table["a"]]})))
    Path("broken.csv").write_text("a,b\n" + ",1\n,2\n,3\n,0\n,0.5\n,1.5\n,2.5\n" * 20 + "500,1\n")
    run(f"train {name} train.csv --target y --members 2 --hidden 4 --epochs 5")
    assert run(f"monitor {name}").out == f"{name}@1 has answered no rows yet.\n"
    assert run(f"classify {name} train.csv").err == ""
    assert run(f"monitor {name} --json").json["drifted"] == []

    said = run(f"classify {name} broken.csv").err
    assert "Column 'a' had 140 values missing" in said and "Column 'a' had 1 value far outside" in said
    assert run(f"monitor {name} --window 2h --json", code=3).json["drifted"] == ["a"]
    assert "of values are missing, up from 0%" in run(f"monitor {name}", code=3).out
    assert [name, "1", "341", "a"] in [
        line.replace(",", "").split()[:4] for line in run("monitor", code=3).out.splitlines()
    ]
    assert "--window: write a number of hours or days" in run(f"monitor {name} --window soon", code=1).err
