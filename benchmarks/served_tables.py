"""The tables whose rows the serving suite sends, and each side's model of them, trained with no settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier

from benchmarks.catboost_peer import DATE, with_date_as_numbers
from benchmarks.made_up import messages
from neurond import Client

_TICKETS, _QUICK_ROWS = 4000, 500


@dataclass(frozen=True)
class ServedTable:
    name: str
    rows: pd.DataFrame
    target: str
    texts: tuple[str, ...] = ()

    def records(self, count: int) -> list[Any]:
        return self.rows.drop(columns=self.target).dropna().head(count).to_dict("records")

    def load_into(self, client: Client, folder: Path) -> None:
        """Make it a network of the client's server. The model is trained only if `folder` lacks it."""
        if (path := folder / f"{self.name}.safetensors").exists():
            client.load(self.name, path)
        else:
            client.train(self.name, self.rows, target=self.target)
            client.save(self.name, path)

    def catboost_model(self, folder: Path) -> Path:
        if not (path := folder / f"{self.name}.cbm").exists():
            x = pd.DataFrame(
                map(with_date_as_numbers, self.rows.drop(columns=self.target).to_dict("records"))
            )
            labels = [name for name in x.select_dtypes(exclude="number") if name not in self.texts]
            x[labels] = x[labels].fillna("")
            model = CatBoostClassifier(
                cat_features=labels, text_features=list(self.texts), verbose=False, allow_writing_files=False
            )
            # Stopping early leaves fewer trees, which answer sooner.
            y, held = self.rows[self.target], len(x) // 5
            model.fit(x[held:], y[held:], eval_set=(x[:held], y[:held]), early_stopping_rounds=50)
            model.save_model(str(path))
        return path


def adult(data: Path, quick: bool) -> ServedTable:
    rows = pd.read_csv(data / "adult/train.csv.gz", nrows=_QUICK_ROWS if quick else None)
    return ServedTable("adult", rows, "income")


def tickets(quick: bool) -> ServedTable:
    """Made-up support tickets, each with a date and time, a text of 30 words, a category and two numbers."""
    rng, count = np.random.default_rng(0), _QUICK_ROWS if quick else _TICKETS
    texts, is_urgent = messages(count, 30, seed=0)
    opened = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 2 * 365 * 86_400, count), "s")
    columns = {
        DATE: opened.strftime("%Y-%m-%dT%H:%M:%S"),
        "message": texts,
        "plan": rng.choice(["free", "pro", "team"], count),
        "seats": rng.integers(1, 50, count),
        "spend": (spend := rng.lognormal(4, 1, count).round(2)),
        "escalated": np.where((spend > 90) | (is_urgent & (opened.weekday < 5)), "yes", "no"),
    }
    return ServedTable("tickets", pd.DataFrame(columns), "escalated", ("message",))
