"""The Tab key, through the script that bash is given."""

import os
import subprocess
import sys
from pathlib import Path

from support.samples import constant
from support.servers import clean_environment


def offered(*lines, **variables):
    """What bash would offer at the end of each line."""
    script = 'source <(neurond --show-completion)\nhandler=$(complete -p neurond | grep -o "_[a-z_]*")\n'
    for line in lines:
        script += (
            f"COMP_WORDS=({line}); COMP_CWORD={line.count(' ')}; $handler neurond; echo ${{COMPREPLY[*]}}\n"
        )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = clean_environment(PATH=path, **variables)
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout.splitlines()


def test_commands_options_and_names_complete(shared_server, remote, name):
    lines = "neurond expo", "neurond export x y --mat", f"neurond show {constant(remote, name, 0)[:-1]}"
    assert offered(*lines, NEUROND_SERVER=shared_server.address) == ["export", "--matrix", name]


def test_completing_a_name_opens_no_local_store(tmp_path):
    assert offered("neurond show n", NEUROND_HOME=str(tmp_path / "home")) == [""]
    assert not (tmp_path / "home").exists()
