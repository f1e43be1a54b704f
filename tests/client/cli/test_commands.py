"""What each command prints, and how it ends."""

import re
import socket
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import typer

from neurond.cli import app
from support.samples import TINY, as_csv, constant, customers, line

SMALL = "--members 1 --hidden 16 --epochs 2"


@pytest.mark.parametrize("command", typer.main.get_group(app).commands)
def test_help(run, command):
    assert run(f"{command} --help").out.startswith(f"Usage: neurond {command}")


def test_version(run):
    assert run("--version").out == f"neurond {version('neurond')}\n"


def test_train_tells_its_story_on_stderr_and_its_result_on_stdout(run, name, shared_server):
    out, err = run(f"train {name} customers.csv --target churned {SMALL}")
    assert err.startswith(f"Writing to the server at {shared_server.address}.")
    assert re.search(r"plan +category +input", err)
    assert "300 rows; the task is classification" in err
    assert "epoch 2," in err
    assert err.endswith(f"Next: neurond classify {name} customers.csv\n")
    assert re.search(r"held-out rows +model +constant guess +standard error\naccuracy", out)
    assert out.endswith(f"{name}@1 is live.\n")


def test_train_passes_its_options_on(run, name):
    options = "--target CHURNED --column age=category --ignore plan --class-weight yes=2 --time-limit 2m"
    result = run(f"train {name} customers.csv {options} --seed 0 --no-embeddings {SMALL} --json").json
    assert result["overrides"] == TINY | {
        "target": ["churned"],
        "task": "classification",
        "columns": {"age": "category", "plan": "ignored"},
        "class_weights": {"yes": 2},
        "time_limit": 120,
        "seed": 0,
        "embeddings": False,
    }
    assert (result["version"], result["live"], result["classes"]) == (1, True, ["no", "yes"])
    assert run(f"train {name} customers.csv --json").json["overrides"] == result["overrides"]


def test_array_files_name_their_targets_by_key_or_in_a_second_file(run, name):
    table = line()
    np.save("x.npy", x := np.column_stack([table["x"], table["z"]]))
    np.save("y.npy", table["y"])
    np.savez("both.npz", x=x, y=table["y"])
    apart = "x.npy --targets y.npy"
    validation = "--validation x.npy --validation-targets y.npy"
    trained = run(f"train {name} {apart} {validation} {SMALL} --json").json
    assert run(f"evaluate {name} {apart} --json").json["rmse"] == pytest.approx(
        trained["scores"]["rmse"], rel=1e-4
    )
    run(f"train {name}.z both.npz --target y {SMALL}")
    assert run(f"predict {name}.z both.npz").out == run(f"predict {name}.z x.npy").out


def test_predict(run, remote, regressor, classifier):
    rows = run(f"predict {regressor} line.csv --keep z --keep y --interval 0.9").rows
    assert list(rows[0]) == ["z", "input_y", "y", "y_lower", "y_upper"]
    assert [float(row["y"]) for row in rows] == remote.predict(regressor, "line.csv").ravel().tolist()
    lines = run(f"predict {classifier} customers.csv --json").json_lines
    assert [[each["no"], each["yes"]] for each in lines] == remote.predict(
        classifier, "customers.csv"
    ).tolist()


def test_classify(run, remote, classifier):
    answer = remote.classify(classifier, "customers.csv")
    pairs = zip(answer.labels, answer.probabilities.max(axis=1).tolist(), strict=True)
    expected = [{"label": label, "probability": probability} for label, probability in pairs]
    assert run(f"classify {classifier} customers.csv --json").json_lines == expected
    assert run(f"classify {classifier} customers.csv").out == as_csv(expected).decode()


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ("--top 5", ["yes", "no"]),
        ("--top 2 --positive no --threshold 0", ["no", "yes"]),
        ("--min-score 1", [""]),
    ],
)
def test_classify_with_rules(run, classifier, options, labels):
    Path("one.csv").write_text("plan,age\nfree,20\n")
    (row,) = run(f"classify {classifier} one.csv {options}").rows
    assert [cell for column, cell in row.items() if column.startswith("label")] == labels


def test_no_rows_and_unknown_values(run, classifier):
    Path("none.csv").write_text("plan,age\n")
    assert run(f"classify {classifier} none.csv").out == "label,probability\n"
    Path("new.csv").write_text("plan,age\ngold,20\n")
    assert "'plan' had 1 value" in run(f"classify {classifier} new.csv").err


def test_boolean_labels_are_spelled_as_in_the_file(run, name):
    Path("flags.jsonl").write_text('{"x": 1, "y": true}\n{"x": 2, "y": false}\n' * 20)
    run(f"train {name} flags.jsonl --target y {SMALL}")
    assert {row["label"] for row in run(f"classify {name} flags.jsonl").rows} <= {"true", "false"}


def test_evaluate(run, classifier, regressor):
    assert list(run(f"evaluate {classifier} customers.csv --json").json)[:3] == [
        "rows",
        "accuracy",
        "log_loss",
    ]
    assert list(run(f"evaluate {regressor} line.csv --json").json)[:4] == ["rows", "rmse", "mae", "r2"]
    out = run(f"evaluate {classifier} customers.csv --importance").out
    assert re.search(r"precision +recall +as no +as yes", out)
    assert re.search(r"when shuffled(\n(plan|age) .*){2}", out)


def test_a_perceptron_from_start_to_finish(run, name):
    assert run(f"create {name} --layers 2,1:step --init zeros").out == f"Created {name}: 2,1:step.\n"
    assert "no live version" in run(f"show {name}").out
    out, err = run(f"train {name} or.csv --target y --target-error 0 --order sequential --report-rows 1")
    assert re.search(r" 1  0 0  ->   1.000 x", err)
    assert "Goal reached." in out
    Path("weights.json").write_text(run(f"weights {name} --json").out)
    run(f"create {name}.copy --layers 2,1:step --weights weights.json")
    assert run(f"weights {name}.copy").out == run(f"weights {name}").out
    assert [row["label"] for row in run(f"classify {name} or.csv").rows] == list("0111")
    assert len(run(f"learn {name} or.csv").json_lines) == 4
    assert run(f"reset {name}").out == f"{name}@3 is live.\n"
    assert [f"{name}@{number}" in run(f"show {name}@{number}").out for number in (1, 2, 3)] == [True] * 3


def test_managing_versions(run, classifier, name):
    assert run(f"save {classifier} model.json --json").json["version"] == 1
    assert [run(f"load {name} model.json --json").json["version"] for _ in range(3)] == [1, 2, 3]
    assert run(f"promote {name}@1 --alias canary").out == f"{name}@1 is canary.\n"
    assert run(f"rollback {name} --json").json["aliases"] == {"canary": 1, "live": 2}
    assert re.search(rf"{name} +automatic +2 +3 ", run("ls").out)
    assert re.search(r"2 +live +load .* accuracy", run(f"ls {name}").out)
    assert "Classes: no, yes" in run(f"show {name}").out
    assert run(f"show {name}@canary --json").json["number"] == 1
    assert run(f"prune {name} --keep 0 --yes --json").json == {"deleted": [3]}
    run(f"rm {name}@canary --yes")
    run(f"rm {name}@1 --yes")
    assert [each["number"] for each in run(f"ls {name} --json").json["versions"]] == [2]
    run(f"rm {name} -y")
    assert name not in [each["name"] for each in run("ls --json").json["networks"]]


def test_detach_watch_and_cancel(run, remote, name):
    constant(remote, name, 0, 2)
    job = run(f"train {name} or.csv --target y --time-limit 1h --detach").out.strip()
    next(iter(remote.watch(job)))
    assert re.search(rf"{job} +{name} +running", run(f"jobs {name}").out)
    assert f"{name}@2 is kept but not live" in run(f"cancel {job}").out
    assert run(f"watch {job} --json", code=3).json["stop"] == "cancelled"
    assert [each["state"] for each in run(f"jobs {name} --json").json["jobs"]] == ["cancelled"]


def test_the_xor_demo(run, remote):
    out = run("demo xor --seed 1").out
    assert re.search(r"1,000  [01] [01]  -> .*% [█░]{20}", out)
    assert re.findall(r"^([01]) +([01]) +[01] +\S+ +([01])$", out, re.MULTILINE) == list(
        map(tuple, ["000", "011", "101", "110"])
    )
    assert "Settled" in out
    assert not [each for each in remote.list_networks() if each.name.startswith("demo")]


def test_labels_cannot_steer_a_terminal_or_a_spreadsheet(run, name):
    labels = ["=cmd()", "\x1b[2Jred", "-1"]
    Path("odd.csv").write_bytes(
        as_csv([row | {"\x1b[1m": 1, "churned": labels[i % 3]} for i, row in enumerate(customers(30))])
    )
    for command in (
        f"train {name} odd.csv --target churned {SMALL}",
        f"show {name}",
        f"evaluate {name} odd.csv",
    ):
        printed = "".join(run(command))
        assert "\x1b" not in printed
        assert "\\x1b" in printed
    assert {row["churned"] for row in run(f"predict {name} odd.csv --keep churned").rows} == {
        "'=cmd()",
        *labels[1:],
    }
    assert set(run(f"predict {name} odd.csv --json").json_lines[0]) == set(labels)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train {new} absent.csv --target y", "there is no file 'absent.csv'"),
        ("train {new} line.csv", "--target: say which column"),
        ("train {new} line.csv --target w", "--target: there is no column 'w'"),
        ("train {new} line.csv --target y --rate -1", "--learning-rate: must be"),
        ("train {new} line.csv --target y --time-limit soon", "--time-limit: write a time"),
        ("train {new} line.csv --target y --column x", "--column: write NAME=VALUE"),
        ("train {new} line.csv --target y --column x=prose", "--column or --ignore: 'x' cannot be 'prose'"),
        ("train {new} line.csv --target y --ignore w", "--column or --ignore: there is no column 'w'"),
        ("train {new} line.csv --target y --weight-column w", "--weight-column: there is no column"),
        ("train {new} line.csv --target y --validation or.csv", "--validation: there is no column 'x'"),
        ("train {new} line.csv --targets absent", "--targets: there is no file"),
        ("train a/b line.csv --target y", "'a/b' is not a name"),
        ("create {new} --layers 2,1:nope", "--layers: layer 1 has the unknown activation"),
        ("create {new} --layers 2,1 --weights or.csv", "--weights: or.csv must hold JSON"),
        ("predict absent line.csv", "there is no network 'absent'"),
        ("predict {old} or.csv", "there is no column 'x', 'z'"),
        ("predict {old} line.csv --interval 90", "--interval: must be a share"),
        ("predict {old} line.csv --keep id", "--keep: there is no column 'id'"),
        ("classify {old} line.csv", "this model predicts numbers"),
        ("load {new} line.csv", "model file"),
        ("save {old} .", "is not a file"),
        ("rm {old}@1 --yes", "is live"),
        ("watch absent", "there is no job"),
        ("ls --server nowhere", "--server: write HOST:PORT"),
    ],
)
def test_an_error_is_one_line_that_names_the_option(run, name, regressor, command, message):
    out, err = run(command.format(new=name, old=regressor), code=1)
    line = err.splitlines()[-1]
    assert out == ""
    assert line.startswith("error: " + message * message.startswith("--"))
    assert message in line
    assert not re.match(r"error: \w+: ", line)


def test_misuse_exits_with_2(run):
    assert "No such option" in run("ls --colour", code=2).err


def test_an_unreachable_server_is_one_line(run):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        for command in (f"ls --server {address}", f"--server {address} predict any line.csv"):
            assert re.fullmatch(f"error: cannot reach {address}; .*\n", run(command, code=1).err)


def test_local_mode_says_where_it_writes_and_refuses_to_detach(run, monkeypatch, tmp_path):
    monkeypatch.delenv("NEUROND_SERVER")
    monkeypatch.setenv("NEUROND_HOME", str(tmp_path / "home"))
    assert run("create net").err == f"Writing to the local store in {tmp_path / 'home'}.\n"
    assert "neurond serve" in run("train net line.csv --target y --detach", code=1).err
    assert run("jobs --json").json == {"jobs": []}


def test_rows_of_empty_cells_change_no_answer_and_are_counted(run, classifier, tmp_path):
    header, *rows = (tmp_path / "customers.csv").read_text().splitlines()
    empty = "," * header.count(",")
    (tmp_path / "padded.csv").write_text("\n".join([header, rows[0], empty, *rows[1:], empty]))
    padded = run(f"classify {classifier} padded.csv")
    assert padded.out == run(f"classify {classifier} customers.csv").out
    assert "Passed over 2 rows of empty cells" in padded.err


def test_a_totals_row_is_not_scored(run, classifier, tmp_path):
    header, *rows = (tmp_path / "customers.csv").read_text().splitlines()
    lines = [f"id,{header}", *(f"{number},{row}" for number, row in enumerate(rows)), f"Total,{rows[0]}"]
    (tmp_path / "summed.csv").write_text("\n".join(lines))
    shown = run(f"evaluate {classifier} summed.csv --json")
    assert shown.json["rows"] == len(rows) and f"as totals: row {len(rows) + 1}" in shown.err


def test_tune_shows_its_leaderboard(run, name):
    shown = run(f"tune {name} customers.csv --target churned --trials 3 --hidden 8 --ignore age")
    assert shown.out.split()[:2] == ["trial", "loss"] and f"{name}@1 is live." in shown.out
    board = run(f"tune {name} customers.csv --time-limit 0.2s --json").json["progress"]["leaderboard"]
    assert board["best"][0]["loss"] <= board["default_loss"]
    assert "--time-limit: must be" in run(f"tune {name} customers.csv --time-limit 0", code=1).err


def test_runners_up_keep_their_ranks_where_no_class_is_given(run, classifier):
    usual, weak = (
        run(f"classify {classifier} customers.csv --top 2 {more}").rows for more in ("", "--min-score 1")
    )
    assert [row["label_2"] for row in weak] == [row["label_2"] for row in usual]
    assert {row["label"] for row in weak} == {""}


def test_kept_columns_never_share_a_name(run, classifier):
    Path("rows.csv").write_text("plan,age,label,input_label\npro,40,a,b\n")
    (row,) = run(f"classify {classifier} rows.csv --keep label --keep input_label --json").json_lines
    assert list(row.values())[:3] == ["a", "b", "no"]


def test_serve_names_options_as_they_are_typed(start, tmp_path):
    process = start(
        "serve --listen 127.0.0.1:0 --admin-token short", {"NEUROND_HOME": str(tmp_path / "home")}
    )
    assert "error: --admin-token: must be" in process.communicate()[1]


@pytest.mark.parametrize("option", ["--listen", "--health"])
def test_serve_blames_the_address_at_fault(start, tmp_path, option):
    process = start(f"serve --listen 127.0.0.1:0 {option} 50051", {"NEUROND_HOME": str(tmp_path / "home")})
    assert f"error: {option}: write HOST:PORT" in process.communicate()[1]
