"""Large CSV files through the CLI in local mode: time, and memory over all its processes."""

from benchmarks.commands import cost_of
from benchmarks.harness import Options, against, heading, note, number, row
from benchmarks.made_up import COLUMNS, numbers, write
from nn_core.api import warm_up

SIZES = {"100k": 100_000, "1m": 1_000_000}


def measure(name: str, options: Options) -> float:
    """Print one size's row, and return its time to train."""
    rows, path = SIZES[name] // (50 if options.quick else 1), options.scratch / "rows.csv"
    write(path, numbers, rows)
    epochs = ["--epochs", str(options.epochs)] if options.epochs else []
    training, scoring = cost_of("train", name, path, "--target", "y", *epochs), cost_of("predict", name, path)
    seconds = training.first_progress or 0, training.seconds
    memory = f"{scoring.gigabytes:.2f}", *against(round(training.gigabytes, 2), most=2)
    row(f"{rows:,}", number(path.stat().st_size / 1e6), *map(number, seconds), *memory)
    return training.seconds


def run(options: Options) -> None:
    names = options.chosen(SIZES)
    warm_up()
    times = "To first progress, s", "train, s"
    heading(f"Rows by {COLUMNS}", "File, MB", *times, "predict, GB", "train, GB", "Target")
    seconds = {name: measure(name, options) for name in names}
    note("The time to first progress covers starting, storing the file, reading it and encoding it.")
    if seconds.keys() == SIZES.keys():
        ratio, verdict = against(seconds["1m"] / seconds["100k"], most=10)
        print(f"Ten times the rows took {ratio} times as long to train ({verdict}).")
