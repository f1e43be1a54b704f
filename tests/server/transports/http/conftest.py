import pytest

from support.samples import TINY, customers, line, unique_name


@pytest.fixture(scope="session")
def classifier(remote):
    return remote.train(unique_name(), customers(), target="churned", **TINY).network


@pytest.fixture(scope="session")
def regressor(remote):
    return remote.train(unique_name(), line(), target="y", **TINY).network
