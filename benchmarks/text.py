"""Text at scale: the memory that many short texts take to train on, and what a long one adds to a call."""

import time

import pyarrow as pa
import pyarrow.csv

import nn_core
from benchmarks.commands import cost_of
from benchmarks.harness import Options, against, heading, note, number, row
from benchmarks.made_up import messages
from nn_core.api import warm_up
from nn_core.features.rows import RowEncoder

SIZES = {"100k": 100_000, "200k": 200_000, "1m": 1_000_000}
WORDS, LONG_TEXT = 14, 500


def call_microseconds(model: nn_core.Model, texts: list[str]) -> float:
    """The CPU time to encode and answer one row, as a unary call does."""
    encoder, times = RowEncoder(model.encoder), []
    for _ in range(5):
        started = time.thread_time()
        for text in texts:
            x, _, bags = encoder.encode([{"message": text}])
            model.answer(x, bags=bags)
        times.append(time.thread_time() - started)
    return 1e6 * min(times) / len(texts)


def run(options: Options) -> None:
    warm_up()
    path, saved = options.scratch / "messages.csv", options.scratch / "model.safetensors"
    epochs = ["--epochs", str(options.epochs)] if options.epochs else []
    long = [text[:LONG_TEXT] for text in messages(1000, LONG_TEXT // 4, seed=1)[0]]
    heading(
        "Texts", "File, MB", "train, s", "Model, MB", "train, GB", "Target", "A long text adds, us", "Target"
    )
    for name in options.chosen(SIZES):
        texts, labels = messages(rows := SIZES[name] // (50 if options.quick else 1), WORDS, seed=0)
        pyarrow.csv.write_csv(pa.table({"message": texts, "y": labels}), path)
        training = cost_of("train", name, path, "--target", "y", *epochs)
        cost_of("save", name, saved)
        model = nn_core.load(saved)
        added = call_microseconds(model, long) - call_microseconds(model, [""] * len(long))
        sizes = path.stat().st_size / 1e6, training.seconds, saved.stat().st_size / 1e6
        memory = against(round(training.gigabytes, 2), most=4)
        row(f"{rows:,}", *map(number, sizes), *memory, *against(round(added), most=100))
    note(
        f"A text has {WORDS} words. A long one has {LONG_TEXT} characters, and is compared with an empty one."
    )
