"""Whatever is written reads back, and whatever is sent fails only with InputError."""

import csv
import gzip
import io
import json
from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from neurond_server.tables import ReadOptions
from nn_core.data.columns import UNNAMED
from nn_core.errors import InputError
from support.tables import parquet, plain_table, reader_for, saved, streamed, table, train, workbook

repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=50)

rows = st.lists(
    st.fixed_dictionaries(
        {
            "word": st.text('abé,;|\t" \n', max_size=6).map("w{}w".format),
            "number": st.none() | st.floats(-1e15, 1e15),
            "day": st.dates().map(str),
        }
    ),
    min_size=1,
    max_size=8,
)
VALID = [
    b"a;b\n1,5;x\n2;y\n",
    gzip.compress(b"a,b\n1,x\n"),
    b'[{"a": 1, "b": "x"}]',
    parquet({"a": [1.5], "b": ["x"]}),
    workbook([["a", "b"], [1, "x"]]),
    saved(lambda file: np.save(file, np.eye(2))),
    saved(lambda file: np.savez(file, a=[1], b=["x"])),
]
PIECES = [*'01,;.\n\n"\t -[]{}:/%e', "a", "b", "é", "NA", "inf", "true", "13/01/2024", "1,234", "sep=", "\0"]
json_cells = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.lists(st.sampled_from(PIECES), max_size=4).map("".join),
    lambda cells: st.lists(cells, max_size=3),
    max_leaves=4,
)
EARLIER, _ = train("a,b\n31/01/2024,yes\n")
READERS = [
    reader_for("a,b\n1,x\n"),
    reader_for("a,b\n2024-01-31,yes\n"),
    reader_for('a,b\n10:30,"[1, 2]"\n'),
    reader_for({UNNAMED: np.eye(2)}),
]


def read_every_way(data):
    with suppress(InputError):
        train(data)
    with suppress(InputError):
        train(data, labels=["-1"], remembered=EARLIER)
    for reader in READERS:
        with suppress(InputError):
            streamed(reader, data)


@repeatable
@given(
    rows,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-16", "cp1252"]),
)
def test_written_rows_read_back(rows, separator, quoting, encoding):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], delimiter=separator, quoting=quoting)
    writer.writeheader()
    # One more row shows the decimal point, for files in which 1.234 would be in doubt.
    rows = [*rows, {"word": "w", "number": 0.5, "day": "2024-01-31"}]
    writer.writerows(rows)
    expected = {name: [row[name] for row in rows] for name in rows[0]}
    data = text.getvalue().encode(encoding)
    options = ReadOptions(encoding=encoding if encoding == "cp1252" else "")  # random letters are no language
    reader = reader_for(data, options=options)
    assert (
        table(data, options=options)
        == streamed(reader, data)
        == plain_table(reader.read(expected))
        == expected
    )
    assert table(json.dumps(rows)) == table(parquet(expected)) == expected


@repeatable
@given(st.binary() | st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_bytes(data):
    read_every_way(data)


@repeatable
@given(st.sampled_from(VALID), st.integers(0, 10_000), st.binary(max_size=3))
def test_any_damage(data, place, patch):
    place %= len(data)
    read_every_way(data[:place] + patch + data[place + max(len(patch), 1) :])


@repeatable
@given(st.lists(st.tuples(json_cells, json_cells), min_size=1, max_size=4))
def test_any_cells(rows):
    read_every_way({"a": [a for a, _ in rows], "b": [b for _, b in rows]})
    read_every_way({UNNAMED: [a for a, _ in rows]})
