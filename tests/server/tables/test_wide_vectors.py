"""A vector weighs as much as its numbers, even where a cell is empty."""

import numpy as np
import pytest

from neurond_server.common.errors import ServiceError
from neurond_server.common.limits import LIMITS
from neurond_server.tables import Field, Reader, Schema, read_table
from nn_core.data.columns import UNNAMED, Kind

READER = Reader(Schema((Field("e", Kind.VECTOR, width=1000),)), ["e"])


def test_a_files_blocks_are_cut_by_the_models_width(tmp_path, monkeypatch):
    monkeypatch.setattr("neurond_server.tables.limits.CONVERTED_CELLS", 100_000)
    (path := tmp_path / "rows.csv").write_text("id,e\n" + "".join(f"r{row},\n" for row in range(250)))
    parts = list(READER.stream(path, keep=["id"]))
    assert [table["e"].shape for table, _ in parts] == [(100, 1000), (100, 1000), (50, 1000)]
    assert [cell for _, kept in parts for cell in kept["id"]] == [f"r{row}" for row in range(250)]


@pytest.mark.parametrize(
    ("read", "batch"),
    [
        (read_table, {UNNAMED: np.zeros((100, 1000))}),
        (read_table, {"e": [[0] * 1000] + [None] * 99}),
        (read_table, {"e": [None] * 99 + [[0] * 1000]}),
        (READER.hold, {"e": [None] * 100}),
    ],
)
def test_training_counts_every_number(read, batch, monkeypatch):
    monkeypatch.setattr(LIMITS, "job_memory_mib", 1)
    with pytest.raises(ServiceError, match="job_memory_mib"):
        read(lambda: [batch])
