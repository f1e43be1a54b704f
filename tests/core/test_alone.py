"""nn_core as a library: it takes data as Python programs hold it."""

import doctest
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nn_core
from nn_core.data.columns import Categories, Kind, as_column, kind_of
from support.core import BRIEF, customers, same_weights


def as_lists(table):
    return {name: [None if v != v else v for v in column.tolist()] for name, column in table.items()}


def as_records(table):
    return [dict(zip(table, row, strict=True)) for row in zip(*as_lists(table).values(), strict=True)]


FORMS = {
    "lists": as_lists,
    "records": as_records,
    "pandas": lambda table: pd.DataFrame(as_lists(table)),
    "nullable pandas": lambda table: pd.DataFrame(as_lists(table)).convert_dtypes(),
    "polars": lambda table: pl.DataFrame(as_lists(table)),
}


def test_the_opening_example():
    assert doctest.testmod(nn_core) == (0, 3)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_gives_the_same_model_and_answers(models, form):
    model, (table, amounts) = models["regression"][0], customers()
    assert np.array_equal(model.predict(form(table)), model.predict(table))
    assert same_weights(nn_core.train(form(table), pd.Series(amounts), **BRIEF).model, model)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1.5, None], Kind.NUMBER),
        (["a", None], Kind.CATEGORY),
        (["a", np.nan], Kind.CATEGORY),
        (pd.Series(["a", None], dtype="string"), Kind.CATEGORY),
        (pd.Series(["a", None], dtype="category"), Kind.CATEGORY),
        (pd.Series([1, pd.NA], dtype=object), Kind.NUMBER),
        ([date(2024, 1, 1), None], Kind.DATE),
        ([datetime(2024, 1, 1, 12), pd.NaT], Kind.DATE),
        (pd.to_datetime(pd.Series(["2024-01-01T12:00+02:00", None])), Kind.DATE),
        ([[1, 2], [None, None]], Kind.VECTOR),
        ([[1, 2], None], Kind.VECTOR),
    ],
)
def test_each_kind_of_column_can_have_a_gap(values, kind):
    column = as_column(values)
    gaps = column.codes < 0 if isinstance(column, Categories) else column != column
    assert kind_of(column) is kind and gaps.reshape(2, -1).all(axis=1).tolist() == [False, True]


def test_a_time_with_a_zone_keeps_its_clock():
    assert as_column([datetime.fromisoformat("2024-01-01T12:00+02:00")])[0] == np.datetime64("2024-01-01T12")


def test_columns_bind_by_name(models):
    model, table = models["regression"]
    assert np.array_equal(
        model.predict({"extra": table["age"]} | dict(reversed(table.items()))), model.predict(table)
    )
    with pytest.raises(nn_core.InputError, match=r"no column 'age'.*'years'"):
        model.predict({"years" if name == "age" else name: column for name, column in table.items()})


def test_a_row_of_gaps_and_unknowns_is_answered(models):
    model, table = models["classification"]
    rows = [as_records(table)[0], dict.fromkeys(table) | {"plan": "gold", "active": True}]
    assert model.predict(rows).sum(axis=1) == pytest.approx([1, 1])


def test_no_rows_get_no_answers(trained):
    model, table = trained
    empty = {name: column[:0] for name, column in table.items()}
    assert model.predict(empty).shape == (0, len(model.output_names))


def test_images_are_flattened():
    model, images = nn_core.create("6,2"), np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
    assert np.array_equal(model.predict(images), model.predict(images.reshape(4, 6)))


@pytest.mark.parametrize(
    "inputs", [[[1, 2], [3]], [1, 2], "12", None, [["a", "b"]], {"a": [1], "b": [1, 2]}], ids=str
)
def test_misshapen_inputs_are_input_errors(inputs):
    with pytest.raises(nn_core.InputError):
        nn_core.create("2,1").predict(inputs)


def test_a_class_that_looks_like_a_missing_value_is_remarked_on():
    result = nn_core.train(np.arange(30.0), ["yes", "no", "NA"] * 10, members=1, epochs=1)
    assert any("'NA' as a class" in remark for remark in result.remarks)
