import numpy as np
import pytest

from support.interop import ADMIN, PREDICT, Protocol, orders
from support.operations import plain_channel
from support.samples import QUICK, TINY, line, unique_name
from support.servers import Daemon


@pytest.fixture(scope="package")
def protocol(channel):
    return Protocol(channel)


@pytest.fixture(scope="package")
def guarded(tmp_path_factory):
    """A server that is given its tokens."""
    tokens = {"NEUROND_ADMIN_TOKEN": ADMIN, "NEUROND_PREDICT_TOKEN": PREDICT}
    with (
        Daemon(tmp_path_factory.mktemp("guarded") / "store", env=tokens) as daemon,
        plain_channel(daemon.address) as daemon.channel,
    ):
        yield daemon


@pytest.fixture(scope="package")
def returns(remote):
    """A classifier with a column of every kind."""
    table = orders(300)
    table["returned"] = np.where((table["plan"] == "free") | (table["price"] > 70), "sí", "no")
    return remote.train(unique_name(), table, target="returned", **QUICK).network


@pytest.fixture(scope="package")
def trend(remote):
    return remote.train(unique_name(), line(), target="y", **TINY).network


@pytest.fixture(scope="package")
def echo(remote):
    """A plain network that answers each row of three numbers with itself."""
    return remote.create_network(unique_name(), "3,3", weights=[(np.eye(3), np.zeros(3))]).name
