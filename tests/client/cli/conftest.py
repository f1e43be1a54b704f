import csv
import io
import json
import subprocess
import sys
from typing import NamedTuple

import pytest

from neurond.cli import main
from support.samples import QUICK, as_csv, customers, line, rows_of, unique_name
from support.servers import NEUROND, clean_environment


class Outcome(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def json_lines(self):
        return list(map(json.loads, self.out.splitlines()))

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "customers.csv").write_bytes(as_csv(customers()))
    (tmp_path / "line.csv").write_bytes(as_csv(rows_of(line())))
    (tmp_path / "or.csv").write_text("a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,1\n")


@pytest.fixture
def run(shared_server, monkeypatch, capsys):
    """Run a command in this process, which is far quicker than starting one, and check its exit code."""
    monkeypatch.setenv("NEUROND_SERVER", shared_server.address)
    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")  # so that what `main` sets is undone
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")

    def run(command, *words, code=0):
        monkeypatch.setattr(sys, "argv", ["neurond", *command.split(), *words])
        with pytest.raises(SystemExit) as ended:
            main()
        outcome = Outcome(*capsys.readouterr())
        assert ended.value.code == code, outcome.err
        return outcome

    return run


@pytest.fixture
def start(shared_server):
    """Start a command as a process of its own, with pipes unless told otherwise."""
    started = []

    def start(command, env=None, **streams):
        environment = clean_environment(**env or {"NEUROND_SERVER": shared_server.address})
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
        started.append(subprocess.Popen([*NEUROND, *command.split()], env=environment, text=True, **streams))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def classifier(remote):
    return remote.train(unique_name(), customers(), target="churned", **QUICK).network


@pytest.fixture(scope="session")
def regressor(remote):
    return remote.train(unique_name(), line(), target="y", **QUICK).network
