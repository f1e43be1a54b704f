"""What local mode promises, seen from scripts of a user's own."""

import json
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from neurond import Client
from support.servers import clean_environment, wait_for

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# It has no __main__ guard, and never closes its client.
CARELESS = """
from neurond import Client

client = Client()
client.create_network("net", "1,1")
next(iter(client.start_training("net", [0, 1], [0.5, 2], epochs=10**12)))
print("training", flush=True)
input()
"""


def processes_on(home):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"NEUROND_HOME={home}\0".encode() in (process / "environ").read_bytes():
                found.append(process)
    return found


def sockets_of(processes, table):
    """The rows of one of the kernel's socket tables that belong to these processes."""
    links = set()
    for descriptor in (each for process in processes for each in (process / "fd").iterdir()):
        with suppress(FileNotFoundError):  # it was closed meanwhile
            links.add(str(descriptor.readlink()))
    inodes = {link.partition("socket:[")[2].rstrip("]") for link in links}
    path = Path("/proc/net", table)
    rows = [row.split() for row in path.read_text().splitlines()] if path.exists() else []
    return [row for row in rows if row[6 if table == "unix" else 9] in inodes]


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("killed", [False, True])
def test_a_careless_script_opens_no_port_and_leaves_nothing_running(tmp_path, killed):
    home, path = tmp_path / "home", tmp_path / "script.py"
    path.write_text(CARELESS)
    environment = clean_environment(NEUROND_HOME=str(home))
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, path], env=environment, text=True, **pipes) as script:
        assert script.stdout.readline() == "training\n"
        family = processes_on(home)
        assert len(family) > 1
        assert sockets_of(family, "tcp") + sockets_of(family, "tcp6") == []
        (socket,) = {row[7] for row in sockets_of(family, "unix") if row[7:]}
        assert stat.S_IMODE(Path(socket).parent.stat().st_mode) == 0o700
        if killed:
            script.kill()
        assert script.communicate("\n") == ("", "")
    wait_for(lambda: not processes_on(home))
    with Client(home=home) as client:
        assert [job.state for job in client.list_jobs()] == ["interrupted"]


@on_linux
@pytest.mark.slow
def test_a_forked_child_does_not_keep_the_worker_alive(tmp_path):
    home = tmp_path / "home"
    forking = CARELESS.replace('print("training",', "import os\nif not os.fork(): print(os.getpid(),")
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = clean_environment(NEUROND_HOME=str(home))
    with subprocess.Popen([sys.executable, "-c", forking], env=environment, **options) as script:
        child = Path("/proc", script.stdout.readline().strip())
        assert len(processes_on(home)) > 2
        script.kill()
        wait_for(lambda: processes_on(home) == [child])
        script.stdin.write("\n")
    wait_for(lambda: not processes_on(home))


def test_a_remote_client_loads_no_server_code(shared_server):
    code = f"""
import json, sys, neurond, neurond.cli
neurond.Client({shared_server.address!r}).list_networks()
print(json.dumps(list(sys.modules)))
"""
    loaded = set(json.loads(subprocess.check_output([sys.executable, "-c", code])))
    assert "grpc" in loaded
    assert not loaded & {"numba", "nn_core", "neurond_server", "sqlalchemy", "pyarrow", "pandas"}


def test_commands_that_need_only_the_catalogue_load_no_engine_or_table_reader(tmp_path):
    with Client(home=tmp_path) as client:
        client.create_network("gate", "2,1")
        for _ in range(2):
            client.reset("gate")
    code = """
import json, shlex, sys, neurond.cli
for line in sys.argv[1:]:
    neurond.cli.app(shlex.split(line), standalone_mode=False)
print(json.dumps(list(sys.modules)))
"""
    lines = ["ls", "ls gate", "show gate", "rollback gate", "promote gate@2", "history gate", "jobs", "check"]
    lines += ["rm gate@1 --yes"]
    environment = clean_environment(NEUROND_HOME=str(tmp_path))
    said = subprocess.check_output([sys.executable, "-c", code, *lines], env=environment, text=True)
    loaded = set(json.loads(said.splitlines()[-1]))
    assert {"sqlalchemy", "neurond_server.app.server"} <= loaded
    assert not loaded & {"numba", "pyarrow", "pandas", "narwhals", "alembic", "uvicorn", "jinja2", "onnx"}


def test_the_environment_names_the_server_unless_a_home_is_given(shared_server, monkeypatch, tmp_path):
    monkeypatch.setenv("NEUROND_SERVER", shared_server.address)
    with Client() as remote, Client(home=tmp_path) as local:
        assert shared_server.address in remote.location
        assert str(tmp_path) in local.location
