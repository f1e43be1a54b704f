import pytest

from neurond_server.tables.formats import delimited
from neurond_server.tables.formats import detect as formats


@pytest.fixture
def small_chunks(monkeypatch):
    """Cut text files every few rows, so that small files take the paths of large ones."""
    monkeypatch.setattr(delimited, "_SAMPLE_CHARACTERS", 64)
    monkeypatch.setattr(delimited, "_chunk_size", lambda columns: 64)
    monkeypatch.setattr(formats, "_HEAD_BYTES", 256)
