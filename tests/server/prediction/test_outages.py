"""Summaries of traffic and a prediction log, on real servers whose store fails under them."""

from contextlib import closing
from dataclasses import replace

import pytest

from faults import damage
from neurond import Client
from support.proxy import Proxy
from support.replicas import replica
from support.samples import TINY, as_csv, customers
from support.servers import Daemon, wait_for

pytestmark = pytest.mark.slow

ROWS = [{"id": number, **row} for number, row in enumerate(customers(600))]


@pytest.fixture(scope="module")
def model(remote, tmp_path_factory):
    path = tmp_path_factory.mktemp("outages") / "model"
    remote.save(remote.train("for-outages", customers(), target="churned", **TINY).network, path)
    return path


@pytest.fixture
def full_disk(tmp_path):
    with damage.small_disk(tmp_path / "disk") as disk:
        if not disk:
            pytest.skip("this account cannot mount a small disk")
        (home := tmp_path / "store").symlink_to(disk)  # the server's own log stays off it
        with Daemon(home, "--workers", 0) as server:
            yield server, lambda: damage.filled(disk)


@pytest.fixture
def database_away(new_shared, tmp_path):
    shared = new_shared()
    with (
        closing(Proxy(shared.database)) as database,
        replica(tmp_path / "store", replace(shared, database=database.url), "--workers", 0) as server,
    ):
        yield server, database.refusing


@pytest.mark.parametrize("trouble", ["full_disk", "database_away"])
def test_predictions_go_on_and_all_are_counted_and_logged_afterwards(request, trouble, model):
    server, failing = request.getfixturevalue(trouble)
    failures = "could not save the summaries of traffic", "could not write logged predictions"
    with Client(server.address) as client:
        client.load("n", model)
        client.set_log("n", id_column="id", days=1)
        expected, sent = client.classify("n", ROWS, unwatched=True).labels, []

        def predict():
            assert client.classify("n", ROWS[:1]).labels == expected[:1]
            assert client.classify("n", as_csv(ROWS)).labels == expected
            sent.append(1 + len(ROWS))

        with failing():
            wait_for(lambda: predict() or all(map(server.events, failures)))
            predict()
        wait_for(
            lambda: client.list_traffic()[0].rows == client.get_network("n").log.predictions == sum(sent)
        )
        with failing():
            predict()
            assert server.stop() == 0
