"""Text files as people and spreadsheets save them."""

import gzip

import numpy as np
import pytest

from neurond_server.common.errors import ServiceError
from nn_core.errors import InputError
from support.tables import reader_for, streamed, table, workbook

CSV = "city,size,ok\nZürich,1.5,yes\nOslo,20,no\nRome,3,yes\n"
TABLE = {"city": ["Zürich", "Oslo", "Rome"], "size": [1.5, 20, 3], "ok": [1, 0, 1]}

SAME_TABLE = {
    "semicolons": CSV.replace(",", ";"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "aligned with spaces": CSV.replace(",", "   "),
    "declared separator": "sep=^\n" + CSV.replace(",", "^"),
    "spaces after commas": CSV.replace(",", ", ").replace("Oslo", '"Oslo" ').replace("no", '"no"'),
    "all quoted": '"' + CSV.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "mixed line ends": CSV.replace("\n", "\r\n", 1).replace("no\n", "no\r"),
    "title": "Sizes of cities\n\n" + CSV,
    "padded title": "Sizes,,\n,,\n" + CSV,
    "export details": "Exported,2024-01-31\nBy,Ann\n\n" + CSV,
    "group names": "Place,Facts,\n" + CSV,
    "empty rows": CSV.replace("Oslo", "\n   \n,,\nOslo") + ",,\n\n",
    "separator rows": CSV + ",,\n , ,\n",
    "stray columns": "".join(f",{line},,\n" for line in CSV.splitlines()),
    "trailing separator below the header": CSV.replace("yes", "yes,"),
    "decomposed accents": CSV.replace("ü", "u\u0308"),
    "gzip": gzip.compress(CSV.encode()),
    **{encoding: CSV.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_table(form):
    assert table(SAME_TABLE[form]) == TABLE


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,0,0\n0,1,1\n", {"0": [0, 0], "1": [0, 1], "2": [0, 1]}),
        ("0,1,2\n3,4,5\n", {"0": [0, 3], "1": [1, 4], "2": [2, 5]}),
        ("1,,\n2,b,3\n4,c,5\n", {"0": [1, 2, 4], "1": [None, "b", "c"], "2": [None, 3, 5]}),
        ("a,?\nb,1\n b,2\na,3\n", {"0": list("abba"), "1": [None, 1, 2, 3]}),
        ("p,x\ne,x\np,s\n", {"0": list("pep"), "1": list("xxs")}),
        ("1 2.5\n3 4\n", {"0": [1, 3], "1": [2.5, 4]}),
        ("0,1,2\n0.5,1,2\n", {"0": [0.5], "1": [1], "2": [2]}),
        ("land,2020,2021\nPeru,5,3\n", {"land": ["Peru"], "2020": [5], "2021": [3]}),
        ("y,400,410\n1,5,3\n", {"y": [1], "400": [5], "410": [3]}),
        (",a\n0,x\n1,y\n", {"0": [0, 1], "a": ["x", "y"]}),
        ("a,a,a.1\n1,2,3\n", {"a": [1], "a.2": [2], "a.1": [3]}),
        ("x\n1,5\n2\n3,25\n", {"x": [1.5, 2, 3.25]}),
        ('x\n1\n""\n\n3\n', {"x": [1, None, 3]}),
        ("Report\n\nx\n1\n2\n", {"x": [1, 2]}),
        ("home town\nNew York\nLos Angeles\n", {"home town": ["New York", "Los Angeles"]}),
        ("day\n15 Jan 2024\n2 Feb 2024\n", {"day": ["2024-01-15", "2024-02-02"]}),
        ('a,b\n"x,\n""y""",1\n5" nail,2\n', {"a": ['x,\n"y"', '5" nail'], "b": [1, 2]}),
    ],
)
def test_headers_and_narrow_files(text, expected):
    assert table(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5\n", "row 2 has 2 cells instead of 3"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 2 has 3 cells instead of 2"),
        ('a,b\n1,x\n2,"y\n3,z\n', "row 2 has a quote that is not closed"),
        ('a,b\n1,"x\n2,"y"\n3,z\n', "row 1 has a quote that is not closed"),
        ("a,b\n1,2\n5,6\n\nc,d\n3,4\n", "row 3 .* header of another table"),
        ({"a": ["x", "y", "Total"], "b": [1, 2, 3]}, "totals row"),
        ({"a": np.ones((2, 0))}, "hold no values"),
        (b"\x00\x01\x02\x03" * 50, "neither text"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 20, "neither text"),
        (gzip.compress(CSV.encode())[:-12], "damaged"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        table(text)


def test_rows_and_characters_survive_chunk_boundaries(small_chunks):
    notes = [f"{'é' * (row % 7)}a\nb,{row}" for row in range(60)]
    text = "note,n\n" + "".join(f'"{note}",{row}\n' for row, note in enumerate(notes))
    assert table(text) == {"note": notes, "n": list(range(60))}


def test_a_late_byte_of_another_encoding_is_refused(small_chunks):
    with pytest.raises(InputError, match="save it as UTF-8"):
        table(b"a,b\n" + b"x,1\n" * 200 + b"\xe9,2\n")


def test_keys_that_share_a_row_stay_apart():
    assert table('{"a": 1, "A": 2}\n{"A": 3}\n') == {"a": [1, None], "A": [2, 3]}


@pytest.mark.parametrize("footer", [",,435", "Average,1.5,14.5"])
def test_a_footer_of_sums_or_means_is_passed_over(footer):
    text = "name,size,price\n" + "".join(f"n{row % 3},{row % 4},{row}\n" for row in range(30))
    assert table(text + footer, labels=["price"]) == table(text)


def test_the_sheet_with_the_data_is_found_behind_notes():
    notes, data = [["Author", "Pat"], ["Year", 2024]], [["size", "price"], [1, 10], [2, 30]]
    assert table(workbook(notes, data), labels=["price"]) == {"size": [1, 2], "price": [10, 30]}
    reader = reader_for(workbook(data), labels=["price"])
    assert streamed(reader, workbook(notes, [["id", "size"], [7, 5]], data)) == {"size": [5]}


def test_a_vector_may_be_missing_from_every_row():
    reader = reader_for({"v": np.eye(3)})
    assert np.isnan(reader.read({"v": np.full(2, np.nan)})["v"]).sum() == 6


def test_a_small_message_cannot_ask_for_a_huge_table():
    reader = reader_for({"v": np.ones((2, 100_000))})
    with pytest.raises(ServiceError, match="too many values"):
        reader.read({"v": [None] * 1000})
