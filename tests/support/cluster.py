"""A real Ray cluster that reaches nothing but loopback. This file is also the program that keeps it."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from support.servers import clean_environment

# For the cluster and for every server that joins it. Despite its name, the second keeps Ray to 127.0.0.1.
ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class RayCluster:
    """Give a server `--ray cluster.address`, and `cluster.environment`."""

    def __enter__(self):
        import platformdirs

        self._folder = tempfile.TemporaryDirectory(prefix="ray")  # short, as it holds sockets
        home, self.nodes = Path(self._folder.name), []
        # Without this file, Ray asks the clouds' metadata services where it is, even with usage stats off.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.environment = ENVIRONMENT | {"RAY_AUTH_MODE": "disabled", "RAY_TMPDIR": str(home)}
        kernels = os.environ.get("NUMBA_CACHE_DIR") or str(platformdirs.user_cache_path("neurond"))
        places = {"HOME": str(home), "NEUROND_HOME": str(home / "neurond"), "NUMBA_CACHE_DIR": kernels}
        self._keeper = subprocess.Popen(
            [sys.executable, "-m", "support.cluster"],
            env=clean_environment(**self.environment, **places, PYTHONPATH=os.pathsep.join(sys.path)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.address = self._ask("start")
        return self

    def __exit__(self, *_):
        self._keeper.communicate(timeout=60)
        self._folder.cleanup()

    def add_node(self, cpus=1):
        """Returns the process id of the node's raylet, whose children are its workers."""
        self.nodes.append(self._ask("add", cpus))
        return self.nodes[-1]

    def kill_node(self, node):
        """Without warning, as a power cut would."""
        self._ask("kill", node)
        self.nodes.remove(node)

    def _ask(self, *words):
        print(json.dumps(words), file=self._keeper.stdin, flush=True)
        return json.loads(self._keeper.stdout.readline())


def _keep():
    import contextlib

    import psutil
    from ray.cluster_utils import Cluster

    answers, nodes = os.fdopen(os.dup(1), "w"), {}
    os.dup2(2, 1)
    cluster = Cluster(enable_token_auth=False)

    def start():
        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
        cluster.add_node(
            num_cpus=0, node_ip_address="127.0.0.1", include_dashboard=False, _system_config=quick
        )
        return cluster.address

    def add(cpus):
        node = cluster.add_node(num_cpus=cpus, node_ip_address="127.0.0.1")
        raylet = node.all_processes["raylet"][0].process.pid
        nodes[raylet] = node
        return raylet

    def kill(raylet):
        for process in [psutil.Process(raylet), *psutil.Process(raylet).children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        cluster.remove_node(nodes.pop(raylet), allow_graceful=False)

    for order, *arguments in map(json.loads, sys.stdin):
        print(
            json.dumps({"start": start, "add": add, "kill": kill}[order](*arguments)),
            file=answers,
            flush=True,
        )
    cluster.shutdown()


if __name__ == "__main__":
    _keep()
