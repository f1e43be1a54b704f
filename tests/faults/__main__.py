"""Run scenarios at full size: PYTHONPATH=tests python -m faults [SCENARIO ...]"""

import json
import sys
import tempfile
from pathlib import Path

from faults import damage, kills, link, soak, streams
from support.servers import Daemon

SCENARIOS = {"kills": kills, "damage": damage, "soak": soak, "streams": streams, "link": link}

Daemon.defaults = {}  # as many processes as a user gets
names = sys.argv[1:] or list(SCENARIOS)
if not set(names) <= set(SCENARIOS):
    sys.exit(f"choose from {', '.join(SCENARIOS)}")
for name in names:
    if name == "link" and (reason := link.obstacle()):
        print(json.dumps({name: {"skipped": reason}}))
        continue
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps({name: SCENARIOS[name].run(Path(folder))}), flush=True)
