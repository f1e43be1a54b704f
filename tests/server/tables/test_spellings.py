"""Quantities, dates and mixed columns as people write them, in training and again at prediction."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from babel.dates import format_date
from hypothesis import given, settings
from hypothesis import strategies as st

from neurond_server.tables import Field, Reader, ReadOptions, Schema
from neurond_server.tables.parsing.dates import DateParser
from neurond_server.tables.schema import Notation
from nn_core.data.columns import Kind
from nn_core.errors import InputError
from support.tables import column_file, parquet, plain, plain_table, reader_for, streamed, table, train

repeatable = settings(derandomize=True, deadline=None, database=None, max_examples=40)


def answer(training, cell, name="x"):
    schema = msgspec.json.decode(msgspec.json.encode(train({name: training})[0]), type=Schema)
    return plain(Reader(schema, [name]).read({name: [cell]})[name])[0]


AMOUNTS = {
    "{}kg": 1, "{} sq ft": 1, "{}°C": 1, "Rs. {}": 1, "{}원": 1, "CAD {}": 1, "R$ {}": 1, "{} zł": 1,
    "{} l/100km": 1, "{} m²": 1, "{} m": 1, "{}%": 0.01, "{}M": 1e6, "${}m": 1e6, "{}k €": 1e3, "{}万円": 1e4,
    "${}/hr": 1, "₹{} lakh": 1e5, "{} Mio. EUR": 1e6, "{} Kč": 1, "${} CR": 1, "%{}": 0.01,
    "{} млн ₽": 1e6,
}  # fmt: skip


@repeatable
@given(
    st.lists(st.integers(1, 10**7), min_size=3, max_size=8, unique=True),
    st.sampled_from(sorted(AMOUNTS)),
    st.sampled_from([",.", ".,", " ,"]),
)
def test_quantities_read_as_the_plain_numbers(cents, form, marks):
    cells = [form.format(f"{each / 100:,.2f}".translate(str.maketrans(",.", marks))) for each in cents]
    expected = pytest.approx([each / 100 * AMOUNTS[form] for each in cents])
    assert table(column_file(cells))["x"] == expected
    assert streamed(reader_for(column_file(cells)), {"i": cents, "x": cells})["x"] == expected


DURATIONS = [
    lambda d, h, m, s: f"{d} days {h:02}:{m:02}:{s:02}",
    lambda d, h, m, s: str(timedelta(d, 3600 * h + 60 * m + s)),
    lambda d, h, m, s: f"{24 * d + h}:{m:02}:{s:02}",
    lambda d, h, m, s: f"{24 * d + h}h {m}m {s}s",
    lambda d, h, m, s: f"{d} days, {h} hours {m} min {s} sec",
    lambda d, h, m, s: f"P{d}DT{h}H{m}M{s}S",
]


@repeatable
@given(st.lists(st.integers(0, 10**6), min_size=2, max_size=6), *[st.sampled_from(DURATIONS)] * 2)
def test_a_duration_is_its_seconds_in_any_spelling(seconds, first, second):
    seconds = [*seconds, 200_000]
    parts = [(each // 86_400, each // 3600 % 24, each // 60 % 60, each % 60) for each in seconds]
    reader = reader_for({"x": [first(*each) for each in parts]})
    assert streamed(reader, {"x": [second(*each) for each in parts]})["x"] == seconds


DAYS = [
    *(
        lambda day, form=form: day.strftime(form)
        for form in ("%d%b%Y", "%Y年%m月%d日", "%Y%m%d", "%a %b %d %Y")
    ),
    *(
        lambda day, tag=tag: format_date(day, "long", tag)
        for tag in ("de", "fr", "es", "ru", "pl", "ko", "hu")
    ),
    lambda day: format_date(day, "full", "it"),
    lambda day: day.strftime("%d %b %Y").upper().replace("SEP", "SEPT"),
    lambda day: day.strftime("%Y%m%dT000000"),
    lambda day: (day - date(1899, 12, 30)).days,
    lambda day: (day - date(1970, 1, 1)).days * 86_400,
    lambda day: (day - date(1970, 1, 1)).days * 86_400_000,
]


@repeatable
@given(st.lists(st.dates(date(1985, 1, 1), date(2060, 1, 1)), min_size=2, max_size=6), st.sampled_from(DAYS))
def test_dates_read_as_the_iso_dates(days, write):
    text = column_file(map(write, days)).replace("x", "order_date", 1)
    expected, reader = list(map(str, days)), reader_for(text)
    assert table(text)["order_date"] == streamed(reader, text)["order_date"] == expected
    assert streamed(reader, {"i": [0] * len(days), "order_date": expected})["order_date"] == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["2024-01", "2024/11", "02/2025", "2024年3月"],
            ["2024-01-01", "2024-11-01", "2025-02-01", "2024-03-01"],
        ),
        (["Nov-24", "March 2023", "2024M02"], ["2024-11-01", "2023-03-01", "2024-02-01"]),
        (["2024Q4", "Q1 2025", "2023-H2"], ["2024-10-01", "2025-01-01", "2023-07-01"]),
        (["1999", "2001", "2004-05", "2010-03-09"], ["1999-01-01", "2001-01-01", "2004-05-01", "2010-03-09"]),
        (
            ["Wed Jun 12 10:00:00 PDT 2024", "12/Jun/2024:11:00:00 -0700"],
            ["2024-06-12T10:00", "2024-06-12T11:00"],
        ),
        (["06NOV2024:10:30:00", "2024년 11월 6일 오후 3:00"], ["2024-11-06T10:30", "2024-11-06T15:00"]),
        (
            ["06/15/50", "01/02/75", "03/04/99", "05/06/04"],
            ["1950-06-15", "1975-01-02", "1999-03-04", "2004-05-06"],
        ),
        (["令和6年11月6日", "平成元年2月1日", "2024W05"], ["2024-11-06", "1989-02-01", "2024-01-29"]),
        (["950", "1.2K", "3.4M", "2B"], [950, 1200, 3.4e6, 2e9]),
        (["2 kg", "500 g", "3kg", "0", "null kg"], [2, 0.5, 3, 0, None]),
        (["59:30", "1:02:03", "3:45"], [3570, 3723, 225]),
        (["5'11\"", "6 ft 0 in", "1.7 m"], [1.8034, 1.8288, 1.7]),
        (["kr 28,-", "kr 30.\N{EN DASH}", "kr 1 200/-", "kr 5,50"], [28, 30, 1200, 5.5]),
        (["2½ in", "5 1/4 in", "1 ft"], [2.5, 5.25, 12]),
        (["1h30", "2h", "45min", "36h15"], [5400, 7200, 2700, 130_500]),
        (["1y 6m", "2 years 6 months"], [1.5 * 31_557_600, 2.5 * 31_557_600]),
        (
            ["FY2028", "FY2010-11", "Q2 FY24", "FY25 Q3"],
            ["2028-01-01", "2011-01-01", "2024-04-01", "2025-07-01"],
        ),
        (
            ["T2 2024", "2024年第3季度", "Mrz 24", "KW 5 2024"],
            ["2024-04-01", "2024-07-01", "2024-03-01", "2024-01-29"],
        ),
        (
            ["2024-03-13 6 PM", "13/03/2024 18h00", "13.3.2024 18.00", "2024年3月13日 18時"],
            ["2024-03-13T18:00"] * 4,
        ),
        (["6 PM", "12am", "6:30 p. m."], ["18:00:00", "0:00:00", "18:30:00"]),
        (["1", "***", "...", "2"], [1, None, None, 2]),
    ],
)
def test_columns(cells, expected):
    assert table({"x": cells})["x"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "cells",
    [
        [*map(str, range(400, 440)), "V58", "V45"],
        [*map(str, range(85100, 85200)), "85123A", "84029G", "84029E"],
        ["1st", "2nd", "3rd", "4th"],
        ["A12", "A13", "A14"],
        ["RM101", "RM102", "RM103"],
        ["2010-11", "2011-12", "2012-13", "2013-14"],
        ["Jan-01", "Feb-14", "Dec-31"],
        ["*", "**", "***"],
        ["1,2,10", "10,11,12", "3,4,20"],
    ],
)
def test_codes_that_look_like_numbers_or_dates_are_categories(cells):
    assert table({"x": cells})["x"] == cells


def test_integers_are_dates_only_by_name_or_on_request():
    days = [45_306, 45_400]
    schema, _ = train({"salary": days, "sales_to_date": days, "user_id": [1_700_000_000, 1_700_000_500]})
    assert {field.kind for field in schema.fields} == {Kind.NUMBER}
    assert table({"x": days}, kinds={"x": Kind.DATE})["x"] == ["2024-01-15", "2024-04-18"]


def test_numbers_that_are_dates_by_their_name():
    assert table({"day": [45_306, 45_400]})["day"] == ["2024-01-15", "2024-04-18"]
    assert table({"day": [1, 31]})["day"] == [1, 31]
    assert table({"time": [1.2, 2.2]})["time"] == [1.2, 2.2]
    for form in ("{:02}.2020", "2020.{:02}"):
        text = column_file(map(form.format, range(1, 13)), ";").replace("x", "Monat", 1)
        months = [f"2020-{month:02}-01" for month in range(1, 13)]
        assert table(text)["Monat"] == streamed(reader_for(text), text)["Monat"] == months


def test_a_column_of_bounds_keeps_its_numbers():
    text = column_file([f'"{thousands},000+"' for thousands in range(1, 30)], ",")
    for read in (table(text), streamed(reader_for(text), text)):
        assert (read["x"], set(read["x (word)"])) == (list(range(1000, 30_000, 1000)), {"+"})
    assert table({"x": ["1+", "5+", "10+"]})["x"] == ["1+", "5+", "10+"]


PERCENTS = [f"{each}.5%" for each in range(5, 30)]
SUMMER = [f"2024-06-{day}T10:00:00-04:00" for day in range(10, 20)]
ALL_YEAR = [
    str(datetime(2024, 1, 1, 9, tzinfo=ZoneInfo("Europe/Oslo")) + timedelta(day)) for day in range(365)
]


@pytest.mark.parametrize(
    ("training", "cells", "expected"),
    [
        (PERCENTS, ["12.5%", "12.5", 12.5, 0.125], 0.125),
        (list(range(5, 30)), ["12.5%", "$12.5"], 12.5),
        ([0.001, 0.9], ["0.5%"], 0.005),
        (["5.5M", "7M", "9M"], ["7.2M", 7.2, 7_200_000, "7200k"], 7.2e6),
        (["1kg", "2kg", "30kg"], ["12.5 KG", 12.5, "12500 grams"], 12.5),
        (["$1", "$2"], ["USD 12", "12"], 12),
        (["1940-01-01", "2005-01-01"], ["06/15/50"], "1950-06-15"),
        (["02134", "94110"], ["2134", 2134, 2134.0, "02134"], "02134"),
        (SUMMER, ["2024-06-12 10:00", "2024-06-12T14:00Z", "2024-06-12 07:00 PDT"], "2024-06-12T10:00"),
        (SUMMER, ["2024-12-12T10:00-05:00"], "2024-12-12T10:00"),
        (ALL_YEAR, ["2025-07-01T08:00Z", "2025-07-01 10:00 Europe/Oslo"], "2025-07-01T10:00"),
        (["2024-01-01", "2024-01-05"], ["2024-06-12T00:00:00+09:00"], "2024-06-12"),
    ],
)
def test_another_spelling_gives_the_same_value(training, cells, expected):
    assert [answer(training, cell) for cell in cells] == [expected] * len(cells)


@pytest.mark.parametrize(
    ("training", "cell", "message"),
    [
        (["0%", "30%", "90%"], 0.5, "could mean 0.5 or 0.005"),
        (["$1", "$2"], "€12", "its numbers are in \\$"),
        (["1kg", "2kg", "3kg"], "5 km", "are in kg"),
        ([1, 2, 3], "5m", "have no unit"),
        (["1890-01-01", "2020-01-01"], "06/15/10", "two centuries"),
        (["2024-06-12 10:00"], "2024-06-12T10:00Z", "has a time zone"),
        (SUMMER, "2024-12-12T10:00Z", "not in the column's time zone"),
        ([1_700_000_000_000, 1_710_000_000_000], 1_705_000_000, "not in epoch milliseconds"),
        ([1_700_000_000, 1_710_000_000], 1_705_000_000_000, "not a date"),
        ([*range(30), "N.V."], "12 lbs", "have no unit"),
    ],
)
def test_a_spelling_in_doubt_is_refused(training, cell, message):
    with pytest.raises(InputError, match=message):
        answer(training, cell, "created_at")


def test_typed_dates_with_a_zone_read_as_their_text():
    instants = [datetime(2024, month, 1, 14, tzinfo=UTC) for month in (1, 7)]
    new_york, utc = (
        parquet({"x": pa.array(instants, pa.timestamp("ns", z))}) for z in ("America/New_York", "UTC")
    )
    local = {"x": ["2024-01-01T09:00", "2024-07-01T10:00"]}
    assert (
        table(new_york)
        == streamed(reader_for(new_york), utc)
        == streamed(reader_for(new_york), local)
        == local
    )


def test_a_stored_field_reads_as_it_did_and_so_does_its_retrain():
    stored = Schema((Field("at", Kind.DATE), Field("rate", Kind.NUMBER), Field("n", Kind.NUMBER, unit="M")))
    rows = {"at": ["2024-06-12T10:00-04:00"] * 3, "rate": ["1%", "0%", "50%"], "n": ["1 M", "2 M", "3 M"]}
    asked = {"at": ["2024-06-12T10:00-04:00"], "rate": [0.2], "n": ["7 M"]}
    for schema in (stored, train(rows, remembered=stored)[0]):
        read = Reader(schema, list(asked)).read(asked)
        assert plain_table(read) == {"at": ["2024-06-12T14:00"], "rate": [0.2], "n": [7]}


def test_a_retrain_keeps_the_unit_that_callers_send():
    before, _ = train({"x": ["1 kg", "2 kg", "3 kg"]})
    assert table({"x": ["500 g", "1500 g", "250 g"]}, remembered=before) == {"x": [0.5, 1.5, 0.25]}


def test_words_among_numbers_are_kept_beside_them(small_chunks):
    text = column_file([*range(1990, 2020), "N.V.", "N.V.", "<1950", ""])
    schema, columns = train(text)
    assert plain(columns["x"])[-5:] == [2019, None, None, 1950, None]
    assert plain(columns["x (word)"])[-5:] == [None, "N.V.", "N.V.", "<", None]
    assert schema.fields[1].reason == "3 cells hold words ('N.V.', '<'), learned as categories; 1 missing"
    read = Reader(schema, ["x (word)"]).read({"x": [2001, "unknown"]})
    assert plain_table(read) == {"x": [2001, None], "x (word)": [None, "unknown"]}
    assert "x (word)" in table(column_file(range(30)), remembered=schema)
    assert list(table(text.replace("<1950", "7"), labels=["x"])) == ["i", "x"]
    with pytest.raises(InputError, match=r"row 31, column 'x': 'N\.V\.'"):
        train(text, unsplit=None)


@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        ("01/02/03", ReadOptions(date_order=Notation.DAY_FIRST), "2003-02-01"),
        ("01.02.2003", ReadOptions(date_order=Notation.ALWAYS_MONTH_FIRST), "2003-01-02"),
        ("01/02/03", ReadOptions(date_order=Notation.YEAR_FIRST), "2001-02-03"),
        ("1,234", ReadOptions(decimal_mark=Notation.POINT), 1234),
        ("1.234", ReadOptions(decimal_mark=Notation.COMMA), 1234),
    ],
)
def test_options_settle_a_doubt_and_are_remembered(cell, options, expected):
    schema, columns = train(column_file([cell] * 2), options=options)
    assert plain(columns["x"]) == [expected] * 2
    assert plain(Reader(schema, ["x"]).read({"x": [cell]})["x"]) == [expected]


def test_a_whole_column_without_its_percent_signs_shows_its_meaning():
    points = np.arange(0, 40, 0.5)
    reader = reader_for({"x": [f"{each}%" for each in points]})
    for cells in (points, points / 100):
        assert streamed(reader, {"x": cells})["x"] == list(points / 100)


@pytest.mark.parametrize(
    ("unit", "given", "expected"),
    [
        ("MB", "8 Mb", 1),
        ("Mb", "1 MB", 8),
        ("GB", "8000 Mbit", 1),
        ("MB", "2 gb", 2000),
        ("Mb", "2000 kb", 2),
        ("MB/s", "3 MBps", 3),
        ("Mbps", "3 mbps", 3),
        ("mW", "1 MW", 1e9),
        ("kW", "1 MW", 1e3),
        ("kg", "3 KG", 3),
        ("MHz", "3 mhz", 3),
        ("mAh", "3 MAH", 3),
        ("Mbps", "3 MBps", None),
        ("MB/s", "3 Mb/s", None),
        ("mW", "3 mw", None),
        ("mg", "3 Mg", None),
        ("mΩ", "3 MΩ", None),
    ],
)
def test_letter_case_counts_where_it_changes_a_unit(unit, given, expected):
    reader = reader_for(column_file(f"{number} {unit}" for number in range(1, 30)))
    if expected is None:
        with pytest.raises(InputError, match=f"its numbers are in {unit}"):
            streamed(reader, column_file([given]))
    else:
        assert streamed(reader, column_file([given]))["x"] == [expected]


@pytest.mark.parametrize(
    ("form", "order"), [("%d%m%Y", Notation.DAY_FIRST), ("%m%d%Y", Notation.ALWAYS_MONTH_FIRST)]
)
def test_eight_digits_that_end_in_the_year(form, order):
    days = [datetime(2024, 1 + day % 12, day) for day in range(1, 29)]
    cells, expected = [day.strftime(form) for day in days], [f"{day:%Y-%m-%d}" for day in days]
    assert table({"date": cells})["date"] == table({"date": list(map(int, cells))})["date"] == expected
    assert table({"code": cells})["code"] == cells
    early, asked = column_file(cells[:12]), {"x": Kind.DATE}
    assert table(early, kinds=asked, options=ReadOptions(date_order=order))["x"] == expected[:12]
    with pytest.raises(InputError, match="is not a date"):
        table(early, kinds=asked)


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%F %T.%f+00:00"]
)
def test_usual_timestamps_are_read_in_bulk_as_they_are_one_by_one(form):
    minutes = np.random.default_rng(0).integers(10**7, size=200)
    times = np.datetime64("2001-01-01T00:00") + minutes
    cells = [each.strftime(form) for each in times.tolist()]
    (_, field), parser = train(column_file(cells))[0].fields, DateParser()
    in_bulk = parser.in_bulk(pa.array(cells), field, field.notation, 0)
    assert in_bulk.tolist() == times.tolist()
    assert in_bulk.view("i8").tolist() == [parser(cell, field, field.notation) for cell in cells]
