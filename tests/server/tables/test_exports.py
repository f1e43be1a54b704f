"""Whole files as programs export them: rows that are not data, nested values, workbooks and archives."""

import json
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from neurond_server.tables import ReadOptions, sentences
from neurond_server.tables.formats.sums import chance_of_means
from nn_core.data.columns import Kind
from nn_core.errors import InputError
from support.tables import column_file, parquet, reader_for, saved, streamed, table, train, workbook

HEADER = ["region", "shop", "size", "price"]
ROWS = [["NSE"[row // 10], f"s{row % 4}", 10 + row * 7 % 13, 100.5 + row * row % 31] for row in range(30)]


def text_of(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def sums(rows):
    return [sum(row[2] for row in rows), sum(row[3] for row in rows)]


def remarks_on(data, **options):
    remarks = []
    return table(data, on_remarks=remarks.extend, **options), " ".join(sentences(remarks))


CLEAN = table(text_of([HEADER, *ROWS]))
EXTRAS = {
    "repeated header": HEADER,
    "Total": ["Total", "", *sums(ROWS)],
    "Grand total": ["", "Grand total", *sums(ROWS)],
    "合計": ["合計", "all", *sums(ROWS)],
    "Source": ["Source: a survey", " 2024"],
    "Provisional": ["* Provisional", "", "", ""],
    "30 rows": ["(30 rows)"],
}


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(
    st.dictionaries(st.sampled_from(sorted(EXTRAS)), st.integers(1, 30), max_size=3),
    st.sampled_from([[], [["", "", "m²", "EUR"]], [["", "", "(rooms)", "(net)"]]]),
    st.sampled_from([[], [["Shops"], []]]),
    st.sampled_from([text_of, text_of, workbook]),
)
def test_other_rows_are_passed_over_and_named_wherever_they_stand(extras, units, title, write):
    rows = list(ROWS)
    for name, place in extras.items():
        rows.insert(place, EXTRAS[name])
    data = write([*title, HEADER, *units, *rows])
    read, said = remarks_on(data)
    assert read == streamed(reader_for(text_of([HEADER, *ROWS])), data) == CLEAN
    assert all(name in said for name in extras)
    assert ("units" in said, "Shops" in said) == (bool(units), bool(title))


@pytest.mark.parametrize(
    "label", [("{} Total", ""), ("{}", "Subtotal"), ("", ""), ("{} 集計", "all"), ("Mezisoučet", "")]
)
def test_subtotals_are_passed_over(label):
    groups = [ROWS[start : start + 10] for start in (0, 10, 20)]
    rows = [
        row
        for group in groups
        for row in (*group, [*(each.format(group[0][0]) for each in label), *sums(group)])
    ]
    assert table(text_of([HEADER, *rows, ["Total", "", *sums(ROWS)]])) == CLEAN


def test_titles_rules_statistics_and_padded_notes_are_passed_over():
    title, prices = ["Shops in 2024", "", "", ""], [row[3] for row in ROWS]
    footer = [["Max", "", 22, max(prices)], ["Count", "", 30, 30], ["Figures are provisional", "", "", ""]]
    rows = [title, HEADER, ["", "", "-", "-"], *ROWS[:9], title, HEADER, *ROWS[9:], *footer]
    assert table(text_of(rows)) == CLEAN


def test_the_foot_of_a_table_in_another_language():
    means = [round(each / 30, 1) for each in sums(ROWS)]
    foot = [["Jumlah", "", *sums(ROWS)], ["Média", "", *means], ["Zdroj: ČSÚ", "", "", ""], ["※速報値"]]
    assert table(text_of([["User", "bob"], [], HEADER, *ROWS, *foot])) == CLEAN


@pytest.mark.parametrize("label", [["", ""], ["Rata-rata", ""], ["Ø", "alle"]])
@pytest.mark.parametrize("decimals", [1, 2, 15])
def test_averages_need_no_known_label(label, decimals):
    means, total = [*label, *(round(each / 30, decimals) for each in sums(ROWS))], ["", "", *sums(ROWS)]
    for foot in ([means], [means, total], [total, means]):
        read, said = remarks_on(text_of([HEADER, *ROWS, *foot]))
        assert read == CLEAN and "totals: row 31" in said


def test_a_row_that_is_merely_typical_or_filled_with_a_mean_is_kept():
    size, price = (each / 30 for each in sums(ROWS))
    for last in (["N", "s1", round(size), round(price)], ["N", "s1", "", price], ["", "", size, price + 1]):
        assert len(table(text_of([HEADER, *ROWS, last]))["size"]) == 31


def test_a_total_is_found_beside_rows_with_gaps():
    rows = [[*row[:1], "" if place % 7 == 3 else row[1], *row[2:]] for place, row in enumerate(ROWS)]
    assert table(text_of([HEADER, *rows, ["Jumlah", "", *sums(rows)]])) == table(text_of([HEADER, *rows]))


@pytest.mark.parametrize("label", [["Total", None], ["NNSSEE", "s0s1s2"]])
def test_a_frame_loses_its_total_unless_its_rows_are_paired_with_others(label):
    frame = dict(zip(HEADER, map(list, zip(*ROWS, [*label, *sums(ROWS)], strict=True)), strict=True))
    read, said = remarks_on(frame, labels=["price"], stands_alone=True)
    assert read == CLEAN and "totals: row 31" in said
    with pytest.raises(InputError, match=r"row 31 .* totals row"):
        train(frame, labels=["price"])


def test_batches_may_order_their_keys_differently():
    batches = [{"n": [1, 2] * 5, "sex": ["f", "m"] * 5}, {"sex": ["f", "Total"] * 5, "n": [1, 2] * 5}]
    assert len(table(batches, stands_alone=True)["n"]) == 20


def test_a_total_is_found_in_a_file_of_many_blocks(small_chunks):
    assert table(text_of([HEADER, *ROWS, ["Total", "", *sums(ROWS)]])) == CLEAN


@pytest.mark.parametrize(
    ("row", "named"),
    [
        (["Total", "s1", 12, 110], True),
        (["Total Recall", "", 12, 110], False),
        (["Average", "s1", 12, 101], False),
        (["New South Wales", "", "", ""], True),
        (["N", "s1", "unknown", "unknown"], False),
    ],
)
@pytest.mark.parametrize("place", [0, 15])
def test_a_real_row_is_kept(row, named, place):
    read, said = remarks_on(text_of([HEADER, *ROWS[:place], row, *ROWS[place:]]))
    assert (read["region"][place], len(read["region"])) == (row[0], 31)
    assert (f"row {place + 1} ('{row[0]}" in said) == named == bool(said)


def test_a_lone_word_below_the_table_is_named():
    assert "row 31 ('Confidential')" in remarks_on(text_of([HEADER, *ROWS, ["Confidential", "", "", ""]]))[1]


def test_a_header_of_two_rows():
    owns = [[100 + row, "Car" * (row % 2), "Bike" * (row % 3 > 0), "", "Van", "F"] for row in range(9)]
    header = [["id", "Owns", "", "", "", "Sex"], ["", "Car", "Bike", "Boat", "Van", "Response"]]
    assert list(table(text_of(header + owns))) == [
        "id",
        "Owns Car",
        "Owns Bike",
        "Owns Boat",
        "Owns Van",
        "Sex",
    ]
    grouped = "shop,Sales,,Costs,\n,Q1,Q2,Q1,Q2\n" + "a,1,2,3,4\nb,5,6,7,8\n"
    assert list(table(grouped)) == ["shop", "Sales Q1", "Sales Q2", "Costs Q1", "Costs Q2"]


def test_a_grouped_frame_names_its_index_in_a_third_row():
    read = table(pd.DataFrame(ROWS, columns=HEADER).groupby(HEADER[:2]).agg(["min", "max"]).to_csv())
    assert list(read) == ["region", "shop", "size min", "size max", "price min", "price max"]
    assert len(read["shop"]) == 12


def test_rows_are_found_in_the_reply_of_an_api():
    rows = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    for reply in (
        {"links": [{"a": 1}], "data": rows},
        {"result": {"items": rows}},
        {"columns": HEADER, "rows": ROWS},
    ):
        assert table(json.dumps(reply), labels=["price"]) == CLEAN


def test_a_json_array_under_a_comment_is_not_taken_for_csv():
    with pytest.raises(InputError, match="line 1 is not valid JSON"):
        train('// rows\n[{"a": 1, "b": 2},\n{"a": 3, "b": 4}]')


def test_a_key_that_stands_in_for_a_column_is_refused_however_it_is_spelt():
    reader, ages = reader_for("age,plan\n31,a\n40,b\n"), {"age": [31, None, 50], "plan": list("aba")}
    with pytest.raises(InputError, match="row 2 has the key 'years' and no value for 'age'"):
        reader.read(ages | {"years": [None, 40, None]})
    for extra in ([None, "declined to say", None], [7, 40, None], [7, None, None]):
        assert streamed(reader, ages | {"note": extra}) == ages


NESTED = [
    {"user": {"age": 31, "home": {"city": "Oslo"}}, "tags": ["a", "B"], "visits": [1, 5]},
    {"user": {"age": 40, "home": None}, "tags": [], "visits": [2]},
    {"user": None, "tags": ["b"], "visits": None},
]
FLAT = {"user.age": [31, 40, None], "user.home.city": ["Oslo", None, None]}
FLAT |= {
    "tags (count)": [2, 0, 1],
    "tags: a": [1, 0, 0],
    "tags: b": [1, 0, 1],
    "visits (count)": [2, 1, None],
}
FLAT |= {
    f"visits ({name})": [first, 2, None] for name, first in {"mean": 3, "min": 1, "max": 5, "last": 5}.items()
}


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(NESTED),
        parquet(pa.Table.from_pylist(NESTED)),
        pd.DataFrame(NESTED).to_csv(index=False),
        'user.age,user.home.city,tags,visits\n31,Oslo,"{a,B}","{1,5}"\n40,,{},{2}\n,,{b},\n',
    ],
    ids=["json", "parquet", "pandas", "postgres"],
)
def test_objects_and_lists_read_alike_in_every_format(data):
    assert table(data) == streamed(reader_for(json.dumps(NESTED)), data) == FLAT


def test_a_nested_key_may_be_absent_but_not_misspelt():
    reader = reader_for('{"user": {"age": 1, "plan": "a"}}\n{"user": {"age": 2, "plan": "b"}}')
    assert streamed(reader, '{"user": {"plan": "a"}}') == {"user.age": [None], "user.plan": ["a"]}
    for text, message in (('{"user": {"aeg": 3}}', r"'user\.aeg'"), ('{"user": 3}', "must hold objects")):
        with pytest.raises(InputError, match=message):
            streamed(reader, text)


def test_spark_vectors_and_dates():
    sparse, dense = (
        {"type": 0, "size": 3, "indices": [2], "values": [7.0]},
        {"type": 1, "values": [1.0, 2, 3]},
    )
    columns = pa.table({"v": [sparse, dense], "until": [datetime(9999, 12, 31), datetime(2024, 1, 1)]})
    data = saved(
        lambda file: pyarrow.parquet.write_table(columns, file, use_deprecated_int96_timestamps=True)
    )
    assert table(data) == {"v": [[0, 0, 7], [1, 2, 3]], "until": ["9999-12-31", "2024-01-01"]}


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "list"])
def test_pandas_json(orient):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    assert (
        table(json.dumps(frame.to_dict(orient)) if orient == "list" else frame.to_json(orient=orient))
        == CLEAN
    )


def test_sheets_that_are_hidden_merged_or_formatted():
    book = openpyxl.Workbook()
    hidden, sheet = book.active, book.create_sheet("Data")
    for row in (HEADER, ["old", "s", 1, 2]):
        hidden.append(row)
    for row in (HEADER, *ROWS):
        sheet.append(row)
    hidden.sheet_state, book.active = "hidden", 1
    sheet.merge_cells("A2:A11")
    sheet["XFD1048576"].number_format = "0.00"
    assert table(saved(book.save)) == CLEAN
    assert table(saved(book.save), options=ReadOptions(sheet="sheet"))["region"] == ["old"]
    with pytest.raises(InputError, match="the sheets are 'Sheet', 'Data'"):
        train(saved(book.save), options=ReadOptions(sheet="2024"))


def test_a_formula_with_no_result_is_an_error_where_it_is_needed():
    data = workbook([["a", "b", "c"], [1, 2, "=A2+B2"], [3, 4, "=A3+B3"]])
    for read in (train, lambda data: streamed(reader_for("a,c\n1,2\n"), data)):
        with pytest.raises(InputError, match="cell C2 holds a formula"):
            read(data)
    assert table(data, kinds={"c": Kind.IGNORED}) == streamed(reader_for("a,b\n1,2\n"), data)


def test_xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for number, row in enumerate([HEADER, *ROWS]):
        for column, cell in enumerate(row):
            sheet.write(number, column, cell)
    assert table(saved(book.save)) == CLEAN


@pytest.mark.parametrize(
    "words",
    [
        "Zürich Köln Gießen",
        "São ações não põe Maranhão",
        "España Muñoz ¿qué? 1º 2ª",
        "crème où cœur Noël «oui» ÉTÉ",
        "città però più così",
        "Tromsø Ærø Næstved Jyväskylä",
        "Reykjavík Þórður Garðabær",
        "m³ °C µg/m³ £10k €€€ ¥100",
        "°C",
        *("Haïti", "Australië Tunesië", "Ásia", "Suècia", "Mazatlán", "Færøerne København", "Perù", "ketšua"),
    ],
)
def test_western_words_need_no_encoding(words):
    cells = words.split() * 20
    assert table(text_of([["x", "word"], *enumerate(cells)]).encode("cp1252"))["word"] == cells


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("gbk", "北京 上海"),
        ("big5", "男 女"),
        ("cp949", "서울 부산"),
        ("cp1251", "Москва Омск"),
        ("cp1251", "ж"),
        ("cp1251", "Ж M"),
        ("cp1257", "Rīga"),
        ("cp1257", "Rīga Liepāja Cēsis"),
        ("cp1257", "vīrietis sieviete"),
        ("cp1250", "Kraków Łódź Poznań"),
        ("cp1250", "Praha Plzeň Třebíč"),
        ("cp1250", "njemački"),
        ("cp1250", "Győr Pécs"),
        ("cp1250", "Iaşi Bacău"),
        ("cp1254", "İzmir Muğla"),
        ("mac_roman", "Müller café"),
    ],
)
def test_a_code_page_is_asked_for_and_then_remembered(encoding, words):
    cities = words.split() * 20
    data = text_of([["x", "city"], *enumerate(cities)]).encode(encoding)
    with pytest.raises(InputError, match="--encoding"):
        train(data)
    reader = reader_for(data, options=ReadOptions(encoding=encoding))
    assert streamed(reader, data)["city"] == streamed(reader, data.decode(encoding))["city"] == cities


def test_the_files_of_an_archive_must_agree():
    def archive(second):
        def write(file):
            with zipfile.ZipFile(file, "w") as zipped:
                zipped.writestr("a.csv", "x,y\n1,2\n")
                zipped.writestr("b.csv", second)

        return saved(write)

    assert table(archive("Y;x\n4;3\n")) == {"x": [1, 3], "y": [2, 4]}
    with pytest.raises(InputError, match=r"in 'b\.csv', its columns differ .* 'y', 'z'"):
        train(archive("x,z\n3,4\n"))


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("currency", [" €", "€", " EUR"])
def test_an_amount_with_three_digits_after_a_point_is_not_guessed(separator, currency):
    text = "car,price\n" + "".join(f"{row},{row + 5}.500{currency}\n" for row in range(30))
    text = text.replace(",", separator)
    with pytest.raises(InputError, match="--decimal-mark"):
        table(text)
    assert table(f"{text}30{separator}7.25{currency}\n")["price"][0] == 5.5
    assert table(f"{text}30{separator}1.250.000{currency}\n")["price"][0] == 5500
    assert table(text.replace(currency, " kg"))["price"][0] == 5.5


def test_a_few_na_beside_two_classes_are_missing_labels():
    def labels(cells, **options):
        return table(column_file(cells), labels=["x"], **options)["x"]

    sexes, regions = ["male", "female"] * 10, ["EU", "US", "APAC"] * 10
    assert labels([*sexes, "NA"]) == [*sexes, None]
    assert labels(["yes", "no"] * 10 + ["null"])[-1] is None
    assert labels([*sexes, "NA"], kinds={"x": "category"})[-1] == "NA"
    assert labels([*regions, "NA"])[-1] == labels(["EU", "US", "NA"] * 10)[-1] == "NA"


def test_points_in_training_do_not_settle_thousands_between_semicolons():
    reader = reader_for("area,rooms\n1250,2.5\n980,3\n2100,4.5\n")
    with pytest.raises(InputError, match="--decimal-mark"):
        streamed(reader, "area;rooms\n1.250;3\n")
    assert streamed(reader, "area;rooms\n1.250;2,5\n")["area"] == [1250]
    assert streamed(reader, "area;rooms\n1.250;2.5\n")["area"] == [1.25]
    assert streamed(reader_for("area;rooms\n1.5;2\n2.5;3\n"), "area;rooms\n1.250;3\n")["area"] == [1.25]


@pytest.mark.filterwarnings("error")
def test_a_row_with_no_data_above_it_raises_no_warning():
    assert chance_of_means(np.array([np.nan]), np.empty((0, 1))) == 1
