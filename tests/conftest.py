"""Servers and clients that a whole run shares. Tests keep apart by giving their networks unique names."""

import os
import signal

import grpc
import httpx
import pytest

from neurond import Client
from neurond.v1.service_pb2_grpc import NetworkServiceStub
from support import backends
from support.browser import chromium, chromium_path
from support.cluster import RayCluster
from support.operations import plain_channel
from support.samples import QUICK, customers, line, unique_name
from support.servers import Daemon


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_own_store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for variable in [each for each in os.environ if each.startswith("NEUROND_")]:
            patch.delenv(variable)
        patch.setenv("NEUROND_HOME", str(tmp_path_factory.mktemp("default")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_is_heard():
    """A shell starts a background job with SIGINT ignored, which the commands under test would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("shared") / "home") as daemon:
        yield daemon


@pytest.fixture(scope="session")
def closed_server(tmp_path_factory):
    """At its defaults, so it asks for the tokens that it generated."""
    with Daemon(tmp_path_factory.mktemp("closed") / "home", closed=True) as daemon:
        yield daemon


@pytest.fixture(scope="session")
def remote(shared_server):
    with Client(shared_server.address) as client:
        yield client


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    with Client(home=tmp_path_factory.mktemp("local")) as client:
        yield client


@pytest.fixture(scope="session", params=["remote", "local"])
def client(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def channel(shared_server):
    """With gRPC's own defaults, as a caller in another language would have them."""
    with grpc.insecure_channel(shared_server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel


@pytest.fixture(scope="session")
def web(shared_server):
    """An HTTP client of the server that `remote` calls."""
    with httpx.Client(base_url=shared_server.url, trust_env=False, timeout=120) as client:
        yield client


@pytest.fixture(scope="session")
def stub(channel):
    return NetworkServiceStub(channel)


@pytest.fixture(scope="session")
def new_shared():
    """Makes the URLs of an empty shared store, on a real PostgreSQL and a real S3 server."""
    if obstacle := backends.obstacle():
        pytest.skip(obstacle)
    with backends.running() as make:
        yield make


@pytest.fixture(scope="session", autouse=True)
def _s3_warms_up_while_other_tests_run(request):
    if any("new_shared" in test.fixturenames for test in request.session.items) and not backends.obstacle():
        request.getfixturevalue("new_shared")


@pytest.fixture(scope="session")
def _ray_head(new_shared):
    with RayCluster() as cluster:
        yield cluster


@pytest.fixture
def ray_cluster(_ray_head):
    """A head with no CPUs. A test adds the nodes that it needs, and they are gone after it."""
    yield _ray_head
    for node in list(_ray_head.nodes):
        _ray_head.kill_node(node)


@pytest.fixture(scope="module")
def browser():
    """For one module only, since Playwright keeps an event loop running, which `asyncio.run` refuses."""
    if not chromium_path():
        pytest.skip("needs chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def name():
    return unique_name()


@pytest.fixture(scope="session")
def churn(client):
    """The name of a classifier that no test changes."""
    return client.train(unique_name(), customers(), target="churned", **QUICK).network


@pytest.fixture(scope="session")
def trend(client):
    """The name of a regressor that no test changes."""
    return client.train(unique_name(), line(), target="y", **QUICK).network


@pytest.fixture
def add_version(client, tmp_path):
    """Adds a version that answers `value` whatever it is asked."""

    def add(name, value):
        source = unique_name()
        client.create_network(source, "1,1", weights=[([[0]], [value])])
        client.save(source, tmp_path / source)
        return client.load(name, tmp_path / source)

    return add


TIGHT_LIMITS = (
    "parameters=50000 layers=4 classes=5 columns=20 message_mib=1 upload_mib=4 job_memory_mib=8 "
    "queued_jobs=2 streams=8 cache_mib=1"
)


@pytest.fixture(scope="session")
def tight(tmp_path_factory):
    """A server with low limits and one worker, set up through the environment."""
    settings = {"LIMIT": TIGHT_LIMITS, "WORKERS": "1", "METRICS": "127.0.0.1:0", "THREADS": "1"}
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


def pytest_make_parametrize_id(val, argname):
    """A file's bytes may hold the time, and parallel workers must agree on every test's name."""
    return argname if isinstance(val, bytes) else None
