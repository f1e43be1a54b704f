"""Export through the service, against what the same server answers."""

import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from neurond import InvalidInputError, NotFoundError
from support.samples import TINY, constant, line


def opened(path):
    session = onnxruntime.InferenceSession(path)
    return session, session.get_modelmeta().custom_metadata_map


def test_a_file_is_read_as_the_server_reads_it(remote, name, tmp_path):
    lines = [
        f"{['Köln', 'Graz', ''][i % 3]};{['2,5', '3', '4,5'][i % 5 % 3]};{['yes', 'no'][i % 7 % 2]};"
        f"2024-{i % 12 + 1:02}-{i % 28 + 1:02};{i % 24}:30;{i % 9},5;{i % 4 == 0}"
        for i in range(90)
    ]
    table = "\n".join(["city;size;member;day;at;price;won", *lines]).encode()
    remote.train(name, table, target="won", columns={"size": "category"}, **TINY)
    assert remote.export(name, tmp_path / "m.onnx") == 1
    session, metadata = opened(tmp_path / "m.onnx")
    kinds = [each["kind"] for each in json.loads(metadata["columns"])]
    assert kinds == ["category", "category", "boolean", "date", "time", "number"]
    assert (metadata["network"], metadata["version"], metadata["classes"]) == (name, "1", '["False", "True"]')

    texts = {"city": ["KO\u0308LN ", "", "Wien"], "size": ["2,5", "3.0", "9"]}
    rest = {"member": ["yes", "no", None], "price": [2.5, None, 40]}
    rest |= {"day": ["2024-03-01", "1969-12-31T06:00:00", None], "at": ["18:30", None, "0:00"]}
    numbers = {"member": [1, 0, None], "price": rest["price"]}
    numbers |= {"day": [1_709_251_200, -64_800, None], "at": [66_600, None, 0]}
    feeds = {key: np.array(cells, object)[:, None] for key, cells in texts.items()}
    feeds |= {key: np.array(cells, float)[:, None] for key, cells in numbers.items()}
    label, probabilities, unknown = session.run(["label", "probabilities", "unknown"], feeds)
    expected = remote.classify(name, texts | rest)
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-5)
    assert label.tolist() == expected.labels
    assert unknown.tolist() == [[False, False], [False, False], [True, True]]


def test_a_matrix_gets_values_and_the_interval_asked_for(remote, name, tmp_path):
    remote.train(name, line(), target="y", **TINY)
    remote.export(f"{name}@1", tmp_path / "m.onnx", interval=0.5, matrix=True)
    x = np.array([[1, 2], [9, np.nan]])
    expected = remote.predictions(name, x, interval=0.5)
    answer = opened(tmp_path / "m.onnx")[0].run(["values", "lower", "upper"], {"inputs": x})
    np.testing.assert_allclose(answer, [expected.values, expected.lower, expected.upper], rtol=1e-5)


def test_a_file_of_several_chunks_arrives_whole(remote, name, tmp_path):
    remote.create_network(name, "600,1000,2")
    remote.reset(name, seed=0)
    remote.export(name, tmp_path / "m.onnx")
    x = np.ones((1, 600))
    answer = opened(tmp_path / "m.onnx")[0].run(["values"], {"inputs": x})[0]
    np.testing.assert_allclose(answer, remote.predict(name, x), atol=1e-5)


def test_a_refusal_leaves_an_earlier_file_whole(remote, name, tmp_path):
    (tmp_path / "m.onnx").write_text("earlier")
    with pytest.raises(NotFoundError):
        remote.export(name, tmp_path / "m.onnx")
    with pytest.raises(InvalidInputError) as refused:
        remote.export(constant(remote, name, 1), tmp_path / "m.onnx", interval=0.9)
    assert refused.value.field == "interval"
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_the_server_starts_without_importing_onnx():
    script = "import sys, neurond_server.service.network_service; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
