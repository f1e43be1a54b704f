"""Signals, pipes and terminals, which need a process of the command's own."""

import os
import pty
import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from support.samples import as_csv, constant, customers


@pytest.fixture
def on_terminal(start):
    def on_terminal(command, typed=""):
        ours, theirs = pty.openpty()
        process = start(command, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        os.write(ours, typed.encode())
        screen = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while more := os.read(ours, 4096):
                screen += more
        os.close(ours)
        return process.wait(), screen.decode()

    return on_terminal


def interrupt_once_training(process):
    assert any(line.startswith("epoch") for line in process.stderr)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate()
    assert (process.returncode, "Traceback" in err) == (130, False)
    return out


@pytest.mark.parametrize("is_local", [False, True])
def test_ctrl_c_keeps_the_best_weights(start, name, tmp_path, is_local):
    environment = {"NEUROND_HOME": str(tmp_path / "home")} if is_local else None
    process = start(f"train {name} line.csv --target y --epochs 1000000000 --patience 0", environment)
    assert f"{name}@1 is kept but not live: its job was cancelled" in interrupt_once_training(process)


def test_ctrl_c_leaves_a_watched_job_running(start, remote, name):
    job = remote.start_training(constant(remote, name, 0, 2), "or.csv", target="y", time_limit=3600)
    interrupt_once_training(start(f"watch {job.id}"))
    assert job.cancel().state == "running"


def test_rows_from_stdin(start, run, name):
    text = Path("customers.csv").read_text()
    start(f"train {name} - --target churned --epochs 1").communicate(text)
    assert start(f"classify {name} -").communicate(text)[0] == run(f"classify {name} customers.csv").out


def test_learn_answers_each_line_as_it_comes(start, remote, name):
    process = start(f"learn {constant(remote, name, 0)} - --target y --optimizer sgd --rate 0.25")
    for output in (0.0, 4.0):
        print('{"x": 1, "y": 8}', file=process.stdin, flush=True)
        assert process.stdout.readline() == f'{{"outputs": [{output}]}}\n'
    said = process.communicate("oops\n")[1]
    assert "line 3 is not JSON" in said and f"{name}@2 is live" in said
    assert remote.predict(name, [1]) == 6


@pytest.mark.parametrize("count", [1, 50_000])
def test_a_reader_that_leaves_is_no_error_to_report(start, classifier, count):
    Path("rows.csv").write_bytes(as_csv(customers(count)))
    process = start(f"classify {classifier} rows.csv")
    process.stdout.close()
    assert process.stderr.read() == ""


@pytest.mark.parametrize(("typed", "code"), [("y\n", 0), ("\n", 1)])
def test_rm_asks_first(on_terminal, remote, name, typed, code):
    ended, screen = on_terminal(f"rm {constant(remote, name, 0)}", typed)
    assert f"Delete {name} and its 1 version?" in screen
    assert (ended, name in [each.name for each in remote.list_networks()]) == (code, bool(code))


def test_a_terminal_gets_a_bar_and_a_table(on_terminal, name):
    assert "█" * 20 + " 100%" in on_terminal(f"train {name} customers.csv --target churned --epochs 2")[1]
    assert on_terminal(f"classify {name} customers.csv")[1].startswith("label  probability")


def test_a_terminal_gets_the_leaderboard_once(on_terminal, name):
    screen = on_terminal(f"tune {name} customers.csv --target churned --hidden 4 --trials 1")[1]
    assert len(re.findall(r"trial +loss", screen.rpartition("█")[2])) == 1


def test_learn_says_what_ctrl_c_published(start, remote, name):
    process = start(f"learn {constant(remote, name, 0)} - --target y")
    print('{"x": 1, "y": 8}', file=process.stdin, flush=True)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130 and f"is published: {name}@2 is live" in process.stderr.read()


def test_a_model_goes_through_pipes(start, remote, name):
    saving = start(f"save {constant(remote, name, 5)} -")
    assert start(f"load {name}.copy -", stdin=saving.stdout).wait() == 0
    assert remote.predict(f"{name}.copy", [1]) == 5 and not Path("-").exists()


def test_saving_to_a_redirected_stdout_adds_only_the_model(start, remote, name):
    remote.save(constant(remote, name, 5), "model")
    Path("log").write_bytes(b"earlier")
    with Path("log").open("ab") as log:
        assert start(f"save {name} /dev/stdout", stdout=log).wait() == 0
        remote.save(name, f"/dev/fd/{log.fileno()}")
    assert Path("log").read_bytes() == b"earlier" + Path("model").read_bytes() * 2
