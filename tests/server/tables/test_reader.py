"""Reading for a trained model."""

import numpy as np
import pytest

from neurond_server.tables import Field, Reader, Schema
from nn_core.data.columns import UNNAMED, Categories, Kind
from nn_core.errors import InputError
from support.tables import column_file, plain_table, reader_for, streamed, train

TRAINING = "y;plan;age;paid;since\n1;pro;31,5;yes;31/01/2024\n0;free;20;no;01/03/2024\n"
ROW = {"plan": ["pro"], "age": [1.234], "paid": [1], "since": ["2024-02-01"]}


@pytest.fixture(scope="module")
def reader():
    return reader_for(TRAINING, labels=["y"])


@pytest.fixture
def matrix_reader():
    return Reader(Schema(fields=(Field(UNNAMED, Kind.VECTOR, width=2),)), [UNNAMED])


@pytest.mark.parametrize(
    "batch",
    [
        ROW,
        {"extra": [{}], "since": ["01/02/2024"], "paid": ["T"], "Age ": ["1,234"], "PLAN": [" pro"]},
        ROW | {"plan": Categories(np.array([1], np.int32), [1e300, "pro"]), "paid": np.array([True])},
        ROW | {"age": np.array([[1.234]]), "since": np.array(["2024-02-01"], "M8[ns]")},
        {UNNAMED: [["pro", 1.234, True, "2024-02-01"]]},
        {UNNAMED: [[0, "pro", 1.234, True, "2024-02-01"]]},
    ],
)
def test_a_row_reads_the_same_in_any_batch(reader, batch):
    assert plain_table(reader.read(batch)) == streamed(reader, batch) == ROW


@pytest.mark.parametrize(
    "text",
    [
        "plan;age;paid;since\npro;1,234;y;01/02/2024\n",
        "Since,AGE,paid,plan,id\n2024-02-01,1.234,1,pro,7\n",
        "pro;1,234;y;01/02/2024",
        "0,pro,1.234,true,1 Feb 2024",
        '{"plan": "pro", "age": 1.234, "paid": true, "since": "2024-02-01"}',
    ],
)
def test_a_row_reads_the_same_in_any_file(reader, text):
    assert streamed(reader, text) == ROW


def test_a_file_overrules_the_training_notation(reader):
    rows = streamed(reader, "plan;age;paid;since\npro;1.234;y;01/02/2024\npro;0.5;n;01/13/2024\n")
    assert (rows["age"], rows["since"]) == ([1.234, 0.5], ["2024-01-02", "2024-01-13"])


def test_a_later_block_settles_the_date_order(small_chunks):
    reader = reader_for("x\n31/01/2024\n")
    cells = ["01/02/2024"] * 50 + ["01/13/2024"]
    assert streamed(reader, column_file(cells))["x"] == ["2024-01-02"] * 50 + ["2024-01-13"]
    # Batches are read once, so the first reading stands and the contradiction is an error.
    with pytest.raises(InputError, match=r"row 51.*day first"):
        streamed(reader, [{"x": cells[:50]}, {"x": cells[50:]}])


def test_null_is_missing_and_no_rows_are_no_rows(reader):
    assert plain_table(reader.read(dict.fromkeys(ROW, [None] * 2))) == {name: [None] * 2 for name in ROW}
    assert plain_table(reader.read({name: [] for name in ROW})) == {name: [] for name in ROW}


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (ROW | {"age": ["abc"]}, "row 11, column 'age': 'abc' is not a finite number"),
        (ROW | {"age": [10**400]}, "row 11, column 'age'"),
        (ROW | {"age": np.array([np.inf])}, "row 11, column 'age': 'inf'"),
        (ROW | {"age": [[1, 2]]}, "row 11, column 'age'"),
        (ROW | {"paid": [2]}, "not true or false"),
        (ROW | {"since": [45306]}, "not a date"),
        (ROW | {"plan": [2.0**53]}, "send it as a string"),
        (ROW | {"age": [1, 2]}, "same number of rows"),
        (
            {"plan": ["a"], "aeg": [1], "paid": [1], "since": [None]},
            "no column 'age'.*unused: 'aeg'",
        ),
        ({"plan": ["a"], "Age": [1], "AGE": [1], "paid": [1], "since": [None]}, "any of 'Age', 'AGE'"),
        ({UNNAMED: [["pro", 31]]}, "has 2 values, but the model takes 4 or 5"),
    ],
)
def test_refusals(reader, batch, message):
    with pytest.raises(InputError, match=message):
        reader.read(batch, first_row=10)


def test_kept_columns_are_the_original_text(reader):
    rows = streamed(reader, "ID;plan;age;paid;since\n007;pro;1,50;y;\n;pro;2;y;\n", keep=["id", "age"])
    assert (rows["kept id"], rows["kept age"]) == (["007", ""], ["1,50", "2"])


def test_a_headerless_file_without_its_target_binds_by_position():
    reader = reader_for("1,a,10\n0,b,20\n", labels=["0"])
    assert streamed(reader, "a,10\n") == streamed(reader, "1,a,10\n") == {"1": ["a"], "2": [10]}


@pytest.mark.parametrize(
    "data",
    [
        {UNNAMED: np.array([[1, 2.5]], np.float32)},
        {UNNAMED: [[1, 2.5]]},
        {"p": [1], "q": ["2.5"]},
        {"emb": [[1, 2.5]], "other": ["x"]},
        "1,2.5\n",
        "p;q\n1;2,5\n",
        'emb\n"[1, 2.5]"\n',
    ],
)
def test_an_unnamed_vector_takes_any_columns_that_fit(matrix_reader, data):
    assert streamed(matrix_reader, data) == {UNNAMED: [[1, 2.5]]}


def test_an_unnamed_vector_leaves_out_ids_and_targets():
    schema, _ = train({UNNAMED: np.eye(2), "y": [0, 1]}, labels=["y"])
    text = "id,p,y,q\nk,1,0,2\n"
    inputs = {UNNAMED: [[1, 2]], "kept id": ["k"]}
    assert streamed(Reader(schema, [UNNAMED]), text, keep=["id"]) == inputs
    assert streamed(Reader(schema, [UNNAMED, "y"]), text, keep=["id"]) == inputs | {"y": [0]}
    assert streamed(Reader(schema, [UNNAMED, "y"]), "1,2,0\n") == {UNNAMED: [[1, 2]], "y": [0]}


@pytest.mark.parametrize("data", [{UNNAMED: np.ones((1, 3))}, "1,2,3\n", "p,q,r\n1,2,3\n"])
def test_a_wrong_width_gives_both_widths(matrix_reader, data):
    with pytest.raises(InputError, match="has 3 values, but the model takes 2"):
        streamed(matrix_reader, data)


def test_find():
    schema, _ = train({"age": [1], "Age": [1], "Plan type": [1], "0": [1]})
    assert [schema.find(name) for name in ("Age", " plan  TYPE", "0", "1", "-2")] == [
        "Age",
        "Plan type",
        "0",
        "Age",
        "Plan type",
    ]
    for name in ("AGE", "4"):
        with pytest.raises(InputError):
            schema.find(name)


def test_long_lists_read_as_their_cells_do_alone(reader):
    plain = {
        "plan": ["pro", None, "free"],
        "age": [3, None, 2**70 + 1],
        "paid": [True, None, False],
        "since": ["2024-02-01", None, "2024-02-01T10:30:00.25"],
    }
    odd = {
        "plan": [" pro", "", 7],
        "age": ["3,5", True, "NA"],
        "paid": [1, 0, 1],
        "since": ["", "31/01/2024", None],
    }
    for cells in (plain, {name: plain[name] + odd[name] for name in plain}):
        rows = [
            {name: [cell] for name, cell in zip(cells, row, strict=True)}
            for row in zip(*cells.values(), strict=True)
        ]
        alone = [plain_table(reader.read(row)) for row in rows]
        together = plain_table(reader.read({name: each * 50 for name, each in cells.items()}))
        assert together == {name: [row[name][0] for row in alone] * 50 for name in cells}


@pytest.mark.parametrize("bad", [10**400, float("inf")])
def test_a_number_too_large_is_named_among_plain_ones(reader, bad):
    with pytest.raises(InputError, match="row 2, column 'age'"):
        reader.read({name: cells * 2 for name, cells in ROW.items()} | {"age": [1, bad]})
