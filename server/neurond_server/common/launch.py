"""Starts one of the server's other programs: a worker, a relay or a follower."""

import runpy
import sys
from pathlib import Path

from neurond.protocol.collecting import collect_seldom


def command_for(program: str, home: Path) -> list[str]:
    # -P keeps the working folder, which may hold anything, off the import path. The home is for `ps`.
    return [sys.executable, "-P", "-m", __name__, f"neurond_server.{program}", str(home)]


if __name__ == "__main__":
    collect_seldom()  # until the program calls `settle`
    runpy.run_module(sys.argv[1], run_name="__main__", alter_sys=True)
