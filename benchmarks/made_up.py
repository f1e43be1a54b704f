"""Made-up tables of any length, written a block at a time."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from nn_core.data.columns import Table, as_table

COLUMNS, BLOCK_ROWS, LEXICON = 100, 100_000, 50_000

Maker = Callable[[int, int], pa.Table]  # is given its first row's number, and how many rows to make

_WORDS = np.array(
    [a + b + c for a in "bdfgklmnprst" for b in ("a", "ei", "o", "un") for c in ("t", "ler", "s")], object
)


def numbers(start: int, rows: int) -> pa.Table:
    """A hundred numbers, and the amount `y`."""
    x = np.random.default_rng(start).normal(size=(COLUMNS + 1, rows))
    y = np.sin(2 * x[0]) + x[1] * x[2] + x[3:13].mean(axis=0) + 0.1 * x[COLUMNS]
    return pa.table({f"x{index}": x[index].round(4) for index in range(COLUMNS)} | {"y": y.round(4)})


def orders(start: int, rows: int) -> pa.Table:
    """An id, a time, categories, numbers with gaps and a comment of six words, and the class `y`."""
    rng = np.random.default_rng(start)
    words, shop = rng.integers(len(_WORDS), size=(rows, 6)), rng.integers(300, size=rows)
    price, seconds = rng.lognormal(3, 1, rows).round(2), rng.integers(3 * 365 * 86_400, size=rows)
    risk = np.log(price) - 4 + np.sin(shop) + 2 * (words < 10).sum(axis=1) + (seconds % 86_400 < 20_000)
    return pa.table(
        {
            "id": [f"o-{number}" for number in range(start, start + rows)],
            "placed": np.datetime64("2022-01-01T00:00:00") + seconds,
            "shop": np.char.add("shop ", shop.astype(str)),
            "channel": rng.choice(["web", "app", "phone"], rows),
            "items": rng.poisson(2, rows) + 1,
            "price": price,
            "discount": pa.array(rng.random(rows).round(2), mask=rng.random(rows) < 0.3),
            "comment": list(map(" ".join, _WORDS[words])),
            "y": np.where(risk + rng.logistic(size=rows) > 0, "returned", "kept"),
        }
    )


def messages(rows: int, words: int, seed: int) -> tuple[list[str], np.ndarray]:
    """Texts of made-up words, as frequent as Zipf's law has them, and a class that the words decide."""
    language, rng = np.random.default_rng(0), np.random.default_rng(seed)
    letters = np.array(list("etaoinshrdlcumwfgypb"))
    lexicon = ["".join(language.choice(letters, size)) for size in language.integers(2, 9, LEXICON)]
    odds = 1 / np.arange(1, LEXICON + 1)
    picks = rng.choice(LEXICON, (rows, words), p=odds / odds.sum())
    scores = language.normal(size=LEXICON)[picks].sum(axis=1) + rng.normal(size=rows)
    return [" ".join(map(lexicon.__getitem__, text)) for text in picks.tolist()], scores > np.median(scores)


def write(path: Path, make: Maker, rows: int) -> Path:
    """As Parquet or CSV, whichever the path's suffix says."""
    writer = pyarrow.parquet.ParquetWriter if path.suffix == ".parquet" else pyarrow.csv.CSVWriter
    with writer(path, make(0, 1).schema) as file:
        for start in range(0, rows, BLOCK_ROWS):
            file.write(make(start, min(BLOCK_ROWS, rows - start)))
    return path


def arrays(table: pa.Table) -> Table:
    """As the core holds it, with nothing left to convert."""
    return as_table({name: table[name].to_numpy() for name in table.column_names})
