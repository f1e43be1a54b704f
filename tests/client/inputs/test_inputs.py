"""Every form that rows can take, and every size."""

import datetime
import enum
import gzip
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_matrix

from neurond import InvalidInputError
from support.samples import TINY, as_csv, columns_of, customers, kinds


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


FORMS = {
    "bytes": as_csv,
    "gzip": lambda rows: gzip.compress(as_csv(rows)),
    "binary file": lambda rows: io.BytesIO(as_csv(rows)),
    "text file": lambda rows: io.StringIO(as_csv(rows).decode()),
    "json": lambda rows: json.dumps(rows).encode(),
    "json lines": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
    "parquet": lambda rows: written(pd.DataFrame(rows).to_parquet),
    "xlsx": lambda rows: written(lambda file: pd.DataFrame(rows).to_excel(file, index=False)),
    "pandas": pd.DataFrame,
    "pandas categories": lambda rows: pd.DataFrame(rows).astype({"plan": "category", "age": "Int64"}),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "arrow": pa.Table.from_pylist,
    "columns": columns_of,
    "columns of arrays": lambda rows: {name: np.array(cells) for name, cells in columns_of(rows).items()},
    "record array": lambda rows: pd.DataFrame(rows).to_records(index=False),
    "generator": iter,
    "named tuples": lambda rows: list(pd.DataFrame(rows)[["age", "plan"]].itertuples()),
}
NAMELESS = {
    "lists": lambda rows: [[row["plan"], row["age"]] for row in rows],
    "tuples": lambda rows: [(row["plan"], row["age"]) for row in rows],
    "object array": lambda rows: pd.DataFrame(rows)[["plan", "age"]].to_numpy(),
}


@pytest.mark.parametrize("form", FORMS | NAMELESS)
def test_every_form_gets_the_same_answers(client, churn, form):
    rows = customers(20, seed=1)
    assert_array_equal(client.predict(churn, (FORMS | NAMELESS)[form](rows)), client.predict(churn, rows))


@pytest.mark.parametrize("form", ["bytes", "parquet", "pandas categories", "polars", "arrow"])
def test_every_form_trains_the_same_model(remote, name, form):
    rows = customers(60)
    remote.train(name, rows, target="churned", **TINY)
    remote.train(name, FORMS[form](rows), target="churned", forget=True, **TINY)
    assert_array_equal(remote.predict(f"{name}@2", rows), remote.predict(f"{name}@1", rows))


def test_paths_datasets_and_single_rows(client, churn, tmp_path):
    rows, path = customers(5), tmp_path / "rows.csv"
    path.write_bytes(as_csv(rows))
    expected = client.predict(churn, rows)
    for form in (path, str(path), client.upload(path), client.upload(rows)):
        assert_array_equal(client.predict(churn, form), expected)
    assert_allclose(client.predict(churn, rows[0]), expected[:1], rtol=1e-5)


def test_rows_of_mixed_types_train_by_position(client, name):
    rows = customers(60)
    result = client.train(name, NAMELESS["lists"](rows), [row["churned"] for row in rows], **TINY)
    assert kinds(result.details) == {"0": "category", "1": "number"}
    assert len(client.classify(name, [["pro", 31], [None, None]]).labels) == 2


def test_a_wide_table_keeps_the_order_of_its_positions(remote, name):
    random = np.random.default_rng(0)
    rows = [[random.choice(["a", "b"]), *random.normal(size=11)] for _ in range(40)]
    remote.train(name, rows, random.normal(size=40), **TINY)
    text = "\n".join(",".join(map(str, row)) for row in rows).encode()
    assert_array_equal(remote.predict(name, rows), remote.predict(name, text))


@pytest.mark.parametrize(
    "empty",
    [[], {"plan": [], "age": []}, np.empty((0, 2)), pd.DataFrame(columns=["plan", "age"]), b"plan,age\n"],
)
def test_no_rows_get_no_answers(client, churn, empty):
    assert client.predict(churn, empty).shape == (0, 2)
    answer = client.classify(churn, empty)
    assert (answer.labels, answer.classes, answer.version) == ([], ["no", "yes"], 1)


@pytest.mark.parametrize(
    "rows",
    [
        [{"plan": None, "age": None}] * 3,
        [{"plan": "pro", "age": 30}, {}, {"plan": None}],
        [[None, None]] * 3,
        {"plan": [None] * 3, "age": np.ma.masked_all(3)},
        pd.DataFrame({"plan": [pd.NA] * 3, "age": [np.nan] * 3}),
        [{"plan": pd.NA, "age": pd.NA}] * 3,
        pl.DataFrame({"plan": [None] * 3, "age": [None] * 3}),
        b"plan,age\npro,30\n,\n,\n",
        b"plan,age\n,\n  \npro,30\n\n,\n\n",
        b'{"plan": null, "age": null}\n{}\n{"plan": null, "age": null}\n',
        written(pd.DataFrame({"plan": [None] * 3, "age": [None] * 3}).to_parquet),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_a_row_of_nulls_gets_an_answer(client, churn, rows):
    answers = client.predict(churn, rows)
    assert len(answers) == 3
    assert_allclose(answers[2:], client.predict(churn, {"plan": None, "age": None}), rtol=1e-5)


def test_dates_times_booleans_and_vectors_read_alike_from_frames_and_json(remote, name):
    random, start = np.random.default_rng(0), datetime.datetime(2024, 1, 1)
    rows = [
        {
            "when": start + datetime.timedelta(hours=int(random.integers(9000))),
            "at": datetime.time(int(random.integers(24)), 30),
            "paid": bool(random.integers(2)),
            "embedding": random.normal(size=3).round(3).tolist(),
        }
        for _ in range(60)
    ]
    result = remote.train(name, pl.DataFrame(rows), random.normal(size=60), **TINY)
    assert kinds(result.details) == {"when": "date", "at": "time", "paid": "boolean", "embedding": "vector"}
    expected = remote.predict(name, json.dumps(rows, default=str).encode())
    for form in (rows, pd.DataFrame(rows), pl.DataFrame(rows), pa.Table.from_pylist(rows)):
        assert_allclose(remote.predict(name, form), expected, atol=1e-5)


def test_sparse_matrices_enumerations_and_durations(remote, name):
    sizes = list(enum.Enum("Size", {"SMALL": "s", "LARGE": "l"})) * 20
    result = remote.train(name, {"wait": [datetime.timedelta(day) for day in range(20)] * 2}, sizes, **TINY)
    assert (kinds(result.details), result.details.classes) == ({"wait": "number"}, ["l", "s"])
    assert_array_equal(remote.predict(name, csr_matrix([[0], [5]])), remote.predict(name, [0, 5]))


def test_codes_above_2_to_the_53_survive(remote, name):
    codes = [2**60 + index % 2 for index in range(40)]
    remote.train(name, {"code": codes}, np.array(codes), columns={"code": "category"}, **TINY)
    answer = remote.classify(name, pl.DataFrame({"code": [2**60 + 1, 2**60 + 2, None]}), keep="code")
    assert answer.classes == [2**60, 2**60 + 1]
    assert answer.unknown == {"code": 1}
    assert answer.kept == {"code": [str(2**60 + 1), str(2**60 + 2), ""]}


def test_kept_ids_keep_their_spelling(client, churn):
    rows = [{"id": 7, "plan": "pro", "age": 31}, {"id": None, "plan": "pro", "age": 31}]
    for form in (rows, as_csv(rows), pd.DataFrame(rows)):
        assert client.predictions(churn, form, keep=["id"]).kept == {"id": ["7", ""]}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("absent.csv", "no file 'absent.csv'"),
        ("plan,age\n" + "pro,31\n" * 100, "no file"),
        (42, "not int"),
        ([{}], "every row is empty"),
        (["pro", 31], "a single row goes in a list"),
        ({"plan": ["pro"], "age": [1, 2]}, "differ in length"),
        ([{"plan": "pro"}, ["pro"]], "give them all alike"),
        ([["pro", 31], ["pro"]], "row 2"),
        ([[1, 2], [1]], "row 2"),
        ([["pro", 31, 1, 2]], "4 values"),
        (pd.DataFrame([[1, 2]], columns=["age", "age"]), "age"),
        ([{"plan": "pro", "age": {"years": 3}}], "age"),
        ([{"plan": "pro", "age": 3}, {"plan": "pro", "aeg": 4}], "row 2 has the key 'aeg'"),
    ],
)
def test_rows_that_cannot_be_used_are_refused(client, churn, rows, words):
    with pytest.raises(InvalidInputError, match=words):
        client.predict(churn, rows)


@pytest.mark.slow
def test_data_and_answers_above_the_message_size(client, name):
    x = np.random.default_rng(0).normal(size=(200_000, 4))
    client.create_network(name, "4,4", weights=[(2 * np.eye(4), np.zeros(4))])
    assert_allclose(client.predict(name, x), 2 * x, rtol=1e-6)
    assert_array_equal(client.classify(name, np.abs(x)).indices, np.abs(x).argmax(axis=1))
    assert client.evaluate(name, x, 2 * x).rmse < 1e-6
    assert client.train(name, x, x, epochs=1).rows == len(x)
    parts = list(client.predict_stream(name, x))
    assert len(parts) > 1
    assert sum(len(part.values) for part in parts) == len(x)


def test_a_small_question_with_an_answer_too_large_for_one_call(remote, name):
    remote.create_network(name, "1,1000", weights=[(np.ones((1000, 1)), np.zeros(1000))])
    assert_array_equal(remote.predict(name, np.arange(2200))[:, -1], np.arange(2200))


def test_a_model_above_the_message_size(client, name, tmp_path):
    client.create_network(name, "1100,1000,1")
    client.reset(name)
    client.save(name, tmp_path / "big")
    assert (tmp_path / "big").stat().st_size > 4 << 20
    client.load(f"{name}.copy", tmp_path / "big")
    x = np.ones((1, 1100))
    assert_array_equal(client.predict(f"{name}.copy", x), client.predict(name, x))


def test_a_frames_total_is_left_out_of_every_score(remote, name):
    frame = pd.DataFrame({"shop": ["a", "b"] * 20, "x": np.arange(40) % 7, "y": np.arange(40) % 9 + 0.5})
    summed = pd.concat([frame, pd.DataFrame([{"shop": "Total", "x": frame.x.sum(), "y": frame.y.sum()}])])
    result = remote.train(name, summed, target="y", validation_inputs=summed, members=1, epochs=2)
    assert "in the validation file" in str(result.remarks)
    assert [each.reason for each in remote.get_version(name).columns if each.name == "shop"] == ["labels"]
    scores = remote.evaluate(name, summed)
    assert (scores.rows, scores.rmse) == (40, remote.evaluate(name, frame).rmse)
    assert "totals: row 41" in str(scores.remarks)
    assert len(remote.predict(name, summed)) == 41
