import pytest

from neurond import Client
from operations.helpers import plain_channel
from servers import Daemon

LIMITS = (
    "parameters=50000 layers=4 classes=5 columns=20 message_mib=1 upload_mib=4 job_memory_mib=8 "
    "queued_jobs=2 streams=8 cache_mib=1"
)


@pytest.fixture(scope="package")
def tight(tmp_path_factory):
    """A server with low limits and one worker, set up through the environment."""
    settings = {"LIMIT": LIMITS, "WORKERS": "1", "METRICS": "127.0.0.1:0", "THREADS": "1"}
    environment = {f"NEUROND_{name}": value for name, value in settings.items()}
    with Daemon(tmp_path_factory.mktemp("tight") / "store", env=environment) as daemon:
        yield daemon


@pytest.fixture
def caller(tight):
    with Client(tight.address) as client:
        yield client
        for network in client.list_networks():  # which also ends its jobs
            client.delete_network(network.name)


@pytest.fixture
def wire(tight):
    with plain_channel(tight.address) as channel:
        yield channel
