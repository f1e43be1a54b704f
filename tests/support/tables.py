"""Shorthands for reading small tables and comparing what comes back."""

import io
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet

from neurond_server.tables import File, Reader, read_table
from nn_core.data.columns import Categories


@contextmanager
def source_of(data):
    """Text and bytes become a file with no telling name; a dict is one batch, and a list is several."""
    if isinstance(data, dict | list):
        yield lambda: [data] if isinstance(data, dict) else data
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "blob")
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        yield path


def plain(column):
    """A column as a list, with None for missing values and ISO text for dates."""
    if isinstance(column, Categories):
        return [None if code < 0 else column.levels[code] for code in column.codes]
    if column.dtype.kind == "M":
        return [None if text == "NaT" else text for text in np.datetime_as_string(column, "auto").tolist()]
    if column.dtype.kind == "m":
        return [None if span is None else str(span) for span in column.tolist()]
    return np.where(np.isnan(column), None, column).tolist()


def plain_table(columns):
    return {name: plain(column) for name, column in columns.items()}


def train(data, options=None, **arguments):
    with source_of(data) as source:
        return read_table(File(source, options) if options else source, **arguments)


def table(data, **options):
    return plain_table(train(data, **options)[1])


def reader_for(data, **options):
    schema, _ = train(data, **options)
    return Reader(schema, [field.name for field in schema.fields if not field.label])


def streamed(reader, data, **options):
    rows = {}
    with source_of(data) as source:
        for columns, kept in reader.stream(source, **options):
            for name, cells in (plain_table(columns) | {f"kept {k}": v for k, v in kept.items()}).items():
                rows.setdefault(name, []).extend(cells)
    return rows


def column_file(cells, separator="\t"):
    """A file whose column x holds the cells, beside a row number."""
    return f"i{separator}x\n" + "".join(f"{row}{separator}{cell}\n" for row, cell in enumerate(cells))


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet(columns):
    return saved(lambda file: pyarrow.parquet.write_table(pa.table(columns), file))


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    return saved(book.save)
