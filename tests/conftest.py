"""Servers and clients that a whole run shares. Tests keep apart by giving their networks unique names."""

import os

import grpc
import pytest

from neurond import Client
from neurond.v1.service_pb2_grpc import NetworkServiceStub
from samples import unique_name
from servers import Daemon


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_own_store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for variable in [each for each in os.environ if each.startswith("NEUROND_")]:
            patch.delenv(variable)
        patch.setenv("NEUROND_HOME", str(tmp_path_factory.mktemp("default")))
        yield


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("shared") / "home") as daemon:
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
def stub(channel):
    return NetworkServiceStub(channel)


@pytest.fixture
def name():
    return unique_name()
