"""Helpers for tests of the log of predictions."""

import csv
import io

import numpy as np

from neurond_server.models.cache import VersionCache
from neurond_server.prediction.log_buffer import CallLog
from support.samples import customers, unique_name


def logging(client, model, days=1):
    """Load a model file as a new network that logs its predictions, and return its name."""
    client.load(name := unique_name(), model)
    client.set_log(name, id_column="id", days=days)
    return name


def cases(count, seed=1):
    """Rows to send, and their outcomes."""
    rows = [{"id": number, **row} for number, row in enumerate(customers(count, seed))]
    return rows, [{"id": str(row["id"]), "churned": row.pop("churned")} for row in rows]


def exported(client, name, everything=True):
    client.export_log(name, file := io.BytesIO(), everything=everything)
    return list(csv.DictReader(io.StringIO(file.getvalue().decode())))


def log_files(home):
    return [path for path in (home / "blobs").iterdir() if path.name.startswith(("predictions", "outcomes"))]


def answer(store, buffer, ids):
    """Put a made-up prediction of the network "churn" in the buffer for each id, with no server."""
    version = VersionCache(store).get("churn")
    call = CallLog(buffer, version.log, version)
    call.add_rows({"id": list(ids), "plan": ["pro"] * len(ids), "age": [40] * len(ids)}, False)
    call.add_outputs(np.full((len(ids), 2), 0.5))
