"""The client and the core cannot import each other, so these cases hold them to the same readings."""

import os
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest

import neurond
import nn_core
from neurond._inputs import cells
from neurond.protocol import wire
from neurond.protocol.files import replacing
from nn_core.data.columns import Categories, as_column
from nn_core.data.vocabulary import Vocabulary, label_text
from support.samples import TINY

NAN = np.nan
LONG = 2**60
Colour, Size = Enum("Colour", {"RED": "r", "BLUE": "b"}), Enum("Size", {"S": 1, "L": 3})


def in_core(values):
    column = as_column(values)
    if isinstance(column, Categories):
        return [None if code < 0 else label_text(column.levels[code]) for code in column.codes]
    return column


def in_client(values):
    column = cells.column(values, "inputs")
    if isinstance(column, cells.Coded):
        return [None if code < 0 else column.levels[code] for code in column.codes]
    return column


@pytest.mark.parametrize("convert", [in_core, in_client])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2], np.array([1, 2])),
        ([1, 2.5, None, NAN], np.array([1, 2.5, NAN, NAN])),
        ([np.float32(0.5), np.int8(3), pd.NA], np.array([0.5, 3, NAN])),
        ([None, None], np.array([NAN, NAN])),
        ([Decimal("1.50"), 2, None, Decimal("NaN")], np.array([1.5, 2, NAN, NAN])),
        (pd.Series([Decimal("1.50"), None]), np.array([1.5, NAN])),
        (pl.Series([Decimal("1.50"), None]), np.array([1.5, NAN])),
        (pd.Series([1, None], dtype="Int64"), np.array([1, NAN])),
        ([[1, 2], None], np.array([[1, 2], [NAN, NAN]])),
        (np.arange(8).reshape(2, 2, 2), np.arange(8).reshape(2, 4)),
        (np.array(["2024-01-31", "NaT"], "M8[D]"), np.array(["2024-01-31", "NaT"], "M8[D]")),
        (["a", None, NAN, "NA"], ["a", None, None, "NA"]),
        (["007", "7"], ["007", "7"]),
        ([1, "a", Decimal("1.50")], ["1", "a", "1.50"]),
        ([True, None, False], ["true", None, "false"]),
        (pd.Series(["a", None], dtype="category"), ["a", None]),
        (pl.Series(["a", None]), ["a", None]),
        ([Colour.RED, None], ["r", None]),
        ([Size.L, None], np.array([3, NAN])),
        (
            [date(2024, 1, 31), datetime(2024, 1, 31, 6), "soon"],
            ["2024-01-31", "2024-01-31T06:00:00", "soon"],
        ),
        ([timedelta(hours=1), None], np.array([60, "NaT"], "m8[m]")),
        ([LONG, LONG + 1], [str(LONG), str(LONG + 1)]),
        ([2**53 + 1, 0.5, NAN], [str(2**53 + 1), "0.5", None]),
        ([2**63 + 1, -1, 2**70], [str(2**63 + 1), "-1", str(2**70)]),
        ([Decimal(LONG + 1), None], [str(LONG + 1), None]),
        (pd.Series([LONG + 1, None], dtype="Int64"), [str(LONG + 1), None]),
        (pl.Series([LONG + 1, None]), [str(LONG + 1), None]),
        ([1e20, None], np.array([1e20, NAN])),
    ],
)
def test_python_values_become_the_same_column(convert, values, expected):
    found = convert(values)
    assert type(found) is type(expected)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("label", [True, False, 3, -3, 3.0, 0.1, 1e-7, 2**60, "007", "Red", " a  b"])
def test_a_label_is_spelled_alike_and_found_again(label):
    assert wire.label_text(label) == label_text(label)
    assert Vocabulary(["other", label]).find(wire.label_text(label)) == 1


def write_in_client(path):
    with replacing(path) as file:
        file.write(b"content")


@pytest.mark.parametrize("write", [write_in_client, lambda path: nn_core.save(nn_core.create("1,1"), path)])
def test_a_file_and_then_its_name_are_synced_past_the_drives_cache(write, tmp_path, monkeypatch):
    path, synced = tmp_path / "model", []
    monkeypatch.setattr("neurond.protocol.files.sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(
        "fcntl.fcntl", lambda fd, what: synced.append((os.fstat(fd).st_ino, what, path.exists()))
    )
    write(path)
    assert synced == [(path.stat().st_ino, 51, False), (tmp_path.stat().st_ino, 51, True)]


def test_both_train_the_same_model_on_python_values(remote, name, tmp_path):
    picks = np.random.default_rng(0).integers(0, 6, (8, 90)).tolist()
    inputs = {
        "colour": [list(Colour)[n % 2] for n in picks[0]],
        "size": [list(Size)[n % 2] for n in picks[1]],
        "day": [date(2024, 1 + n, 9) if n else None for n in picks[2]],
        "moment": [datetime(2024, 1, 1 + n, n, tzinfo=UTC) for n in picks[3]],
        "instant": [np.datetime64(f"2024-01-0{1 + n}T06", "ns") if n else None for n in picks[4]],
        "clock": [time(n, 30) for n in picks[5]],
        "account": np.array(picks[6]) + LONG,
        "shop": [LONG + n if n else None for n in picks[7]],
    }
    y, settings = np.array(picks[6]) + 0.5, {"members": 1, "hidden": [4], "epochs": 3, "seed": 1}
    remote.train(name, inputs, y, **settings)
    model = nn_core.train(inputs, y, **settings).model
    remote.save(name, tmp_path / "model")
    features = model.encoder.features
    assert features == nn_core.load(tmp_path / "model").encoder.features and len(features) == len(inputs)
    assert len(features[6].levels) == 6
    np.testing.assert_allclose(np.ravel(remote.predict(name, inputs)), np.ravel(model.predict(inputs)), 1e-5)


INSTANTS = pd.Series(pd.date_range("2024-03-01", periods=90, freq="19h", tz="UTC")).sample(
    frac=1, random_state=0
)
OSLO = INSTANTS.dt.tz_convert("Europe/Oslo")
TIMES = {
    "naive": OSLO.dt.tz_localize(None),
    "days": OSLO.dt.tz_localize(None).dt.floor("D"),
    "utc": INSTANTS,
    "oslo": OSLO,
    "polars": pl.Series(INSTANTS.dt.tz_convert("Asia/Tokyo").mask(INSTANTS.index == 3)),
    "offsets": [datetime.fromisoformat(each.isoformat()) for each in OSLO],
    "places": [each.tz_convert(f"Etc/GMT+{1 + row % 5}") for row, each in enumerate(INSTANTS)],
}


def answers_or_refusal(predict, *arguments):
    try:
        return predict(*arguments).tolist()
    except (nn_core.InputError, neurond.NeurondError) as error:
        assert "time zone" in str(error) and "row" in str(error) and "'at'" in str(error)
        return "refused"


@pytest.mark.parametrize(
    ("trained", "trainer"),
    [
        pytest.param(times, trainer, marks=[] if (times, trainer) == ("oslo", "core") else pytest.mark.slow)
        for times in TIMES
        for trainer in ("core", "server")
    ],
)
def test_both_read_times_alike_whichever_trained_the_model(remote, name, tmp_path, trained, trainer):
    inputs, y, path = {"at": TIMES[trained]}, np.sin(OSLO.dt.hour.to_numpy() / 4), tmp_path / "model"
    if trainer == "core":
        nn_core.save(nn_core.train(inputs, y, **TINY).model, path)
        remote.load(name, path)
    else:
        remote.train(name, inputs, y, **TINY)
        remote.save(name, path)
    model = nn_core.load(path)
    found = {form: answers_or_refusal(model.predict, {"at": times}) for form, times in TIMES.items()}
    assert found == {form: answers_or_refusal(remote.predict, name, {"at": TIMES[form]}) for form in TIMES}
    assert found[trained] != "refused"
    if trained == "oslo":
        assert found["oslo"] == found["naive"] == found["utc"] == found["places"]
    if trained == "naive":
        assert found["oslo"] == "refused"


def test_a_model_with_no_record_of_zones_still_converts_to_utc():
    model = nn_core.train({"at": INSTANTS}, np.arange(90) / 7, **TINY).model
    feature = msgspec.structs.replace(model.encoder.features[0], zones=None)
    old = replace(model, encoder=msgspec.structs.replace(model.encoder, features=(feature,)))
    assert np.array_equal(old.predict({"at": OSLO}), old.predict({"at": INSTANTS.dt.tz_localize(None)}))


def test_long_integers_stay_quantities_where_they_are_used_so(remote, name):
    counts, y = LONG + 2**50 * np.arange(40), np.arange(40) / 7
    model = nn_core.train(
        nn_core.Dataset({"n": counts.astype(float)}, y, times=counts), members=1, epochs=2
    ).model
    np.testing.assert_array_equal(model.predict({"n": counts}), model.predict({"n": counts.astype(float)}))
    remote.train(name, {"n": counts}, y, columns={"n": "number"}, members=1, epochs=2)
    assert len(np.unique(remote.predict(name, {"n": counts + 2**40}))) > 20
