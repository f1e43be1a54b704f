"""Make the `vectors` suite's embeddings: Debian's fortunes, labelled by category, through MiniLM.

python -m benchmarks.make_embeddings embeddings.npz
"""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

ENCODER = "Xenova/all-MiniLM-L6-v2"
CATEGORIES = (
    *("art", "computers", "definitions", "drugs", "education", "food", "law", "linux"),
    *("literature", "men-women", "perl", "politics", "science", "startrek", "work", "zippy"),
)
MOST_PER_CATEGORY = 375
MOST_CHARACTERS = 240
BATCH = 32


def read_fortunes(folder: Path) -> dict[str, str]:
    """Each short text's category. A text that is filed twice is kept once."""
    labels = {}
    for category in CATEGORIES:
        texts = (" ".join(text.split()) for text in (folder / category).read_text("latin-1").split("\n%\n"))
        short = [text for text in texts if 0 < len(text) <= MOST_CHARACTERS]
        labels |= dict.fromkeys(short[:MOST_PER_CATEGORY], category)
    return labels


def embed(texts: list[str]) -> np.ndarray:
    """The mean of each text's token vectors, scaled to length 1."""
    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json"))
    tokenizer.enable_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(ENCODER, "onnx/model.onnx"), options)
    sums = []
    for start in range(0, len(texts), BATCH):
        tokens = tokenizer.encode_batch(texts[start : start + BATCH])
        ids = np.array([each.ids for each in tokens])
        mask = np.array([each.attention_mask for each in tokens])
        vectors = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        sums.append((vectors * mask[..., None]).sum(axis=1))
    x = np.concatenate(sums).astype(np.float32)
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--fortunes", type=Path, default=Path("/usr/share/games/fortunes"))
    arguments = parser.parse_args()
    labels = read_fortunes(arguments.fortunes)
    texts = sorted(labels, key=len)  # so that batches need little padding
    x, y = embed(texts), np.array([CATEGORIES.index(labels[text]) for text in texts])
    test, train = np.split(np.random.default_rng(0).permutation(len(x)), [len(x) // 4])
    np.savez(arguments.output, x_train=x[train], y_train=y[train], x_test=x[test], y_test=y[test])


if __name__ == "__main__":
    main()
