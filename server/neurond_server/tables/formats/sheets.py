"""Excel workbooks: .xlsx and .xls."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree
from zipfile import ZipFile

from neurond.protocol.keys import fold
from neurond_server.tables import footprint, limits
from neurond_server.tables.formats.header import SAMPLE_ROWS, find_layout, is_blank
from neurond_server.tables.raw import Block
from neurond_server.tables.source import Hints
from nn_core.data.columns import EXACT
from nn_core.errors import InputError, listed, quoted

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

WORKBOOK_PART = "xl/workbook.xml"

_XML_GROWTH, _XLS_GROWTH = 3, 10  # from a workbook's unpacked bytes to its cells in memory
_EMPTY_ELEMENTS = re.compile(rb"<row\s[^<>]*>|<c\s[^<>]*(?:/>|></c>)")  # which carry only formats
_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"([^<>]*)><f[^<>]*(?:/>|>[^<>]*</f>)(?:<v>([^<>]*)</v>)?')


def read_workbook(path: Path, hints: Hints) -> Iterator[Block]:
    is_xlsx = _check_size(path)
    sheet = _choose_sheet(path, hints)
    grid, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    filled = [index for index, row in enumerate(grid) if not all(map(is_blank, row))]
    layout = find_layout(
        [[str(_cell(cell)) for cell in grid[index]] for index in filled[:SAMPLE_ROWS]], hints.names
    )
    body = filled[layout.start :]
    for (first_row, first_column), (last_row, last_column) in sheet.merged_cell_ranges:
        is_banner = first_row == last_row and first_column <= left  # a note or a total's label
        if body and first_row - top >= body[0] and not is_banner:
            _fill(
                grid,
                range(first_row - top, last_row - top + 1),
                range(first_column - left, last_column - left + 1),
            )
    unreadable = {
        layout.names[column - left]: f"cell {place} holds a formula whose result was never saved; "
        "open the workbook in a spreadsheet program and save it again"
        for column, place in (_uncomputed(path, sheet.name) if is_xlsx else {}).items()
        if column - left in layout.names
    }
    rows = [list(map(_cell, grid[index])) for index in body]
    empty = body[-1] - body[0] + 1 - len(body) if body else 0
    step = limits.block_rows(len(layout.names))
    for start in range(0, max(len(rows), 1), step):
        block = layout.block(layout.columns(rows[start : start + step], start), first=not start)
        yield replace(block, empty_rows=0 if start else empty, unreadable=unreadable)


def _check_size(path: Path) -> bool:
    """Refuse a workbook that is too large to read. Returns whether it is an .xlsx file."""
    with path.open("rb") as file:
        is_xls = file.read(2) != b"PK"
    if is_xls:
        limits.check_whole(size := path.stat().st_size, "a workbook", limits.WHOLE_BYTES)
        footprint.note_file(_XLS_GROWTH * size)
        return False
    with ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.check_whole(size, "a workbook", limits.WHOLE_BYTES)
        footprint.note_file(_XML_GROWTH * size)
        for xml in map(archive.read, archive.namelist()):
            if b"sheetData" in xml:
                _check_rectangle(xml)
    return True


def _check_rectangle(xml: bytes) -> None:
    """Calamine allocates the rectangle around a sheet's values, so a far-off cell could exhaust memory."""
    # A cell without an address of its own takes its row's.
    if not re.search(rb"<(?:\w+:c[\s>]|c(?:>|\s(?!r=)))", xml):
        xml = _EMPTY_ELEMENTS.sub(b"", xml)
    width = max(map(_column_number, set(re.findall(rb"""\sr=["']([A-Za-z]{1,8})""", xml))), default=1)
    height = max(map(int, set(re.findall(rb"""\sr=["'][A-Za-z]*(\d{1,12})""", xml))), default=1)
    if width * height > limits.SHEET_CELLS:
        raise InputError(
            f"a sheet spans {height:,} rows by {width:,} columns, "
            f"and the limit is {limits.SHEET_CELLS:,} cells; save it as CSV"
        )


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters.upper(), 0)


def _choose_sheet(path: Path, hints: Hints) -> "CalamineSheet":
    """The sheet asked for; else the first visible one with half of the expected names, or the most."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if asked := hints.options.sheet:
        if not (found := [name for name in book.sheet_names if fold(name) == fold(asked)]):
            raise InputError(
                f"there is no sheet {quoted(asked)}; the sheets are {listed(book.sheet_names)}", "sheet"
            )
        return book.get_sheet_by_name(found[0], load_merged_cells=True)
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible] or book.sheet_names
    wanted = set(map(fold, hints.names))
    ranked: list[tuple[tuple[int, bool, bool], CalamineSheet]] = []
    for name in sorted(names, key=lambda name: fold(name) != fold(hints.earlier.sheet)):
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        named = len(wanted & {fold(str(cell)) for row in sheet.to_python(nrows=SAMPLE_ROWS) for cell in row})
        wide = sheet.height > 1 and sheet.width > 1  # a sheet of notes has one column
        if wide and 2 * named >= len(wanted):
            return sheet
        ranked = [max([*ranked, ((named, wide, sheet.height > 0), sheet)], key=lambda each: each[0])]
    return ranked[0][1]


def _fill(grid: list[list[Any]], rows: range, columns: range) -> None:
    """Give every cell of a merged range its value, which the file keeps only in the first."""
    if columns.start >= 0 and rows.start < len(grid) and columns.start < len(grid[0]):
        value = grid[rows.start][columns.start]
        for row in grid[rows.start : rows.stop]:
            row[columns.start : columns.stop] = [value] * len(row[columns.start : columns.stop])


def _uncomputed(path: Path, sheet: str) -> dict[int, str]:
    """By column, a cell whose formula has no result. Programs that write workbooks do not compute them."""
    with ZipFile(path) as archive:
        book = archive.read(WORKBOOK_PART)
        entry = next(
            each
            for each in ElementTree.fromstring(book).iter()
            if each.get("name") == sheet and each.get("sheetId")
        )
        link = next(value for key, value in entry.attrib.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        formulas = _FORMULA.findall(archive.read(target[1:] if target.startswith("/") else f"xl/{target}"))
    # XlsxWriter saves 0 for every result, and asks for them to be computed on opening.
    zeroed = b'fullCalcOnLoad="1"' in book and all(value == b"0" for *_, value in formulas)
    return {
        _column_number(letters) - 1: (letters + row).decode()
        for letters, row, attributes, value in reversed(formulas)
        if zeroed or not (value or b't="str"' in attributes)
    }


def _cell(cell: object) -> object:
    if isinstance(cell, float):  # a sheet has no integers
        return int(cell) if cell.is_integer() and abs(cell) < EXACT else cell
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return cell if isinstance(cell, str | int) else str(cell)
