"""Predicting and classifying over HTTP, from bodies as callers really send them."""

import gzip
import io
import json

import jsonschema
import pandas as pd
import pytest

from support.samples import TINY, as_csv, customers
from support.web import ok, refusal

ROWS = [{"plan": row["plan"], "age": row["age"]} for row in customers(5)]
FORM = "application/x-www-form-urlencoded"  # what curl calls any body


@pytest.fixture
def classify(web, classifier):
    def classify(content, content_type=None, headers=(), **params):
        content = content if isinstance(content, bytes | str) else json.dumps(content)
        headers = dict(headers) | ({"content-type": content_type} if content_type else {})
        return web.post(
            f"/v1/networks/{classifier}/classify", content=content, headers=headers, params=params
        )

    return classify


def test_every_form_of_the_rows_gets_the_clients_answers(classify, remote, classifier):
    answer = remote.classify(classifier, ROWS)
    pairs = zip(answer.labels, answer.probabilities.max(axis=1), strict=True)
    expected = {"version": 1, "rows": [{"label": label, "probability": score} for label, score in pairs]}
    text, table = json.dumps({"rows": ROWS}), as_csv(ROWS)
    pd.DataFrame(ROWS).to_parquet(parquet := io.BytesIO())
    for content, content_type in [
        *((text, label) for label in ("application/json; charset=utf-8", FORM, "text/plain", None)),
        ("\ufeff\n" + text, FORM),
        (ROWS, "application/json"),
        ({"rows": [[row["plan"], row["age"]] for row in ROWS]}, None),
        *((table, label) for label in ("text/csv", FORM, None)),
        (gzip.compress(table), FORM),
        ("\n".join(map(json.dumps, ROWS)), "application/jsonl"),
        (parquet.getvalue(), "application/octet-stream"),
        ({"dataset": remote.upload(io.BytesIO(table)).id}, None),
    ]:
        assert ok(classify(content, content_type)) == expected, (content, content_type)
    assert (
        ok(classify(gzip.compress(text.encode()), "application/json", {"content-encoding": "gzip"}))
        == expected
    )


@pytest.mark.parametrize("dashes", ["", "--"])
def test_a_query_takes_an_option_as_a_remedy_spells_it(web, dashes):
    table = b"day,code\n" + b"".join(b"0%d/02/2024,%d\n" % (n, n * n) for n in range(1, 10))
    spelled = f"{dashes}date-order=dmy&{dashes}column=code=ignored"
    usual, same = (
        ok(web.post(f"/v1/preview?{query}", content=table))
        for query in ("date_order=dmy&columns=code=ignored", spelled)
    )
    assert same == usual != web.post("/v1/preview", content=table).json()


def test_an_option_goes_in_the_query_or_the_body_which_outranks_it(classify):
    queried = ok(classify(as_csv(ROWS), top_k=2, reasons=1, keep="plan"))
    assert list(queried["rows"][0])[:5] == ["plan", "label", "probability", "label_2", "probability_2"]
    assert ok(classify({"rows": ROWS, "top_k": 2, "reasons": 1, "keep": ["plan"]}, top_k=1)) == queried
    tsv = "plan\tage\nfrüh\t31,5\n".encode("utf-16-le")
    read = ok(classify(tsv, encoding="utf-16-le", decimal_mark=",", keep="plan"))
    assert read == ok(classify({"rows": [{"plan": "früh", "age": 31.5}], "keep": "plan"}))
    assert read["unknown"] == {"plan": 1}


def test_nan_is_missing_and_long_ids_keep_every_digit(classify, web, remote, name):
    missing = ok(classify([{"plan": "pro", "age": None}]))
    assert ok(classify([{"plan": "pro", "age": float("nan")}])) == missing and missing["missing"] == {
        "age": 1
    }
    assert refusal(classify([{"plan": "pro", "age": float("inf")}])) == (400, "INVALID_INPUT", "inputs")
    ids = [7, 2**53 + 1, -(2**63) - 1, 10**30 + 1]
    kept = ok(classify([ROWS[0] | {"id": each} for each in ids], keep="id"))["rows"]
    assert [row["id"] for row in kept] == list(map(str, ids))

    codes = [2**60, 2**60 + 1]  # the same as floats
    rows = [{"shop": codes[index % 2], "twin": codes[index % 2]} for index in range(60)]
    remote.train(
        name, rows, target="twin", columns={"shop": "category", "twin": "category"}, **TINY | {"epochs": 50}
    )
    for sent in ([{"shop": code} for code in codes], [{"shop": codes[1]}]):
        answer = ok(web.post(f"/v1/networks/{name}/classify", json=sent))
        assert [row["label"] for row in answer["rows"]] == [row["shop"] for row in sent]
        assert "unknown" not in answer


def test_csv_answers_keep_text_from_running_as_a_formula(classify):
    answer = classify([ROWS[0] | {"id": "=1+1"}], headers={"accept": "text/csv"}, keep="id")
    assert answer.text.startswith("id,label,probability\n'=1+1,")
    assert (answer.headers["content-type"], answer.headers["neurond-version"]) == (
        "text/csv; charset=utf-8",
        "1",
    )


@pytest.mark.parametrize(
    ("content", "content_type", "status", "field", "remedy"),
    [
        ("31,pro40,free", FORM, 400, "inputs", "--data-binary"),
        ("plan=pro&age=31", FORM, 400, "inputs", "as JSON"),
        ("plan,agepro,31", "text/csv", 400, "inputs", "--data-binary"),
        ("--x\r\n", "multipart/form-data; boundary=x", 415, "", "--data-binary"),
        ('{"age": 1}\n{"age": 2}\n', FORM, 400, "", "application/jsonl"),
        ("plan,age\npro,31\n", "application/json", 400, "", "text/csv"),
        ("", None, 400, "inputs", "send at least one"),
        ({"rows": []}, None, 400, "inputs", "send at least one"),
        (ROWS[0], None, 400, "rows", '{"rows": ['),
        ({"rows": ROWS[0]}, None, 400, "rows", "even of one row"),
        ({"rows": ROWS, "topk": 2}, None, 400, "topk", "did you mean top_k?"),
        ({"rows": ROWS, "top_k": 1.5}, None, 400, "top_k", "a whole number"),
        ({"rows": ROWS, "min_score": True}, None, 400, "min_score", "must be a number"),
        ({"rows": ROWS, "keep": [1]}, None, 400, "keep", "names"),
        ('[{"plan": "\\ud800", "age": NaN}]', None, 400, "", "not valid JSON"),
        ('[{"plan": "a", "age": ' + "9" * 5000 + "}]", None, 400, "", "not valid JSON"),
        ("[" * 100_000, None, 400, "", "nested too deeply"),
        ('[{"age": 1, "plan": ' + "[" * 400 + "]" * 400 + "}]", None, 400, "inputs", "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_gets_its_remedy(classify, content, content_type, status, field, remedy):
    response = classify(content, content_type)
    assert refusal(response) == (status, "INVALID_INPUT", field)
    assert remedy in response.json()["error"]


def test_a_bad_last_row_of_a_long_file_still_gets_its_status(classify):
    table = b"plan,age\n" + b"pro,31\n" * 40_000
    assert len(ok(classify(table))["rows"]) == 40_000
    response = classify(table + b"pro,old\n")
    assert response.status_code == 400 and "row 40001" in response.json()["error"]


def test_a_networks_schema_describes_the_rows_that_it_takes(web, classifier, remote, name):
    rows = jsonschema.Draft202012Validator(ok(web.get(f"/v1/networks/{classifier}/schema")))
    assert all(map(rows.is_valid, [*ROWS, {"plan": None, "age": "31"}]))
    assert not any(map(rows.is_valid, [{"plan": "pro"}, {"plan": "pro", "age": [31]}]))
    remote.create_network(name, "2,1", weights=[([[1, 1]], [0])])
    rows = jsonschema.Draft202012Validator(ok(web.get(f"/v1/networks/{name}/schema")))
    assert rows.is_valid([1, 2]) and not rows.is_valid([1, 2, 3])
    assert list(ok(web.post(f"/v1/networks/{name}/predict", json=[[1, 2]]))["rows"][0].values()) == [3]
