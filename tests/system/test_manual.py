"""The commands that open docs/deployment.md, with local processes standing in for the container."""

import re
import subprocess
import sys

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


def test_from_docker_run_to_neurond_train(tmp_path):
    page = (ROOT / "docs/deployment.md").read_text().replace("ml.example.com", "localhost")
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[:2])
    options = re.search(r"docker run .* serve (.*)", script)[1].split()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    with Daemon(tmp_path / "store", *options, "--health", "127.0.0.1:0", listen="0.0.0.0:0") as daemon:
        script = script.replace("localhost:50051", daemon.address.replace("0.0.0.0", "localhost"))
        environment = clean_environment(PYTHON=sys.executable, PROBES=daemon.events("serving")[0]["health"])
        output = subprocess.check_output(
            ["bash", "-ec", DOCKER + script], cwd=tmp_path, env=environment, text=True
        )
    assert output.count("Gentoo") > 100
