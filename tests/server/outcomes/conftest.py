"""A small classifier, and networks of it that log their predictions."""

from contextlib import closing

import pytest

from neurond import Client
from neurond_server.store import Store
from support.logs import logging
from support.samples import TINY, customers, unique_name


@pytest.fixture(scope="module")
def model(remote, tmp_path_factory):
    path = tmp_path_factory.mktemp("outcomes") / "model"
    remote.save(remote.train(unique_name(), customers(), target="churned", **TINY).network, path)
    return path


@pytest.fixture
def logged(remote, model):
    return logging(remote, model)


@pytest.fixture
def store(model, tmp_path):
    with Client(home=tmp_path) as client:
        client.load("churn", model)
        client.set_log("churn", id_column="id", days=90)
    with closing(Store(tmp_path)) as store:
        yield store
