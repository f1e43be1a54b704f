"""Commands of the manual that need other programs. Local processes stand in for the container."""

import re
import subprocess
import sys

import psycopg
import pytest

from support.operations import ROOT
from support.servers import Daemon, clean_environment

DOCKER = """
neurond() { "$PYTHON" -m neurond "$@"; }
docker() {
  case $1 in
    exec) shift 2; NEUROND_HOME=store NEUROND_HEALTH=$PROBES "$@" ;;
    cp) cp "${2/neurond:\\/data/store}" "$3" ;;
  esac
}
"""


@pytest.mark.slow
def test_from_docker_run_to_neurond_train(tmp_path):
    page = (ROOT / "docs/deployment.md").read_text().replace("ml.example.com", "localhost")
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[:2])
    options = re.search(r"docker run .* serve (.*)", script)[1].split()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    with Daemon(tmp_path / "store", *options, "--health", "127.0.0.1:0", listen="0.0.0.0:0") as daemon:
        script = script.replace("localhost:50051", daemon.address.replace("0.0.0.0", "localhost"))
        script = script.replace("https://localhost:50080", daemon.url.replace("0.0.0.0", "localhost"))
        environment = clean_environment(PYTHON=sys.executable, PROBES=daemon.events("serving")[0]["health"])
        output = subprocess.check_output(
            ["bash", "-ec", DOCKER + script], cwd=tmp_path, env=environment, text=True
        )
    assert output.count("Gentoo") > 100 and '"name":"penguins"' in output.replace(" ", "")


@pytest.mark.slow
def test_the_pipe_from_psql(new_shared, shared_server, remote):
    command = re.search(r"`(psql .*)`", (ROOT / "docs/data.md").read_text())[1]
    database = new_shared().database
    with psycopg.connect(database) as connection:
        connection.execute(
            "create table sales as select date '2024-01-01' + n * 37 % 60 as day, n % 7 * 1.5 as price,"
            " n % 5 * interval '9 hours' as wait, n * n % 41 + n % 7 * 10.5 as units"
            " from generate_series(1, 60) n"
        )
    settings = psycopg.conninfo.conninfo_to_dict(database)
    variables = {f"PG{key.upper()}".replace("DBNAME", "DATABASE"): value for key, value in settings.items()}
    environment = clean_environment(PYTHON=sys.executable, NEUROND_SERVER=shared_server.address, **variables)
    subprocess.run(["bash", "-eo", "pipefail", "-c", DOCKER + command], env=environment, check=True)
    assert len(remote.predict("sales", [{"day": "2024-03-01", "price": 3, "wait": "1 day 03:00:00"}])) == 1
