"""Small tables and networks for the tests of the service and the CLI."""

import csv
import io
import uuid

import numpy as np

BITS = [[0, 0], [0, 1], [1, 0], [1, 1]]
XOR, AND, OR = [0, 1, 1, 0], [0, 0, 0, 1], [0, 1, 1, 1]

TINY = {"members": 1, "hidden": [16], "epochs": 2}  # where the answers' quality does not matter
QUICK = {"members": 2, "hidden": [32], "epochs": 60}
ENDLESS = {"epochs": 10**12}


def unique_name():
    return f"n{uuid.uuid4().hex[:10]}"


def customers(count=300, seed=0):
    """Those on the free plan churn, and so do the young."""
    random = np.random.default_rng(seed)
    plans = random.choice(["free", "pro", "team"], count).tolist()
    ages = random.integers(18, 70, count).tolist()
    return [
        {"plan": plan, "age": age, "churned": "yes" if plan == "free" or age < 30 else "no"}
        for plan, age in zip(plans, ages, strict=True)
    ]


def line(count=300, seed=0):
    """y is 3x, give or take a little, and z is noise."""
    x, z, noise = np.random.default_rng(seed).uniform(0, 10, (3, count)).round(3)
    return {"x": x, "z": z, "y": 3 * x + (noise - 5) / 10}


def rows_of(columns):
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def columns_of(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def constant(client, name, value, inputs=1):
    """A plain network, live at once, that answers `value` whatever it is asked."""
    client.create_network(name, f"{inputs},1", weights=[([[0] * inputs], [value])])
    return name


def roles(version):
    return {column.name: column.role for column in version.columns}


def kinds(version):
    return {column.name: column.kind for column in version.columns}
