"""JSON, Parquet, NumPy and Excel files, and the limits on all files."""

import gzip
import json
import zipfile
from datetime import date, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from neurond_server.common.errors import ServiceError
from neurond_server.common.limits import LIMITS
from neurond_server.tables import limits
from nn_core.data.columns import UNNAMED
from nn_core.errors import InputError
from support.tables import parquet, saved, table, train, workbook

ROWS = [{"a": 1.5, "v": [1, 2], "tags": {"k": 1}}, {"v": [3, 4], "a": None, "b": "x"}]
LINES = "\n".join(map(json.dumps, ROWS))


def archive(file):
    with zipfile.ZipFile(file, "w") as zipped:
        zipped.writestr("mimetype", "application/epub+zip")


@pytest.mark.parametrize(
    "data", [LINES, gzip.compress(LINES.encode()), json.dumps(ROWS, indent=2), json.dumps({"data": ROWS})]
)
def test_json_objects(data):
    assert table(data) == {
        "a": [1.5, None],
        "v": [[1, 2], [3, 4]],
        "tags.k": [1, None],
        "b": [None, "x"],
    }


@pytest.mark.parametrize("text", ["[[1, 2], [3, NaN]]", "[1, 2]\n[3, null]\n"])
def test_json_matrix(text):
    assert table(text) == {UNNAMED: [[1, 2], [3, None]]}


def test_parquet():
    columns = {
        "id": [2**53 + 1, None],
        "flag": [True, None],
        "price": [Decimal("1.234"), None],
        "plan": pa.array(["a", None]).dictionary_encode(),
        "day": [date(2024, 1, 31), None],
        "at": [time(18, 30), None],
        "gappy": [[1, 2], None],
        "emb": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32())),
    }
    first_row = {name: cells[0] for name, cells in table(parquet(columns)).items()}
    assert list(first_row.values()) == [2**53 + 1, 1, 1.234, "a", "2024-01-31", "18:30:00", [1, 2], [1, 2]]
    assert train(parquet(columns))[1]["emb"].dtype == np.float32


def test_numpy():
    images = np.arange(8, dtype=np.uint8).reshape(2, 2, 2)
    _, columns = train(saved(lambda file: np.save(file, images)))
    assert (columns[UNNAMED].dtype, columns[UNNAMED].shape) == (np.uint8, (2, 4))
    data = saved(lambda file: np.savez_compressed(file, x=np.eye(2, dtype=">f4"), y=["0", "1"]))
    assert table(data, labels=["y"]) == {"x": [[1, 0], [0, 1]], "y": ["0", "1"]}


def test_workbook():
    rows = [
        ["Report"],
        [],
        ["n", "zip", "day", "at"],
        [1.234, "007", date(2024, 1, 31), time(9)],
        [],
        [2, 12],
    ]
    assert table(workbook([["Notes"], ["Read me"]], rows)) == {
        "n": [1.234, 2],
        "zip": ["007", "012"],
        "day": ["2024-01-31", None],
        "at": ["9:00:00", None],
    }


REFUSED = {
    "line 3 is not valid JSON": '{"a": 1}\n\n{"a": 2,}\n',
    "line 1 is not valid JSON": '// rows\n{"a": 1}\n{"a": 2}\n',
    "row 2: '3' is unlike the first row": '[{"a": 1}, 3]',
    "row 2: .* has 1 value instead of 2": "[[1, 2], [3]]",
    "nested too deeply": "[" * 100_000,
    "not valid in its encoding": '[{"a": "\\ud800"}]',
    "row 31, column 'v'": parquet({"v": [[1] * 8] * 30 + [[3]]}),
    "damaged": parquet({"a": [1]})[:-20],
    "Object arrays cannot be loaded": saved(lambda file: np.savez(file, x=np.array([{}]))),
    "same number of rows": saved(lambda file: np.savez(file, x=[1, 2], y=[1])),
    "complex128": saved(lambda file: np.save(file, [1j])),
    "an archive or a document": saved(archive),
    "limit is 20,000,000 cells": workbook([["a"], *[[]] * 2000, {"XFD": 1}]),
    "20,001 columns": ",".join(["a"] * 20_001),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises((InputError, ServiceError), match=message):
        train(REFUSED[message])


@pytest.mark.parametrize(
    ("limit", "data"),
    [
        ("WHOLE_BYTES", json.dumps([{"a": 1}] * 1000)),
        ("WHOLE_BYTES", workbook([["a"], [1]])),
        ("NPZ_BYTES", saved(lambda file: np.savez_compressed(file, x=np.zeros(1000)))),
        ("LINE_CHARACTERS", "a\n" + "x" * 300_000),
    ],
    ids=range(4),
)
def test_size_limits(monkeypatch, limit, data):
    monkeypatch.setattr(limits, limit, 5000)
    with pytest.raises(InputError, match="limit"):
        train(data)


@pytest.mark.parametrize(
    "data", [gzip.compress(b"a\n" + b"x" * 3_000_000), parquet({"a": [0] * 200_000})], ids=["gzip", "parquet"]
)
def test_a_small_file_that_unpacks_past_the_limit(monkeypatch, data):
    monkeypatch.setattr(LIMITS, "upload_mib", 1)
    with pytest.raises(ServiceError, match="after decompression"):
        train(data)
