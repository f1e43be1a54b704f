"""Model files, and answering while versions change."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nn_core
from neurond import InvalidInputError, NotFoundError
from support.samples import BITS, XOR, constant, customers


@pytest.mark.parametrize("suffix", [".safetensors", ".json"])
def test_a_loaded_copy_is_identical(client, churn, name, tmp_path, suffix):
    path = tmp_path / f"model{suffix}"
    assert client.save(churn, path) == 1
    copy, original = client.load(name, path).details, client.get_version(churn)
    assert (copy.training, copy.columns, copy.classes) == (
        original.training,
        original.columns,
        original.classes,
    )
    assert_array_equal(client.predict(name, customers()), client.predict(churn, customers()))
    assert suffix != ".json" or json.loads(path.read_text())


def test_the_core_and_the_service_read_each_others_files(remote, name, tmp_path):
    table = {"x": np.arange(40.0) % 7}
    model = nn_core.train(table, table["x"] / 3, epochs=2).model
    nn_core.save(model, tmp_path / "model")
    remote.load(name, tmp_path / "model")
    remote.save(name, tmp_path / "back")
    assert_array_equal(remote.predict(name, table), model.predict(table))
    assert_array_equal(nn_core.load(tmp_path / "back").predict(table), model.predict(table))


@pytest.mark.parametrize("suffix", [".safetensors", ".json"])
def test_a_loaded_copy_trains_on_as_the_original_would(remote, name, tmp_path, suffix):
    remote.create_network(name, "2,4:tanh,1:sigmoid")
    first = remote.train(name, BITS, XOR, epochs=200, report_epochs=1)
    remote.save(name, tmp_path / f"model{suffix}")
    remote.load(f"{name}.copy", tmp_path / f"model{suffix}")
    reports = []
    remote.train(name, BITS, XOR)
    remote.train(f"{name}.copy", BITS, XOR, report_epochs=1, on_progress=reports.append)
    assert reports[-1].loss < reports[0].loss == pytest.approx(first.progress.loss, rel=0.01)
    assert_array_equal(remote.predict(f"{name}.copy", BITS), remote.predict(name, BITS))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:-4],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda _: b"",
        lambda _: b"a,b\n1,2\n",
    ],
    ids=["truncated", "altered", "empty", "a table"],
)
def test_a_damaged_file_is_refused_and_nothing_changes(remote, name, tmp_path, spoil):
    path = tmp_path / "model"
    remote.save(constant(remote, name, 1), path)
    path.write_bytes(spoil(path.read_bytes()))
    for target in (name, f"{name}.new"):
        with pytest.raises(InvalidInputError) as caught:
            remote.load(target, path)
        assert caught.value.reason == "BAD_MODEL_FILE"
    assert [each.version_count for each in remote.list_networks() if each.name.startswith(name)] == [1]


def test_a_failed_save_leaves_the_earlier_file(client, tmp_path):
    (tmp_path / "model").write_text("earlier")
    with pytest.raises(NotFoundError):
        client.save("absent", tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_each_reply_comes_from_the_version_that_it_names(client, name, add_version):
    def change():
        for value in range(2, 6):
            add_version(name, value)
            client.promote(f"{name}@1")

    add_version(name, 1)
    with ThreadPoolExecutor(1) as pool:
        changes = pool.submit(change)
        while not changes.done():
            answer = client.predictions(name, np.zeros(100))
            assert set(answer.values.ravel()) == {answer.version}
        changes.result()


def test_a_namesake_of_a_deleted_network_starts_clean(client, name):
    assert client.predict(constant(client, name, 1), [0]) == client.predict(f"{name}@1", [0]) == 1
    client.delete_network(name)
    assert client.predict(constant(client, name, 2), [0]) == client.predict(f"{name}@1", [0]) == 2
