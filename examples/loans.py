"""Write made-up loans to the current folder: past ones, a month of applications, and how those ended."""

import csv
import math
import random
from pathlib import Path

draw = random.Random(0)


def loans(first_id: int, count: int, *, downturn: bool = False) -> list[dict[str, object]]:
    """In a downturn, people owe more, and the self-employed default more often."""
    rows: list[dict[str, object]] = []
    for loan_id in draw.sample(range(first_id, first_id + count), count):
        income = draw.lognormvariate(10.7, 0.5)
        debt_ratio = draw.betavariate(4 if downturn else 2, 5)
        late_payments = int(draw.expovariate(0.8))
        work = draw.choices(["employed", "self-employed", "retired"], [6, 3, 1])[0]
        risk = 4 * debt_ratio + 0.9 * late_payments - 1.2 * math.log(income / 45_000) - 4
        risk += 2 * (downturn and work == "self-employed")
        rows.append(
            {
                "loan_id": loan_id,
                "income": round(income, -2),
                "debt_ratio": round(debt_ratio, 2),
                "late_payments": late_payments,
                "work": work,
                "outcome": "default" if draw.random() < 1 / (1 + math.exp(-risk)) else "paid",
            }
        )
    return rows


def write(name: str, rows: list[dict[str, object]], columns: list[str]) -> None:
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


past, week1 = loans(10_000, 3000), loans(20_000, 1000)
week2 = [row | {"late_payments": None} for row in loans(30_000, 500)]
week3 = loans(40_000, 2000, downturn=True)
*inputs, target = past[0]
write("past.csv", past, [*inputs, target])
for number, week in enumerate([week1, week2, week3], 1):
    write(f"week{number}.csv", week, inputs)
write("outcomes.csv", week1 + week2 + week3, ["loan_id", target])
