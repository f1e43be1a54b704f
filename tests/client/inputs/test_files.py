"""Several files, options for reading, and columns that the server takes apart."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from neurond import Files, InvalidInputError
from neurond.protocol import wire
from neurond.v1.data_pb2 import LABEL_TYPE_BOOLEAN

TINY = {"members": 1, "epochs": 2, "hidden": [4]}
FRAME = pd.DataFrame({"x": np.arange(60) % 7, "y": np.arange(60) * 1.5, "year": [2023] * 30 + [2024] * 30})


def test_a_folder_and_several_files_are_one_table(remote, name, tmp_path):
    FRAME.to_parquet(folder := tmp_path / "export", partition_cols=["year"])
    (folder / "_SUCCESS").write_text("done")
    result = remote.train(name, folder, target="y", **TINY)
    assert [column.name for column in result.details.columns] == ["year", "x", "y"]
    FRAME[:20].to_csv(first := tmp_path / "a.csv", index=False)
    FRAME[20:].to_excel(second := tmp_path / "b.xlsx", index=False)
    for form in (str(folder), [first, second], Files(str(first), second)):
        assert_array_equal(remote.predict(name, form), remote.predict(name, FRAME))
    assert remote.evaluate(name, [first, second]).rows == 60


def test_options_reach_the_reader_and_remarks_come_back(remote, name, tmp_path):
    text = "город\tday\ty\n" + "".join(f"{'AB'[n % 2]}\t0{n % 9 + 1}/02/2024\t{n}\n" for n in range(40))
    (path := tmp_path / "rows.tsv").write_bytes(f"{text}Source: us\n".encode("cp1251"))
    files = Files(path, encoding="windows-1251", date_order="dmy")
    said = "Passed over as notes: row 41 ('Source: us')."
    assert said in remote.train(name, files, target="y", **TINY).remarks
    answers = remote.predictions(name, files, keep=["y"])
    assert (len(answers.values), answers.remarks) == (40, [said])
    assert remote.evaluate(name, files).remarks == [said]
    assert_array_equal(answers.values[:1], remote.predict(name, {"город": "A", "day": "2024-02-01"}))
    for wrong in ({"encoding": "klingon"}, {"encoding": "zlib"}, {"date_order": "dym"}):
        with pytest.raises(InvalidInputError, match=next(iter(wrong))):
            remote.predict(name, Files(path, **wrong))


def test_nested_and_mixed_columns_answer_alike_from_files_rows_and_frames(remote, name, tmp_path):
    rows = [
        {"user": {"age": n % 50}, "tags": list("abc"[: n % 4]), "year": str(1990 + n) if n % 9 else "N.V."}
        for n in range(60)
    ]
    result = remote.train(name, pd.DataFrame(rows), np.arange(60.0) % 13, **TINY)
    inputs = {column.name: column.kind for column in result.details.columns if column.role == "input"}
    assert inputs == {"user.age": "number", "tags": "category", "year": "number"}
    expected = remote.predict(name, json.dumps(rows).encode())
    for form in (rows, pd.DataFrame(rows), pl.DataFrame(rows), pd.json_normalize(rows)):
        assert_array_equal(remote.predict(name, form), expected)
    assert_array_equal(remote.predict(name, rows[2]), expected[2:3])
    remote.export(name, path := tmp_path / "model.onnx")
    assert {"year (word)", "tags: a"} <= {
        each.name for each in onnxruntime.InferenceSession(path).get_inputs()
    }


def test_a_frames_time_zone_is_kept(remote, name):
    at = pd.Series(pd.date_range("2024-03-01", periods=200, freq="7h", tz="America/New_York"))
    remote.train(name, pd.DataFrame({"at": at}), at.dt.hour * 1.5, **TINY)
    expected = remote.predict(name, {"at": at.dt.tz_localize(None)})
    for form in (at, at.dt.tz_convert("UTC"), at.dt.tz_convert("+09:00"), at.astype(str)):
        assert_array_equal(remote.predict(name, pd.DataFrame({"at": form})), expected)


def test_boolean_levels_are_true_or_false_in_any_case():
    assert wire.parse_labels(["True", "false"], LABEL_TYPE_BOOLEAN) == [True, False]
    with pytest.raises(ValueError, match="banana"):
        wire.parse_labels(["banana"], LABEL_TYPE_BOOLEAN)
