import csv
import io
import json

import numpy as np
import pytest

from neurond.results import Classifications, Explanation, Predictions, Reason
from neurond.results.rows import csv_lines, json_lines, json_rows


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_json_lines_are_what_the_json_module_writes_for_each_row(rows):
    kept = {'100% "id"': ["a\nb", "\u2028é, %s", ""][:rows]}
    indices, scores = np.array([0, -1, 1])[:rows], np.array([[0.7, 0.3], [0.5, 0.5], [1e-9, 1]])[:rows]
    part = Classifications(1, [True, False], indices, scores, None, {}, kept, 0)
    assert json_lines(part) == "".join(json.dumps(row) + "\n" for row in json_rows(part))
    assert json_lines(part).count("\n") == rows


def test_floats_of_every_size_are_written_as_python_writes_them():
    rng = np.random.default_rng(0)
    edges = np.array([1e-4, 1e16, 0, 5e-324, 1, np.inf, np.nan])
    values = np.r_[rng.normal(size=2000) * 10.0 ** rng.integers(-20, 20, 2000), edges, -edges]
    values = np.r_[values, np.nextafter(edges, 0)]
    part = Predictions(1, ["y"], values[:, None], None, None, {}, {}, 0)
    assert csv_lines(part, header=True).splitlines() == ["y", *map(repr, values.tolist())]
    assert json_lines(part).splitlines() == [json.dumps({"y": value}) for value in values.tolist()]


def test_the_csv_module_reads_back_each_cell():
    texts = ["a,b", 'say "so"', "two\nlines", "a\rb", "", " é ", "-1.5"]
    indices, scores = np.array([0, -1, 1, 0, 0, 0, 0]), np.full((7, 2), 0.5)
    part = Classifications(1, [True, False], indices, scores, None, {}, {'"id", or not': texts}, 0)
    header, *rows = csv.reader(io.StringIO(csv_lines(part, header=True), newline=""))
    assert header == ['"id", or not', "label", "probability"]
    assert [row[0] for row in rows] == texts
    assert [row[1:] for row in rows[:3]] == [["true", "0.5"], ["", ""], ["false", "0.5"]]


def test_a_formula_is_escaped_in_a_column_that_starts_with_a_number():
    explanations = [
        [Explanation("y", 1.0, 0.0, [Reason("x", value, 1.0, {})], 0.0)] for value in (1.5, "=1+1")
    ]
    part = Predictions(1, ["y"], np.ones((2, 1)), None, None, {}, {}, 0, explanations=explanations)
    rows = csv.DictReader(io.StringIO(csv_lines(part, header=True)))
    assert [row["reason_1_value"] for row in rows] == ["1.5", "'=1+1"]
