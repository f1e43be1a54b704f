"""Measure neurond beside its peers, and print the figures as Markdown."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

from benchmarks.harness import Options, hardware

SUITES = (
    "textbook",
    "training",
    "serving",
    "waiting",
    "scoring",
    "features",
    "tables",
    "quantiles",
    "thresholds",
    "reasons",
    "business",
    "constraints",
    "tuning",
    "retraining",
    "monitoring",
    "vectors",
    "scale",
    "text",
    "exports",
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suite", choices=SUITES)
    add("names", nargs="*", help="run only these cases; an unknown name lists them all")
    add("--quick", action="store_true", help="a short run, to see that it works; its figures mean little")
    add("--data", type=Path, help="real tables: a folder with index.json and NAME/{train,test}.csv.gz")
    add("--skip-catboost", action="store_true", help="tables: take its figures from the folder's peers.jsonl")
    add("--models", type=Path, help="serving: a folder that keeps the trained models from run to run")
    add("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"), help="vectors: its folder")
    add("--embeddings", type=Path, help="vectors: the file that benchmarks.make_embeddings writes")
    add("--epochs", type=int, help="scale, text: train for this many, in place of the recipe's choice")
    return parser.parse_intermixed_args()


def main() -> None:
    arguments = vars(parse_arguments())
    # These would hold the peers' BLAS to an older CPU's kernels. They must go before NumPy loads.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "NEUROND_SERVER"):
        os.environ.pop(name, None)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command would compile an editable install anew
    suite = arguments.pop("suite")
    with tempfile.TemporaryDirectory(prefix="neurond-benchmarks-") as scratch:
        os.environ["NEUROND_HOME"] = str(Path(scratch, "home"))  # never the user's own store
        module = importlib.import_module(f"benchmarks.{suite}")
        title = suite + " (quick)" * arguments["quick"]
        print(f"## {title}\n\n{hardware()}\n", flush=True)
        module.run(Options(scratch=Path(scratch), **arguments))


if __name__ == "__main__":
    main()
