"""Images and embeddings as NumPy arrays, through the Python client."""

import gzip
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from benchmarks.harness import Options, against, heading, number, row, timed
from benchmarks.processes import neurond_server
from neurond import Client
from neurond.results import Evaluation

PLAIN_LAYERS = "784,256,128,10:softmax"
PLAIN_SETTINGS = {"epochs": 15, "batch_size": 128, "schedule": "cosine", "dropout": 0.1}


class Split(NamedTuple):
    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray

    def for_run(self, options: Options) -> "Split":
        rows = slice(1000 if options.quick else None)
        return self._replace(x_train=self.x_train[rows], y_train=self.y_train[rows])


def read_fashion(folder: Path) -> Split:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(
            gzip.decompress((folder / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=header
        )

    arrays = []
    for part in ("train", "t10k"):
        arrays += [read(f"{part}-images-idx3", 16).reshape(-1, 784), read(f"{part}-labels-idx1", 8)]
    return Split(*arrays)


def train_and_test(client: Client, name: str, data: Split, **settings: Any) -> tuple[Evaluation, str]:
    seconds = timed(lambda: client.train(name, data.x_train, data.y_train, **settings))
    return client.evaluate(name, data.x_test, data.y_test), number(seconds)


def fashion_plain(client: Client, options: Options) -> None:
    data = read_fashion(options.fashion).for_run(options)
    data = data._replace(x_train=data.x_train / np.float32(255), x_test=data.x_test / np.float32(255))
    client.create_network("plain", PLAIN_LAYERS)
    scores, seconds = train_and_test(client, "plain", data, **PLAIN_SETTINGS)
    row(f"Fashion-MNIST, {PLAIN_LAYERS}", seconds, "accuracy", *against(scores.accuracy or 0, least=0.885))


def fashion_automatic(client: Client, options: Options) -> None:
    scores, seconds = train_and_test(client, "automatic", read_fashion(options.fashion).for_run(options))
    row("Fashion-MNIST, no settings", seconds, "accuracy", *against(scores.accuracy or 0, least=0.9))


def embeddings(client: Client, options: Options) -> None:
    if options.embeddings is None:
        return row("Embeddings", "", "", "", "skipped: it needs --embeddings")
    data = Split(**np.load(options.embeddings)).for_run(options)
    peer = GridSearchCV(
        LogisticRegression(max_iter=1000), {"C": np.logspace(-1, 2, 10)}, scoring="neg_log_loss"
    )
    with threadpool_limits(1):  # products this small lose by being shared
        seconds = number(timed(lambda: peer.fit(data.x_train, data.y_train)))
    theirs = round(log_loss(data.y_test, peer.predict_proba(data.x_test)), 4)
    row(f"Embeddings, logistic regression, C={peer.best_params_['C']:.3g}", seconds, "log loss", theirs, "")
    scores, seconds = train_and_test(client, "embeddings", data, task="classification")
    return row("Embeddings, no settings", seconds, "log loss", *against(scores.log_loss or 0, most=theirs))


CASES = {"fashion-plain": fashion_plain, "fashion-automatic": fashion_automatic, "embeddings": embeddings}


def run(options: Options) -> None:
    names = options.chosen(CASES)
    heading("Case", "Seconds to train", "On the test rows", "Figure", "Target")
    with neurond_server(options.scratch) as address, Client(address) as client:
        for name in names:
            CASES[name](client, options)
