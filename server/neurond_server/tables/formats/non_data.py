"""Finds the rows among a file's data that are not data: repeated headers, notes and totals."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from neurond.protocol.keys import fold
from neurond_server.tables import raw
from neurond_server.tables.formats.header import holds_values, is_blank, is_word
from neurond_server.tables.formats.labels import LABEL, NOTE, NOTE_MARK, STATISTIC, STATISTICS, TOTAL
from neurond_server.tables.formats.sums import ENOUGH_TO_SUM, Sums, chance_of_means, numbers_of
from neurond_server.tables.raw import Batch, Block, Cells
from neurond_server.tables.remarks import Remark
from nn_core.data.columns import Categories
from nn_core.errors import InputError, quoted

_HEADERS, _NOTES, _TOTALS = (f"Passed over as {what}" for what in ("a repeated header", "notes", "totals"))
_KEPT = "Kept as data, since it does not add up the other rows; delete it if it is a total"
_KEPT_LONE = "Kept as data, though only its first cell is filled; delete it if it is a note"

_FOOTER_ROWS = 10  # a statistic stands in the first row or among the last
_LABEL_COLUMNS = 3  # a total's label stands in one of the first
_FEW_LEVELS = 1000
_JUDGED_COLUMNS = 40
_JUDGED_ROWS = 50  # of those that share a label
_SMALL_FILE = 20_000  # rows, up to which a total with no label is looked for


def without_non_data(blocks: Iterator[Block]) -> Iterator[Block]:
    """Take such rows out of a file's blocks, and name each of them in a remark."""
    first_row, valued, full = 0, dict[str, bool](), dict[str, bool]()
    for block in blocks:
        if not (count := raw.count_rows(block.columns)):
            yield block
            continue
        names = [name for name, cells in block.columns.items() if getattr(cells, "ndim", 1) == 1]
        columns = {name: block.columns[name] for name in names[:_JUDGED_COLUMNS]}
        for name in columns.keys() - valued.keys():
            sample = raw.texts(columns[name][:: count // 20 + 1])
            valued[name], full[name] = holds_values(sample), sample.count("") < 0.35 * len(sample)
        rows = _Rows(block, columns, valued, full, first_row)
        if columns and (verdicts := rows.judge()):
            remarks = (Remark(verdicts[row], rows.name(row)) for row in sorted(verdicts))
            keep = np.ones(count, bool)
            keep[[row for row, verdict in verdicts.items() if verdict not in (_KEPT, _KEPT_LONE)]] = False
            kept = {name: _taken(cells, keep) for name, cells in block.columns.items()}
            block = replace(block, columns=kept, remarks=(*block.remarks, *remarks))
        else:
            block = rows.with_codes()
        yield block
        first_row += count


def _taken(cells: Cells, keep: NDArray[np.bool_]) -> Cells:
    if isinstance(cells, list):
        return [cell for cell, kept in zip(cells, keep, strict=True) if kept]
    return cells[keep] if isinstance(cells, np.ndarray | Categories) else cells.filter(keep)


class _Rows:
    """One block under judgement. `valued` columns hold numbers or dates, and `full` ones have few gaps."""

    def __init__(
        self, block: Block, columns: Batch, valued: dict[str, bool], full: dict[str, bool], first_row: int
    ) -> None:
        self._block, self._columns, self._first_row = block, list(columns.values()), first_row
        self._valued, self._full = [valued[name] for name in columns], [full[name] for name in columns]
        self._count = raw.count_rows(block.columns)
        self._verdicts: dict[int, str] = {}
        self._texts: dict[int, pa.StringArray] = {}
        self._encoded: dict[int, pa.DictionaryArray] = {}
        self._distinct: dict[int, pa.StringArray] = {}

    def judge(self) -> dict[int, str]:
        if self._block.laid_out:
            self._find_headers()
            self._find_notes()
        kept = {row: verdict for row, verdict in self._verdicts.items() if verdict == _KEPT_LONE}
        self._verdicts = {row: verdict for row, verdict in self._verdicts.items() if row not in kept}
        self._find_totals()
        self._verdicts = kept | self._verdicts
        if self._block.laid_out:
            self._refuse_other_headers()
        return self._verdicts

    def with_codes(self) -> Block:
        """The block, with the text columns that judging has dictionary-coded, which saves doing so again."""
        coded = {
            id(self._columns[index]): raw.distinct(each)
            for index, each in self._encoded.items()
            if isinstance(self._columns[index], pa.Array)
            and not self._valued[index]
            and len(each.dictionary) <= _FEW_LEVELS
        }
        columns = {name: coded.get(id(cells), cells) for name, cells in self._block.columns.items()}
        return replace(self._block, columns=columns) if coded else self._block

    def name(self, row: int) -> str:
        text = ", ".join(filter(None, self._cells(row))).removeprefix(NOTE_MARK)
        return f"row {self._first_row + row + 1:,} ({quoted(text, 40)})"

    def _cells(self, row: int) -> list[str]:
        return [raw.texts(cells[row : row + 1])[0].strip(" \t") for cells in self._columns]

    def _text(self, index: int) -> pa.StringArray:
        if index not in self._texts:
            cells = self._columns[index]
            if not isinstance(cells, pa.Array):
                cells = pa.array([text or None for text in raw.texts(cells)], pa.string())
            self._texts[index] = cells
        return self._texts[index]

    def _matching(self, index: int, pattern: str) -> list[int]:
        """The rows not yet judged whose cell in a column matches a pattern that needs a letter or a sign."""
        if isinstance(self._columns[index], np.ndarray):
            return []
        text = self._text(index)
        if index not in self._distinct:
            data = raw.byte_values(text)
            only_numbers = not len(data) or (data.max() <= ord("9") and data.min() >= ord("+"))
            self._distinct[index] = text[:0]
            if not only_numbers:
                self._encoded[index] = text.dictionary_encode()
                self._distinct[index] = self._encoded[index].dictionary
        if not len(distinct := self._distinct[index]):
            return []
        found = distinct.filter(pc.match_substring_regex(distinct, pattern))
        rows = np.flatnonzero(pc.is_in(text, found)).tolist() if len(found) else []
        return [row for row in rows if row not in self._verdicts]

    def _blank(self, index: int) -> NDArray[np.bool_]:
        cells = self._columns[index]
        return np.isnan(cells) if isinstance(cells, np.ndarray) else np.asarray(self._text(index).is_null())

    def _find_headers(self) -> None:
        for written in self._block.header_rows:
            header = [fold(cell) for cell in written[: len(self._columns)]]
            index = next((index for index, cell in enumerate(header) if is_word(cell)), None)
            if index is None or not (len(header) > 1 or self._valued[0]):
                continue
            for row in self._matching(index, rf"(?i)^\W*\Q{header[index].replace(chr(92), '')}\E\s*$"):
                if [fold(cell.lstrip("\ufeff")) for cell in self._cells(row)] == header:
                    self._verdicts[row] = _HEADERS

    def _find_notes(self) -> None:
        """A note fills only the first cell of its row, or starts like a note where a number should be."""
        lone = ~self._blank(0)
        for index in range(1, len(self._columns)):
            if not (lone := lone & self._blank(index)).any():
                break
        # Where many rows have only a first cell, as in a list of texts to classify, that shows nothing.
        rare = len(self._columns) > 1 and (lone.sum() <= self._count / 2 or self._valued[0])
        foot = max(self._count - 3, _FOOTER_ROWS) if len(self._columns) > 2 else self._count
        starts = self._matching(0, f"(?i)^(?:{NOTE_MARK}|{NOTE})")
        for row in sorted({*starts, *(np.flatnonzero(lone).tolist() if rare else ())} - set(self._verdicts)):
            first, *others = self._cells(row)
            follows_note = self._verdicts.get(row - 1) == _NOTES and " " in first
            if first.startswith(NOTE_MARK):
                is_note = True
            elif re.match(NOTE, first, re.IGNORECASE):
                no_values = any(self._valued[1:]) and not holds_values(
                    [cell for cell, valued in zip(others, self._valued[1:], strict=False) if valued]
                )
                is_note = self._valued[0] or (rare and (lone[row] or (no_values and len(starts) < 10)))
            else:
                is_note = is_word(first) and (
                    " " in first or ":" in first if self._valued[0] else follows_note
                )
                if lone[row:].all():  # below the table, where "Zdroj: ČSÚ" or a sentence is no row's name
                    is_note |= bool(re.match(r"[^\W\d]+ ?(: |\uff1a)", first)) and len(self._columns) > 2
                    is_note |= len(first.split()) >= 3 and self._is_longest(first, lone)
            if is_note:
                self._verdicts[row] = _NOTES
            elif lone[row] and is_word(first) and lone.sum() <= 5 and (" " in first or row >= foot):
                self._verdicts[row] = _KEPT_LONE

    def _is_longest(self, text: str, lone: NDArray[np.bool_]) -> bool:
        """Whether it has more words than the first cell of any full row."""
        counts = pc.count_substring(self._text(0).filter(~lone), " ")
        return text.count(" ") > (pc.max(counts).as_py() or 0)

    def _find_totals(self) -> None:
        # Rows are judged together if they have the same label, or the same word beside their own names.
        groups: dict[tuple[int, str, bool], list[int]] = {}
        for index in range(min(_LABEL_COLUMNS, len(self._columns))):
            rows = self._matching(index, LABEL)
            for row, text in zip(rows, self._text(index).take(rows).to_pylist() if rows else (), strict=True):
                label = fold(text).strip(" :*.-=")
                exact = bool(re.fullmatch(f"{TOTAL}|{STATISTIC}|all|overall", label))
                groups.setdefault((index, label if exact else "total", exact), []).append(row)
        # A rating of "Average" is a value like any other.
        groups = {
            key: rows for key, rows in groups.items() if len(rows) == 1 or not re.fullmatch(STATISTIC, key[1])
        }
        labelled = {row for rows in groups.values() for row in rows}
        unlabelled, gapped = self._suspects(labelled)
        if not (groups or unlabelled):
            return
        numbers = [
            numbers_of(cells, self._block.separator)
            for cells, valued in zip(self._columns, self._valued, strict=False)
            if valued
        ]
        matrix = np.column_stack(numbers) if numbers else np.empty((self._count, 0))
        self._judge_unlabelled(matrix, unlabelled, gapped, labelled)
        for (index, label, exact), rows in groups.items():
            first_blank = (row for row in gapped if self._blank(0)[row])
            self._judge_group(
                Sums(matrix, [*self._verdicts, *labelled, *first_blank]), index, label, exact, rows
            )

    def _judge_unlabelled(
        self, matrix: NDArray[np.float64], rows: list[int], gapped: list[int], labelled: set[int]
    ) -> None:
        self._judge_means(matrix, rows, gapped, labelled)
        # A sum stands out in some column, which spares nearly every file the arithmetic.
        sizes = np.nan_to_num(np.abs(matrix), posinf=0)
        usual = np.median(sizes[:: self._count // 200 + 1], axis=0)
        large = [row for row in rows if (sizes[row] > 3 * usual).any()]
        for row in [*large[1:], *large[:1], *large[-1:]]:  # a grand total shows once its subtotals have
            apart = [*self._verdicts, *labelled, row]
            # The other rows with gaps may be data, or subtotals that end its run.
            choices = (apart, [*apart, *set(large).intersection(gapped)])
            if any(Sums(matrix, each).adds_up(row, beyond_chance=True) for each in choices):
                self._verdicts[row] = _TOTALS
        if large:  # means may follow the sums as well as precede them
            self._judge_means(matrix, rows, gapped, labelled)

    def _judge_means(
        self, matrix: NDArray[np.float64], rows: list[int], gapped: list[int], labelled: set[int]
    ) -> None:
        for row in rows[-3:]:
            above = np.delete(matrix[:row], [each for each in (*self._verdicts, *labelled) if each < row], 0)
            # A lone number beside the usual texts may be a gap that was filled with the mean.
            limit = 1e-2 if row in gapped[-3:] else 1e-4 * (np.isfinite(matrix[row]).sum() > 1)
            if row >= self._count - _FOOTER_ROWS and chance_of_means(matrix[row], above) < limit:
                self._verdicts[row] = _TOTALS

    def _suspects(self, labelled: set[int]) -> tuple[list[int], list[int]]:
        """The rows that may be totals under any label or none, and those of them that lack a usual text."""
        if self._first_row or not ENOUGH_TO_SUM < self._count <= _SMALL_FILE:
            return [], []
        gapped: set[int] = set()
        for index in range(min(_LABEL_COLUMNS, len(self._columns))):
            if index == 0 or not self._valued[index]:
                blank = np.flatnonzero(self._blank(index)).tolist()
                gapped.update(blank if len(blank) <= _JUDGED_ROWS else ())
        body = [row for row in range(self._count) if row not in self._verdicts]
        judged = labelled | set(self._verdicts)
        return sorted({*body[:1], *body[-3:], *gapped} - judged), sorted(gapped - judged)

    def _judge_group(self, sums: Sums, index: int, label: str, exact: bool, rows: list[int]) -> None:
        says_total = bool(re.fullmatch(TOTAL, label))
        judged = rows[:_JUDGED_ROWS]
        if says_total or label in ("all", "overall"):
            proven = [row for row in judged if sums.adds_up(row, beyond_chance=not exact and len(rows) == 1)]
        else:
            compute = next(each for words, each in STATISTICS.items() if re.fullmatch(words, label))
            at_edges = (row for row in judged if not 0 < row < self._count - _FOOTER_ROWS)
            proven = [row for row in at_edges if sums.holds(row, compute)]
        stands_apart = index == 0 and self._valued[0] and (says_total or len(rows) == 1)
        if exact and says_total:
            stands_apart |= all(self._is_otherwise_blank(row, index) for row in judged)
            stands_apart |= len(rows) == 1 and sums.outweighs(rows[0])
        # In a large file, the rows that the first or the last one adds up may lie in another block.
        if stands_apart or len(proven) >= max(0.8 * len(judged), 1):
            proven = rows
        elif len(rows) > 1:
            proven = [row for row in proven if sums.adds_up(row, beyond_chance=True)]
        self._verdicts |= dict.fromkeys(proven, _TOTALS)
        if exact and len(rows) == 1 and not proven and (says_total or rows[0] == self._count - 1 > 20):
            self._verdicts.setdefault(rows[0], _KEPT)

    def _is_otherwise_blank(self, row: int, label_index: int) -> bool:
        """Whether the row has no text after its label, in columns where nearly all rows have some."""
        after = range(label_index + 1, len(self._columns))
        full = [index for index in after if self._full[index]]
        texts = [index for index in full if not self._valued[index]] or full
        return bool(texts) and all(self._blank(index)[row] for index in texts)

    def _refuse_other_headers(self) -> None:
        """Words are allowed among numbers, so the header of a second table could pass for a row."""
        valued = [index for index in range(len(self._columns)) if self._valued[index]]
        rows = self._matching(valued[0], r"^\D*[^[:punct:]\d\s]\D*$") if len(valued) > 1 else []
        for row in rows if len(rows) <= 3 else ():
            words = [self._cells(row)[index] for index in valued]
            if all(map(is_word, words)) and len(set(words)) == len(words) and not any(map(is_blank, words)):
                raise InputError(
                    f"{self.name(row)} has a word in every column of numbers, and looks like the header of "
                    "another table; put each table in a file of its own"
                )
