import pytest

from samples import QUICK, customers, line, unique_name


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
