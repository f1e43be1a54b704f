"""How training chooses each column's kind."""

import msgspec
import numpy as np
import pytest

from neurond_server.tables import Schema
from nn_core.data.columns import UNNAMED, Categories, Kind
from nn_core.errors import InputError
from support.tables import column_file, plain, table, train

COLUMNS = [
    (["1", "?", " ", "n/a", "#DIV/0!", "-2e3"], Kind.NUMBER, [1, None, None, None, None, -2000]),
    (["1,234.5", "1,234", "12,34,567"], Kind.NUMBER, [1234.5, 1234, 1234567]),
    (["1.234,5", "1.234", "1\xa0234,5"], Kind.NUMBER, [1234.5, 1234, 1234.5]),
    (["$1.50", "-$2", "(3)", "4-", "\u22125", "6 USD"], Kind.NUMBER, [1.5, -2, -3, -4, -5, 6]),
    (["12 kg", "7.5 kg", "3 kg"], Kind.NUMBER, [12, 7.5, 3]),
    (["1.234", "5.678"], Kind.NUMBER, [1.234, 5.678]),
    (["", ""], Kind.NUMBER, [None, None]),
    (["NA", "None", "", "EU"], Kind.CATEGORY, ["NA", "None", None, "EU"]),
    (["NA", "NA"], Kind.CATEGORY, ["NA", "NA"]),
    (["01234", "99501"], Kind.CATEGORY, ["01234", "99501"]),
    (["9007199254740993", "1"], Kind.CATEGORY, ["9007199254740993", "1"]),
    (["1", "2", "3+", "3+", "1"], Kind.CATEGORY, ["1", "2", "3+", "3+", "1"]),
    (["1.2.10", "1.3.11"], Kind.CATEGORY, ["1.2.10", "1.3.11"]),
    (["Yes", "NO", "", "true"], Kind.BOOLEAN, [1, 0, None, 1]),
    (["2024-01-31", "2024-02-01T10:00:00+02:00", "?"], Kind.DATE, ["2024-01-31", "2024-02-01T10:00", None]),
    (["01/02/2024", "13/02/2024 6:30 PM"], Kind.DATE, ["2024-02-01", "2024-02-13T18:30"]),
    (["1-12-2024", "1-13-2024"], Kind.DATE, ["2024-01-12", "2024-01-13"]),
    (["01.02.2024", "03.04.24"], Kind.DATE, ["2024-02-01", "2024-04-03"]),
    (["31 Jan 2024", "March 3rd, 2024", "05-SEP-24"], Kind.DATE, ["2024-01-31", "2024-03-03", "2024-09-05"]),
    (["18.00.00", "9:05", "12:30 am"], Kind.TIME, ["18:00:00", "9:05:00", "0:30:00"]),
    (["[0.5, 1]", "", "[2 nan]"], Kind.VECTOR, [[0.5, 1], [None, None], [2, None]]),
]


@pytest.mark.parametrize(("cells", "kind", "expected"), COLUMNS)
@pytest.mark.parametrize("form", [column_file, lambda c: {"x": c}, lambda c: {"x": Categories.of(c)}])
def test_text_reads_the_same_in_every_form(form, cells, kind, expected):
    schema, columns = train(form(cells))
    assert schema.fields[-1].kind is kind
    assert plain(columns["x"]) == expected
    assert msgspec.json.decode(msgspec.json.encode(schema), type=Schema) == schema


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*range(50), "inf"], "row 51, column 'x': 'inf' is not a finite number.*--column x=category"),
        ([1.5, "-inf"], "row 2, column 'x': '-inf'"),
        (["2024-01-01", "2024-02-30", "2024-01-03"], "row 2, column 'x': '2024-02-30' is not a date"),
        (["01/02/2024", "03/04/2024"], "day first or month first"),
        (["13/02/2024", "02/13/2024"], r"row 2.*not a date \(day first\)"),
        (["1,234", "5,678"], "decimal mark or a thousands separator"),
    ],
)
def test_doubtful_cells_stop_training(cells, message):
    with pytest.raises(InputError, match=message):
        train(column_file(cells))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('x,y\n"1,234",1\n', [1234]),
        ("x;y\n1,234;1\n", [1.234]),
        ("x;y\n1.234;0,5\n", [1234]),
        ("x;y\n1.234;0.5\n", [1.234]),
        ("x;y\n01/02/2024;1\n", ["2024-02-01"]),
        ("x;y\n01/02/2024;01/31/2024\n", ["2024-01-02"]),
    ],
)
def test_the_rest_of_the_file_settles_a_doubt(text, expected):
    assert table(text)["x"] == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([""] * 100 + ["1.5"], [None] * 100 + [1.5]),
        (["1"] * 100 + ["007"], ["001"] * 100 + ["007"]),
        (["1.0"] * 50 + ["a", "b"] * 25, ["1.0"] * 50 + ["a", "b"] * 25),
        (["1.234"] * 100 + ["1,5"], [1234] * 100 + [1.5]),
        ([""] * 100 + ["[1, 2]"], [[None, None]] * 100 + [[1, 2]]),
        (["01/02/2024"] * 100 + ["01/13/2024"], ["2024-01-02"] * 100 + ["2024-01-13"]),
    ],
)
def test_the_last_row_counts_as_much_as_the_first(small_chunks, cells, expected):
    assert table(column_file(cells))["x"] == expected


def test_typed_batches_keep_their_types():
    batch = {
        "pixels": np.ones((2, 3), np.uint8),
        "size": np.array([1, np.nan], np.float32),
        "flag": np.array([True, False]),
        "day": np.array(["2024-01-31", "NaT"], "M8[D]"),
        "wait": np.array([1, 2], "m8[D]"),
        "id": np.array([2**53 + 1, 1]),
        "emb": [[1, 2.5], None],
    }
    schema, columns = train([batch, batch])
    kinds = ["vector", "number", "boolean", "date", "number", "category", "vector"]
    assert [field.kind for field in schema.fields] == kinds
    assert (columns["pixels"].dtype, columns["pixels"].shape) == (np.uint8, (4, 3))
    assert columns["size"].dtype == np.float32
    assert plain(columns["id"]) == [2**53 + 1, 1] * 2


def test_batches_may_differ_in_form_and_keys():
    batches = [{"a": np.array([1, 2])}, {"a": [None], "b": ["x"]}, {"a": np.array([0.5])}]
    assert table(batches) == {"a": [1, 2, None, 0.5], "b": [None, None, "x", None]}


def test_a_bare_matrix_is_a_vector_unless_its_columns_differ():
    matrix = np.array([[1.0, 2], [3, 4]])
    assert table({UNNAMED: matrix}) == {UNNAMED: [[1, 2], [3, 4]]}
    assert table({UNNAMED: matrix}, labels=["-1"]) == {"0": [1, 3], "1": [2, 4]}
    assert table({UNNAMED: [["pro", 31]], "y": [1]}) == {"0": ["pro"], "1": [31], "y": [1]}


@pytest.mark.parametrize(
    ("data", "kind", "expected"),
    [
        ("x\n0\n1\n", Kind.NUMBER, [0, 1]),
        ("x\nYes\nNo\n", Kind.CATEGORY, ["Yes", "No"]),
        ("x\n2024-01-31\n", Kind.CATEGORY, ["2024-01-31"]),
        ({"x": ["0", "1"]}, Kind.CATEGORY, ["0", "1"]),
        ({"x": Categories.of(["0.5", "?"])}, Kind.NUMBER, [0.5, None]),
        ({"x": [True, None]}, Kind.CATEGORY, [True, None]),
        ({"x": np.array([True, False])}, Kind.CATEGORY, [True, False]),
        ({"x": [[0, 1]]}, Kind.VECTOR, [[0, 1]]),
    ],
)
def test_labels_come_back_as_given(data, kind, expected):
    schema, columns = train(data, labels=["X "])
    assert (schema.fields[0].kind, plain(columns["x"])) == (kind, expected)
    assert isinstance(plain(columns["x"])[0], bool) == isinstance(expected[0], bool)


def test_overrides():
    schema, columns = train(
        "zip;n;junk\n3,5;007;1\n4;8;inf\n",
        kinds={"ZIP": Kind.CATEGORY, "1": Kind.NUMBER, "junk": Kind.IGNORED},
    )
    assert [field.reason for field in schema.fields] == ["as asked"] * 3
    assert {name: plain(column) for name, column in columns.items()} == {"zip": ["3.5", "4"], "n": [7, 8]}


def test_an_unknown_name_is_refused_at_the_first_batch():
    with pytest.raises(InputError, match="did you mean 'churned'") as refusal:
        train([{"churned": [1]}, None], labels=["churn"])
    assert refusal.value.field == "target"


def test_retraining_remembers_kinds_spellings_and_notation():
    before, _ = train("Zip,day,late,n,id\n01,31/01/2024,,1,1\n", kinds={"id": Kind.IGNORED})
    assert table("zip,day,late,n,id\n12,01/02/2024,x,a,1\n", remembered=before) == {
        "Zip": ["12"],
        "day": ["2024-02-01"],
        "late": ["x"],
        "n": ["a"],
    }
