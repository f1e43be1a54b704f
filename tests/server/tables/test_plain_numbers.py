"""After a file's first chunk, its plain numbers are parsed by a kernel. That must change nothing."""

import random

import numpy as np
import pytest

from neurond_server.tables import reader as reading
from neurond_server.tables.formats.regular import split_numbers
from nn_core.errors import InputError
from support.tables import reader_for, streamed

ODD_NUMBERS = ["", "-0", ".5", "5.", "-", ".", "NA", " 7", "+3", "1e3", '"4"', "1.2.3", "inf", "9" * 30, "$5"]
ODD_NUMBERS += ["0.12345678901234567", "1,5", "1.500", '"1,5"', "Total"]
ODD_TEXTS = ["", '"a,b;c"', '"two\nlines"', '"say ""so"""', '5" pipe', " é ", "e\u0301", "007", '"open']
ODD_LINES = ["", "{s}{s}{s}", "# a note", "1{s}2", "1{s}a{s}2{s}3{s}4", "a{s}t{s}n{s}b", "7{s}{s}{s}"]


def test_numbers_are_rounded_as_python_rounds_them():
    rng = random.Random(0)
    digits = ["".join(rng.choices("0123456789", k=rng.randint(1, 15))) for _ in range(20_000)]
    cuts = [rng.randint(0, len(each)) for each in digits]
    cells = [
        f"{rng.choice(['', '-'])}{each[:cut]}.{each[cut:]}" for each, cut in zip(digits, cuts, strict=True)
    ]
    (column,) = split_numbers("\n".join(cells).encode(), ",", 1, {0: True})
    assert column.tobytes() == np.array([float(cell) for cell in cells]).tobytes()


def test_only_the_columns_that_hold_something_else_stay_text():
    columns = split_numbers(b'1,"a,b",2.5,3.5,NA\n-2,,,4,5\n', ",", 5, {0: False, 2: True, 3: False, 4: True})
    np.testing.assert_equal([columns[0], columns[2]], [[1, -2], [2.5, np.nan]])
    assert [columns[i].to_pylist() for i in (1, 3, 4)] == [["a,b", None], ["3.5", "4"], ["NA", "5"]]


def outcome(reader, file, keep):
    remarks, empty = [], []
    try:
        rows = streamed(reader, file, keep=keep, on_remarks=remarks.extend, on_empty=empty.append)
    except InputError as error:
        return str(error)
    return rows, len(remarks), sum(empty)


@pytest.mark.parametrize("separator", ",;\t")
def test_an_untidy_file_reads_the_same_without_the_kernel(separator, small_chunks, monkeypatch):
    rng, header = random.Random(separator), separator.join("atnb")

    def line(oddness):
        if rng.random() < oddness:
            return rng.choice(ODD_LINES).format(s=separator)
        usual = (
            f"{rng.uniform(-9, 9):.2f}",
            rng.choice(["red", "blue"]),
            rng.randrange(99),
            rng.randrange(9) / 4,
        )
        odd = ODD_NUMBERS, ODD_TEXTS, ODD_NUMBERS, ODD_NUMBERS
        cells = (
            rng.choice(rare) if rng.random() < oddness else cell
            for cell, rare in zip(usual, odd, strict=True)
        )
        return separator.join(map(str, cells))

    def file(oddness):
        return "\n".join([header, *(line(0) for _ in range(8)), *(line(oddness) for _ in range(20))])

    reader, read_whole = reader_for(file(0)), 0
    for _ in range(40):
        data, keep = file(0.02), rng.choice([[], ["n"]])
        found = outcome(reader, data, keep)
        with monkeypatch.context() as patch:
            patch.setattr(reading, "_plain_numbers", lambda *_: {})
            assert found == outcome(reader, data, keep), data
        read_whole += isinstance(found, tuple)
    assert read_whole > 10
